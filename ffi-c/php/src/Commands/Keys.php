<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Commands for keys of any type. */
trait Keys
{
    public function del(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['DEL', ...$this->prefixed([$key, ...$keys])]);
    }

    public function unlink(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['UNLINK', ...$this->prefixed([$key, ...$keys])]);
    }

    public function exists(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['EXISTS', ...$this->prefixed([$key, ...$keys])]);
    }

    public function touch(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['TOUCH', ...$this->prefixed([$key, ...$keys])]);
    }

    public function type(string $key): self|int|false
    {
        return $this->send(['TYPE', $this->prefix . $key], Shape::Type);
    }

    public function keys(string $pattern): self|array|false
    {
        return $this->send(['KEYS', $this->prefix . $pattern]);
    }

    public function randomKey(): self|string|false
    {
        return $this->send(['RANDOMKEY']);
    }

    public function rename(string $source, string $target): self|bool
    {
        return $this->send(['RENAME', $this->prefix . $source, $this->prefix . $target], Shape::Boolean);
    }

    public function renameNx(string $source, string $target): self|bool
    {
        return $this->send(['RENAMENX', $this->prefix . $source, $this->prefix . $target], Shape::Boolean);
    }

    public function copy(string $source, string $target, ?array $options = null): self|bool
    {
        return $this->send([
            'COPY',
            $this->prefix . $source,
            $this->prefix . $target,
            ...Words::options($options, ['REPLACE'], ['DB']),
        ], Shape::Boolean);
    }

    public function move(string $key, int $database): self|bool
    {
        return $this->send(['MOVE', $this->prefix . $key, $database], Shape::Boolean);
    }

    public function expire(string $key, int $seconds, ?string $mode = null): self|bool
    {
        return $this->send(['EXPIRE', $this->prefix . $key, $seconds, ...(array) $mode], Shape::Boolean);
    }

    public function pexpire(string $key, int $milliseconds, ?string $mode = null): self|bool
    {
        return $this->send(['PEXPIRE', $this->prefix . $key, $milliseconds, ...(array) $mode], Shape::Boolean);
    }

    public function expireAt(string $key, int $time, ?string $mode = null): self|bool
    {
        return $this->send(['EXPIREAT', $this->prefix . $key, $time, ...(array) $mode], Shape::Boolean);
    }

    public function pexpireAt(string $key, int $time, ?string $mode = null): self|bool
    {
        return $this->send(['PEXPIREAT', $this->prefix . $key, $time, ...(array) $mode], Shape::Boolean);
    }

    public function persist(string $key): self|bool
    {
        return $this->send(['PERSIST', $this->prefix . $key], Shape::Boolean);
    }

    public function ttl(string $key): self|int|false
    {
        return $this->send(['TTL', $this->prefix . $key]);
    }

    public function pttl(string $key): self|int|false
    {
        return $this->send(['PTTL', $this->prefix . $key]);
    }

    public function expireTime(string $key): self|int|false
    {
        return $this->send(['EXPIRETIME', $this->prefix . $key]);
    }

    public function pexpireTime(string $key): self|int|false
    {
        return $this->send(['PEXPIRETIME', $this->prefix . $key]);
    }

    public function object(string $subcommand, string $key): self|int|string|false
    {
        return $this->send(['OBJECT', $subcommand, $this->prefix . $key]);
    }

    public function dump(string $key): self|string|false
    {
        return $this->send(['DUMP', $this->prefix . $key]);
    }

    public function restore(string $key, int $milliseconds, string $value, ?array $options = null): self|bool
    {
        return $this->send([
            'RESTORE',
            $this->prefix . $key,
            $milliseconds,
            $value,
            ...Words::options($options, ['REPLACE', 'ABSTTL'], ['IDLETIME', 'FREQ']),
        ], Shape::Boolean);
    }

    /** @param ?array $options 'by', 'limit', 'get', 'sort', 'alpha' and 'store'. */
    public function sort(string $key, ?array $options = null): self|array|int|false
    {
        $options = array_change_key_case($options ?? []);
        $words = ['SORT', $this->prefix . $key, ...Words::options($options, ['ALPHA'], ['BY', 'LIMIT'])];
        foreach ((array) ($options['get'] ?? []) as $pattern) {
            array_push($words, 'GET', $pattern);
        }
        $store = Words::optional('STORE', $options['store'] ?? null);
        return $this->send([...$words, $options['sort'] ?? 'ASC', ...$store]);
    }
}
