<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** Sorted sets. */
trait SortedSets
{
    /** Takes scores and members in turn, after an optional array such as ['nx', 'ch']. */
    public function zAdd(string $key, mixed ...$pairs): self|int|float|false
    {
        $options = \is_array($pairs[0] ?? null)
            ? Words::options(array_shift($pairs), ['NX', 'XX', 'GT', 'LT', 'CH', 'INCR'])
            : [];
        for ($index = 0; $index < \count($pairs); $index += 2) {
            $pairs[$index] = Words::number($pairs[$index]);
        }
        $shape = \in_array('INCR', $options, true) ? Shape::Float : null;
        return $this->send(['ZADD', $this->prefix . $key, ...$options, ...$pairs], $shape);
    }

    public function zRem(string $key, mixed ...$members): self|int|false
    {
        return $this->send(['ZREM', $this->prefix . $key, ...$members]);
    }

    public function zCard(string $key): self|int|false
    {
        return $this->send(['ZCARD', $this->prefix . $key]);
    }

    public function zScore(string $key, mixed $member): self|float|false
    {
        return $this->send(['ZSCORE', $this->prefix . $key, $member], Shape::Float);
    }

    public function zMScore(string $key, mixed ...$members): self|array|false
    {
        return $this->send(['ZMSCORE', $this->prefix . $key, ...$members], Shape::Floats);
    }

    public function zIncrBy(string $key, float $step, mixed $member): self|float|false
    {
        return $this->send(['ZINCRBY', $this->prefix . $key, Words::number($step), $member], Shape::Float);
    }

    public function zRank(string $key, mixed $member): self|int|false
    {
        return $this->send(['ZRANK', $this->prefix . $key, $member]);
    }

    public function zRevRank(string $key, mixed $member): self|int|false
    {
        return $this->send(['ZREVRANK', $this->prefix . $key, $member]);
    }

    public function zCount(string $key, int|float|string $min, int|float|string $max): self|int|false
    {
        return $this->send(['ZCOUNT', $this->prefix . $key, Words::number($min), Words::number($max)]);
    }

    public function zLexCount(string $key, string $min, string $max): self|int|false
    {
        return $this->send(['ZLEXCOUNT', $this->prefix . $key, $min, $max]);
    }

    public function zRangeByLex(
        string $key,
        string $min,
        string $max,
        int $offset = 0,
        int $count = -1,
    ): self|array|false {
        return $this->send(['ZRANGEBYLEX', $this->prefix . $key, $min, $max, 'LIMIT', $offset, $count]);
    }

    public function zRevRangeByLex(
        string $key,
        string $max,
        string $min,
        int $offset = 0,
        int $count = -1,
    ): self|array|false {
        return $this->send(['ZREVRANGEBYLEX', $this->prefix . $key, $max, $min, 'LIMIT', $offset, $count]);
    }

    public function zRangeStore(
        string $target,
        string $key,
        int|float|string $min,
        int|float|string $max,
        ?array $options = null,
    ): self|int|false {
        return $this->send([
            'ZRANGESTORE',
            $this->prefix . $target,
            $this->prefix . $key,
            Words::number($min),
            Words::number($max),
            ...Words::options($options, ['BYSCORE', 'BYLEX', 'REV'], ['LIMIT']),
        ]);
    }

    public function zRemRangeByRank(string $key, int $start, int $end): self|int|false
    {
        return $this->send(['ZREMRANGEBYRANK', $this->prefix . $key, $start, $end]);
    }

    public function zRemRangeByScore(string $key, int|float|string $min, int|float|string $max): self|int|false
    {
        return $this->send(['ZREMRANGEBYSCORE', $this->prefix . $key, Words::number($min), Words::number($max)]);
    }

    public function zRemRangeByLex(string $key, string $min, string $max): self|int|false
    {
        return $this->send(['ZREMRANGEBYLEX', $this->prefix . $key, $min, $max]);
    }

    public function zPopMin(string $key, ?int $count = null): self|array|false
    {
        return $this->send(['ZPOPMIN', $this->prefix . $key, ...(array) $count], Shape::Scores);
    }

    public function zPopMax(string $key, ?int $count = null): self|array|false
    {
        return $this->send(['ZPOPMAX', $this->prefix . $key, ...(array) $count], Shape::Scores);
    }

    public function zmPop(array $keys, string $from, int $count = 1): self|array|false
    {
        return $this->send(['ZMPOP', ...$this->counted($keys), $from, 'COUNT', $count], Shape::Popped);
    }

