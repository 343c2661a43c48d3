<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Strings, counters, bitmaps and HyperLogLogs. */
trait Strings
{
    private const DEADLINES = ['EX', 'PX', 'EXAT', 'PXAT'];

    public function get(string $key): self|string|false
    {
        if ($this->mode !== self::ATOMIC) {
            return $this->send(['GET', $this->prefix . $key]);
        }
        $reply = $this->link->get($this->prefix . $key);
        return \is_object($reply) ? $this->finish($reply) : $reply;
    }

    /** @param array|int|float|string|null $options Seconds to live, or options such as ['nx', 'px' => 500]. */
    public function set(string $key, mixed $value, array|int|float|string|null $options = null): self|string|bool
    {
        if ($options === null && $this->mode === self::ATOMIC) {
            $reply = $this->link->set($this->prefix . $key, (string) $value);
            return $reply === true ? true : $this->finish($reply);
        }
        $words = \is_scalar($options)
            ? ['EX', (int) $options]
            : Words::options($options, ['NX', 'XX', 'KEEPTTL', 'GET'], [...self::DEADLINES, 'IFEQ', 'IFNE']);
        return $this->send(['SET', $this->prefix . $key, $value, ...$words]);
    }

    public function incr(string $key, int $step = 1): self|int|false
    {
        if ($this->mode !== self::ATOMIC) {
            return $this->send(['INCRBY', $this->prefix . $key, $step]);
        }
        $reply = $this->link->increment($this->prefix . $key, $step);
        return \is_int($reply) ? $reply : $this->finish($reply);
    }

    public function incrBy(string $key, int $step): self|int|false
    {
        return $this->incr($key, $step);
    }

    public function setex(string $key, int $seconds, mixed $value): self|bool
    {
        return $this->send(['SETEX', $this->prefix . $key, $seconds, $value], Shape::Boolean);
    }

    public function psetex(string $key, int $milliseconds, mixed $value): self|bool
    {
        return $this->send(['PSETEX', $this->prefix . $key, $milliseconds, $value], Shape::Boolean);
    }

    public function setnx(string $key, mixed $value): self|bool
    {
        return $this->send(['SETNX', $this->prefix . $key, $value], Shape::Boolean);
    }

    public function getSet(string $key, mixed $value): self|string|false
    {
        return $this->send(['GETSET', $this->prefix . $key, $value]);
    }

    public function getDel(string $key): self|string|false
    {
        return $this->send(['GETDEL', $this->prefix . $key]);
    }

    public function getEx(string $key, array $options = []): self|string|false
    {
        $words = ['GETEX', $this->prefix . $key, ...Words::options($options, ['PERSIST'], self::DEADLINES)];
        return $this->send($words);
    }

    public function mset(array $values): self|bool
    {
        return $this->send(['MSET', ...Words::pairs($values, $this->prefix)], Shape::Boolean);
    }

    public function msetnx(array $values): self|bool
    {
        return $this->send(['MSETNX', ...Words::pairs($values, $this->prefix)], Shape::Boolean);
    }

    public function mget(array $keys): self|array|false
    {
        return $this->send(['MGET', ...$this->prefixed($keys)]);
    }

    public function append(string $key, mixed $value): self|int|false
    {
        return $this->send(['APPEND', $this->prefix . $key, $value]);
    }

    public function strlen(string $key): self|int|false
    {
        return $this->send(['STRLEN', $this->prefix . $key]);
    }

    public function getRange(string $key, int $start, int $end): self|string|false
    {
        return $this->send(['GETRANGE', $this->prefix . $key, $start, $end]);
    }

    public function setRange(string $key, int $offset, string $value): self|int|false
    {
        return $this->send(['SETRANGE', $this->prefix . $key, $offset, $value]);
    }

    public function lcs(string $key, string $other, ?array $options = null): self|array|int|string|false
    {
        return $this->send([
            'LCS',
            $this->prefix . $key,
            $this->prefix . $other,
            ...Words::options($options, ['LEN', 'IDX', 'WITHMATCHLEN'], ['MINMATCHLEN']),
        ]);
    }

    public function incrByFloat(string $key, float $step): self|float|false
    {
        return $this->send(['INCRBYFLOAT', $this->prefix . $key, Words::number($step)], Shape::Float);
    }

    public function decr(string $key, int $step = 1): self|int|false
    {
        return $this->send(['DECRBY', $this->prefix . $key, $step]);
    }

    public function decrBy(string $key, int $step): self|int|false
    {
        return $this->send(['DECRBY', $this->prefix . $key, $step]);
    }

    public function getBit(string $key, int $offset): self|int|false
    {
        return $this->send(['GETBIT', $this->prefix . $key, $offset]);
    }

    public function setBit(string $key, int $offset, bool|int $value): self|int|false
    {
        return $this->send(['SETBIT', $this->prefix . $key, $offset, $value ? 1 : 0]);
    }

    public function bitCount(string $key, int $start = 0, int $end = -1, bool $byBit = false): self|int|false
    {
        return $this->send(['BITCOUNT', $this->prefix . $key, $start, $end, $byBit ? 'BIT' : 'BYTE']);
    }

    public function bitPos(string $key, bool|int $bit, ?int $start = null, ?int $end = null): self|int|false
    {
        return $this->send(['BITPOS', $this->prefix . $key, (int) $bit, ...(array) $start, ...(array) $end]);
    }

    public function bitOp(string $operation, string $target, string ...$keys): self|int|false
    {
        return $this->send(['BITOP', $operation, $this->prefix . $target, ...$this->prefixed($keys)]);
    }

    public function pfAdd(string $key, array $elements): self|int|false
    {
        return $this->send(['PFADD', $this->prefix . $key, ...array_values($elements)]);
    }

    public function pfCount(array|string $keys): self|int|false
    {
        return $this->send(['PFCOUNT', ...$this->prefixed([$keys])]);
    }

    public function pfMerge(string $target, array $keys): self|bool
    {
        return $this->send(['PFMERGE', $this->prefix . $target, ...$this->prefixed($keys)], Shape::Boolean);
    }
}
