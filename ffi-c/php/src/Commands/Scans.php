<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Each scan starts from a null cursor, moves it on, and returns false once it is 0. */
trait Scans
{
    public function scan(
        int|string|null &$cursor,
        ?string $pattern = null,
        int $count = 0,
        ?string $type = null,
    ): array|false {
        return $this->advance(['SCAN'], $cursor, $pattern, $count, null, Words::optional('TYPE', $type));
    }

    public function hScan(string $key, int|string|null &$cursor, ?string $pattern = null, int $count = 0): array|false
    {
        return $this->advance(['HSCAN', $this->prefix . $key], $cursor, $pattern, $count, Shape::Map);
    }

    public function sScan(string $key, int|string|null &$cursor, ?string $pattern = null, int $count = 0): array|false
    {
        return $this->advance(['SSCAN', $this->prefix . $key], $cursor, $pattern, $count, null);
    }

    public function zScan(string $key, int|string|null &$cursor, ?string $pattern = null, int $count = 0): array|false
    {
        return $this->advance(['ZSCAN', $this->prefix . $key], $cursor, $pattern, $count, Shape::Scores);
    }

    private function advance(
        array $words,
        int|string|null &$cursor,
        ?string $pattern,
        int $count,
        ?Shape $shape,
        array $options = [],
    ): array|false {
        $this->requireAtomic($words[0]);
        if ($cursor === 0 || $cursor === '0') {
            return false;
        }
        array_push($options, ...Words::optional('MATCH', $pattern === '' ? null : $pattern));
        array_push($options, ...Words::optional('COUNT', $count ?: null));
        do {
            $reply = $this->send([...$words, $cursor ?? 0, ...$options]);
            if ($reply === false) {
                return false;
            }
            [$cursor, $found] = [(int) $reply[0], $reply[1]];
        } while (!$found && $cursor !== 0 && $this->options[self::OPT_SCAN] === self::SCAN_RETRY);
        return $shape?->apply($found) ?? $found;
    }
}
