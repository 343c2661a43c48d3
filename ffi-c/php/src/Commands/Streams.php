<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Streams and their consumer groups. */
trait Streams
{
    public function xLen(string $key): self|int|false
    {
        return $this->send(['XLEN', $this->prefix . $key]);
    }

    public function xDel(string $key, array $ids): self|int|false
    {
        return $this->send(['XDEL', $this->prefix . $key, ...array_values($ids)]);
    }

    public function xAck(string $key, string $group, array $ids): self|int|false
    {
        return $this->send(['XACK', $this->prefix . $key, $group, ...array_values($ids)]);
    }

    public function xRange(string $key, string $start, string $end, int $count = -1): self|array|false
    {
        return $this->send(['XRANGE', $this->prefix . $key, $start, $end, ...self::atMost($count)], Shape::Entries);
    }

    public function xRevRange(string $key, string $end, string $start, int $count = -1): self|array|false
    {
        $words = ['XREVRANGE', $this->prefix . $key, $end, $start, ...self::atMost($count)];
        return $this->send($words, Shape::Entries);
    }

    public function xTrim(
        string $key,
        int|string $threshold,
        bool $approximate = false,
        bool $byId = false,
        int $limit = -1,
    ): self|int|false {
        return $this->send([
            'XTRIM',
            $this->prefix . $key,
            $byId ? 'MINID' : 'MAXLEN',
            $approximate ? '~' : '=',
            $threshold,
            ...($limit < 0 ? [] : ['LIMIT', $limit]),
        ]);
    }

    public function xRead(array $streams, int $count = -1, int $block = -1): self|array|false|null
    {
        return $this->send(['XREAD', ...$this->reading($streams, $count, $block)], $this->byStream(...));
    }

    public function xReadGroup(
        string $group,
        string $consumer,
        array $streams,
        ?int $count = null,
        ?int $block = null,
    ): self|array|false|null {
        $words = ['XREADGROUP', 'GROUP', $group, $consumer, ...$this->reading($streams, $count ?? -1, $block ?? -1)];
        return $this->send($words, $this->byStream(...));
    }

    public function xPending(
        string $key,
        string $group,
        ?string $start = null,
        ?string $end = null,
        int $count = -1,
        ?string $consumer = null,
    ): self|array|false|null {
        return $this->send([
            'XPENDING',
            $this->prefix . $key,
            $group,
            ...($start === null ? [] : [$start, $end, $count]),
            ...(array) $consumer,
        ], Shape::Raw);
    }

    public function xAdd(
        string $key,
        string $id,
        array $fields,
        int $maximum = 0,
        bool $approximate = false,
        bool $onlyIfExists = false,
    ): self|string|false {
        $options = $maximum > 0 ? ['MAXLEN', $approximate ? '~' : '=', $maximum] : [];
        $options = $onlyIfExists ? ['NOMKSTREAM', ...$options] : $options;
        return $this->send(['XADD', $this->prefix . $key, ...$options, $id, ...Words::pairs($fields)]);
    }

    public function xGroup(
        string $operation,
        ?string $key = null,
        ?string $group = null,
        ?string $idOrConsumer = null,
        bool $makeStream = false,
        int $entriesRead = -2,
    ): mixed {
        return $this->send([
            'XGROUP',
            $operation,
            ...$this->prefixed((array) $key),
            ...(array) $group,
            ...(array) $idOrConsumer,
            ...($makeStream ? ['MKSTREAM'] : []),
            ...($entriesRead > -2 ? ['ENTRIESREAD', $entriesRead] : []),
        ]);
    }

    /** @param array $options 'IDLE', 'TIME', 'RETRYCOUNT', 'FORCE' and 'JUSTID'. */
    public function xClaim(
        string $key,
        string $group,
        string $consumer,
        int $idle,
        array $ids,
        array $options = [],
    ): self|array|false {
        $options = Words::options($options, ['FORCE', 'JUSTID'], ['IDLE', 'TIME', 'RETRYCOUNT']);
        $words = ['XCLAIM', $this->prefix . $key, $group, $consumer, $idle, ...array_values($ids), ...$options];
        return $this->send($words, \in_array('JUSTID', $options, true) ? null : Shape::Entries);
    }

    public function xAutoClaim(
        string $key,
        string $group,
        string $consumer,
        int $idle,
        string $start,
        int $count = -1,
        bool $justIds = false,
    ): self|array|false {
        $words = ['XAUTOCLAIM', $this->prefix . $key, $group, $consumer, $idle, $start, ...self::atMost($count)];
        return $justIds
            ? $this->send([...$words, 'JUSTID'])
            : $this->send($words, fn (array $reply) => [$reply[0], Shape::Entries->apply($reply[1]), $reply[2]]);
    }

    /** @param ?string $detail A group, or 'FULL'. */
    public function xInfo(string $operation, ?string $key = null, ?string $detail = null, int $count = -1): mixed
    {
        $words = ['XINFO', $operation, ...$this->prefixed((array) $key), ...(array) $detail, ...self::atMost($count)];
        return $this->send($words, Shape::Description);
    }

    private function byStream(?array $reply): ?array
    {
        return $reply ? array_map(Shape::Entries->apply(...), array_column($reply, 1, 0)) : $this->missingList();
    }

    private function reading(array $streams, int $count, int $block): array
    {
        $options = [...self::atMost($count), ...($block < 0 ? [] : ['BLOCK', $block])];
        return [...$options, 'STREAMS', ...$this->prefixed(array_keys($streams)), ...array_values($streams)];
    }

    private static function atMost(int $count): array
    {
        return $count < 0 ? [] : ['COUNT', $count];
    }
}
