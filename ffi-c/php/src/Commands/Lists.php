<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Lists. */
trait Lists
{
    public function lPush(string $key, mixed ...$elements): self|int|false
    {
        return $this->send(['LPUSH', $this->prefix . $key, ...$elements]);
    }

    public function rPush(string $key, mixed ...$elements): self|int|false
    {
        return $this->send(['RPUSH', $this->prefix . $key, ...$elements]);
    }

    public function lPushx(string $key, mixed $element): self|int|false
    {
        return $this->send(['LPUSHX', $this->prefix . $key, $element]);
    }

    public function rPushx(string $key, mixed $element): self|int|false
    {
        return $this->send(['RPUSHX', $this->prefix . $key, $element]);
    }

    public function lPop(string $key, int $count = 0): self|array|string|false
    {
        return $this->send(['LPOP', $this->prefix . $key, ...($count ? [$count] : [])], self::orFalse(...));
    }

    public function rPop(string $key, int $count = 0): self|array|string|false
    {
        return $this->send(['RPOP', $this->prefix . $key, ...($count ? [$count] : [])], self::orFalse(...));
    }

    public function lLen(string $key): self|int|false
    {
        return $this->send(['LLEN', $this->prefix . $key]);
    }

    public function lRange(string $key, int $start, int $end): self|array|false
    {
        return $this->send(['LRANGE', $this->prefix . $key, $start, $end]);
    }

    public function lIndex(string $key, int $index): self|string|false
    {
        return $this->send(['LINDEX', $this->prefix . $key, $index]);
    }

    public function lSet(string $key, int $index, mixed $element): self|bool
    {
        return $this->send(['LSET', $this->prefix . $key, $index, $element], Shape::Boolean);
    }

    public function lInsert(string $key, string $side, mixed $pivot, mixed $element): self|int|false
    {
        return $this->send(['LINSERT', $this->prefix . $key, $side, $pivot, $element]);
    }

    public function lRem(string $key, mixed $element, int $count = 0): self|int|false
    {
        return $this->send(['LREM', $this->prefix . $key, $count, $element]);
    }

    public function lTrim(string $key, int $start, int $end): self|bool
    {
        return $this->send(['LTRIM', $this->prefix . $key, $start, $end], Shape::Boolean);
    }

    public function lPos(string $key, mixed $element, ?array $options = null): self|array|int|false
    {
        return $this->send([
            'LPOS',
            $this->prefix . $key,
            $element,
            ...Words::options($options, [], ['COUNT', 'RANK', 'MAXLEN']),
        ]);
    }

    public function rPopLPush(string $source, string $target): self|string|false
    {
        return $this->send(['RPOPLPUSH', $this->prefix . $source, $this->prefix . $target]);
    }

    public function lMove(string $source, string $target, string $from, string $to): self|string|false
    {
        return $this->send(['LMOVE', $this->prefix . $source, $this->prefix . $target, $from, $to]);
    }

    public function lmPop(array $keys, string $from, int $count = 1): self|array|false
    {
        return $this->send(['LMPOP', ...$this->counted($keys), $from, 'COUNT', $count], self::orFalse(...));
    }

    public function blPop(array|string $key, string|int|float ...$keysAndTimeout): self|array|false|null
    {
        return $this->send(['BLPOP', ...$this->waiting($key, $keysAndTimeout)]);
    }

    public function brPop(array|string $key, string|int|float ...$keysAndTimeout): self|array|false|null
    {
        return $this->send(['BRPOP', ...$this->waiting($key, $keysAndTimeout)]);
    }

    public function brPopLPush(string $source, string $target, int|float $timeout): self|string|false
    {
        $words = ['BRPOPLPUSH', $this->prefix . $source, $this->prefix . $target, $timeout];
        return $this->send($words, self::orFalse(...));
    }

    public function blMove(string $source, string $target, string $from, string $to, float $timeout): self|string|false
    {
        $words = ['BLMOVE', $this->prefix . $source, $this->prefix . $target, $from, $to, $timeout];
        return $this->send($words, self::orFalse(...));
    }

    public function blmPop(float $timeout, array $keys, string $from, int $count = 1): self|array|false
    {
        $words = ['BLMPOP', $timeout, ...$this->counted($keys), $from, 'COUNT', $count];
        return $this->send($words, self::orFalse(...));
    }

    private function waiting(array|string $key, array $keysAndTimeout): array
    {
        $timeout = array_pop($keysAndTimeout);
        return [...$this->prefixed([$key, ...$keysAndTimeout]), $timeout];
    }

    private static function orFalse(mixed $reply): mixed
    {
        return $reply ?? false;
    }
}
