<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Hashes, and the deadlines of their fields. */
trait Hashes
{
    public function hGet(string $key, string $field): self|string|false
    {
        if ($this->mode !== self::ATOMIC) {
            return $this->send(['HGET', $this->prefix . $key, $field]);
        }
        $reply = $this->link->getField($this->prefix . $key, $field);
        return \is_object($reply) ? $this->finish($reply) : $reply;
    }

    public function hSetNx(string $key, string $field, mixed $value): self|bool
    {
        return $this->send(['HSETNX', $this->prefix . $key, $field, $value], Shape::Boolean);
    }

    public function hMSet(string $key, array $fields): self|bool
    {
        return $this->send(['HMSET', $this->prefix . $key, ...Words::pairs($fields)], Shape::Boolean);
    }

    public function hGetAll(string $key): self|array|false
    {
        return $this->send(['HGETALL', $this->prefix . $key], Shape::Map);
    }

    public function hKeys(string $key): self|array|false
    {
        return $this->send(['HKEYS', $this->prefix . $key]);
    }

    public function hVals(string $key): self|array|false
    {
        return $this->send(['HVALS', $this->prefix . $key]);
    }

    public function hLen(string $key): self|int|false
    {
        return $this->send(['HLEN', $this->prefix . $key]);
    }

    public function hStrLen(string $key, string $field): self|int|false
    {
        return $this->send(['HSTRLEN', $this->prefix . $key, $field]);
    }

    public function hExists(string $key, string $field): self|bool
    {
        return $this->send(['HEXISTS', $this->prefix . $key, $field], Shape::Boolean);
    }

    public function hDel(string $key, mixed ...$fields): self|int|false
    {
        return $this->send(['HDEL', $this->prefix . $key, ...$fields]);
    }

    public function hIncrBy(string $key, string $field, int $step): self|int|false
    {
        return $this->send(['HINCRBY', $this->prefix . $key, $field, $step]);
    }

    public function hIncrByFloat(string $key, string $field, float $step): self|float|false
    {
        return $this->send(['HINCRBYFLOAT', $this->prefix . $key, $field, Words::number($step)], Shape::Float);
    }

    public function hExpire(string $key, int $seconds, array $fields, ?string $mode = null): self|array|false
    {
        return $this->send(['HEXPIRE', $this->prefix . $key, $seconds, ...(array) $mode, ...self::fields($fields)]);
    }

    public function hpExpire(string $key, int $milliseconds, array $fields, ?string $mode = null): self|array|false
    {
        $words = ['HPEXPIRE', $this->prefix . $key, $milliseconds, ...(array) $mode, ...self::fields($fields)];
        return $this->send($words);
    }

    public function hExpireAt(string $key, int $time, array $fields, ?string $mode = null): self|array|false
    {
        return $this->send(['HEXPIREAT', $this->prefix . $key, $time, ...(array) $mode, ...self::fields($fields)]);
    }

    public function hpExpireAt(string $key, int $time, array $fields, ?string $mode = null): self|array|false
    {
        return $this->send(['HPEXPIREAT', $this->prefix . $key, $time, ...(array) $mode, ...self::fields($fields)]);
    }

    public function hTtl(string $key, array $fields): self|array|false
    {
        return $this->send(['HTTL', $this->prefix . $key, ...self::fields($fields)]);
    }

    public function hpTtl(string $key, array $fields): self|array|false
    {
        return $this->send(['HPTTL', $this->prefix . $key, ...self::fields($fields)]);
    }

    public function hExpireTime(string $key, array $fields): self|array|false
    {
        return $this->send(['HEXPIRETIME', $this->prefix . $key, ...self::fields($fields)]);
    }

    public function hpExpireTime(string $key, array $fields): self|array|false
    {
        return $this->send(['HPEXPIRETIME', $this->prefix . $key, ...self::fields($fields)]);
    }

    public function hPersist(string $key, array $fields): self|array|false
    {
        return $this->send(['HPERSIST', $this->prefix . $key, ...self::fields($fields)]);
    }

    /** Takes fields and values in turn, or one array of them. */
    public function hSet(string $key, mixed $field = null, mixed $value = null, mixed ...$more): self|int|false
    {
        if (\func_num_args() === 3 && \is_string($field) && $this->mode === self::ATOMIC) {
            $reply = $this->link->setField($this->prefix . $key, $field, (string) $value);
            return \is_int($reply) ? $reply : $this->finish($reply);
        }
        $words = \is_array($field) ? Words::pairs($field) : \array_slice(\func_get_args(), 1);
        return $this->send(['HSET', $this->prefix . $key, ...$words]);
    }

    public function hMGet(string $key, array $fields): self|array|false
    {
        $named = fn (array $values) => array_combine($fields, $values);
        return $this->send(['HMGET', $this->prefix . $key, ...array_values($fields)], $named);
    }

    /** @param ?array $options 'count' and 'withvalues'. */
    public function hRandField(string $key, ?array $options = null): self|array|string|false
    {
        return $this->sample('HRANDFIELD', $key, $options, 'WITHVALUES', Shape::Map);
    }

    private function sample(string $command, string $key, ?array $options, string $flag, Shape $pairs): mixed
    {
        $flags = Words::options($options, [$flag]);
        $count = array_change_key_case($options ?? [])['count'] ?? ($flags ? 1 : null);
        return $this->send([$command, $this->prefix . $key, ...(array) $count, ...$flags], $flags ? $pairs : null);
    }

    private static function fields(array $fields): array
    {
        return ['FIELDS', \count($fields), ...array_values($fields)];
    }
}