    public function bzPopMin(array|string $key, string|int|float ...$keysAndTimeout): self|array|false|null
    {
        return $this->send(['BZPOPMIN', ...$this->waiting($key, $keysAndTimeout)]);
    }

    public function bzPopMax(array|string $key, string|int|float ...$keysAndTimeout): self|array|false|null
    {
        return $this->send(['BZPOPMAX', ...$this->waiting($key, $keysAndTimeout)]);
    }

    public function bzmPop(float $timeout, array $keys, string $from, int $count = 1): self|array|false
    {
        return $this->send(['BZMPOP', $timeout, ...$this->counted($keys), $from, 'COUNT', $count], Shape::Popped);
    }

    public function zInterStore(
        string $target,
        array $keys,
        ?array $weights = null,
        ?string $aggregate = null,
    ): self|int|false {
        return $this->send([
            'ZINTERSTORE',
            $this->prefix . $target,
            ...$this->weighted($keys, $weights),
            ...Words::optional('AGGREGATE', $aggregate),
        ]);
    }

    public function zUnionStore(
        string $target,
        array $keys,
        ?array $weights = null,
        ?string $aggregate = null,
    ): self|int|false {
        return $this->send([
            'ZUNIONSTORE',
            $this->prefix . $target,
            ...$this->weighted($keys, $weights),
            ...Words::optional('AGGREGATE', $aggregate),
        ]);
    }

    public function zDiffStore(string $target, array $keys): self|int|false
    {
        return $this->send(['ZDIFFSTORE', $this->prefix . $target, ...$this->counted($keys)]);
    }

    public function zInterCard(array $keys, int $limit = 0): self|int|false
    {
        return $this->send(['ZINTERCARD', ...$this->counted($keys), 'LIMIT', max($limit, 0)]);
    }

    public function zRange(
        string $key,
        int|float|string $start,
        int|float|string $end,
        array|bool|null $options = null,
    ): self|array|false {
        $words = ['ZRANGE', $this->prefix . $key, Words::number($start), Words::number($end)];
        return $this->ranked($words, $options);
    }

    public function zRevRange(
        string $key,
        int|float|string $start,
        int|float|string $end,
        array|bool|null $options = null,
    ): self|array|false {
        $words = ['ZREVRANGE', $this->prefix . $key, Words::number($start), Words::number($end)];
        return $this->ranked($words, $options);
    }

    public function zRangeByScore(
        string $key,
        int|float|string $start,
        int|float|string $end,
        array|bool|null $options = null,
    ): self|array|false {
        $words = ['ZRANGEBYSCORE', $this->prefix . $key, Words::number($start), Words::number($end)];
        return $this->ranked($words, $options);
    }

    public function zRevRangeByScore(
        string $key,
        int|float|string $start,
        int|float|string $end,
        array|bool|null $options = null,
    ): self|array|false {
        $words = ['ZREVRANGEBYSCORE', $this->prefix . $key, Words::number($start), Words::number($end)];
        return $this->ranked($words, $options);
    }

    public function zInter(array $keys, ?array $weights = null, ?array $options = null): self|array|false
    {
        return $this->ranked(['ZINTER', ...$this->weighted($keys, $weights)], $options);
    }

    public function zUnion(array $keys, ?array $weights = null, ?array $options = null): self|array|false
    {
        return $this->ranked(['ZUNION', ...$this->weighted($keys, $weights)], $options);
    }

    public function zDiff(array $keys, ?array $options = null): self|array|false
    {
        return $this->ranked(['ZDIFF', ...$this->counted($keys)], $options);
    }

    /** @param ?array $options 'count' and 'withscores'. */
    public function zRandMember(string $key, ?array $options = null): self|array|string|false
    {
        return $this->sample('ZRANDMEMBER', $key, $options, 'WITHSCORES', Shape::Scores);
    }

    /** @param array|bool|null $options True stands for ['withscores']. */
    private function ranked(array $words, array|bool|null $options): mixed
    {
        $options = \is_array($options)
            ? Words::options($options, ['WITHSCORES', 'BYSCORE', 'BYLEX', 'REV'], ['LIMIT', 'AGGREGATE'])
            : ($options ? ['WITHSCORES'] : []);
        return $this->send([...$words, ...$options], \in_array('WITHSCORES', $options, true) ? Shape::Scores : null);
    }

    private function weighted(array $keys, ?array $weights): array
    {
        $weights = $weights ? ['WEIGHTS', ...array_map(Words::number(...), array_values($weights))] : [];
        return [...$this->counted($keys), ...$weights];
    }
}
