<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;

/** Sets. */
trait Sets
{
    public function sAdd(string $key, mixed ...$members): self|int|false
    {
        return $this->send(['SADD', $this->prefix . $key, ...$members]);
    }

    public function sAddArray(string $key, array $members): self|int|false
    {
        return $this->send(['SADD', $this->prefix . $key, ...array_values($members)]);
    }

    public function sRem(string $key, mixed ...$members): self|int|false
    {
        return $this->send(['SREM', $this->prefix . $key, ...$members]);
    }

    public function sCard(string $key): self|int|false
    {
        return $this->send(['SCARD', $this->prefix . $key]);
    }

    public function sMembers(string $key): self|array|false
    {
        return $this->send(['SMEMBERS', $this->prefix . $key]);
    }

    public function sIsMember(string $key, mixed $member): self|bool
    {
        return $this->send(['SISMEMBER', $this->prefix . $key, $member], Shape::Boolean);
    }

    public function sMisMember(string $key, mixed ...$members): self|array|false
    {
        return $this->send(['SMISMEMBER', $this->prefix . $key, ...$members]);
    }

    public function sMove(string $source, string $target, mixed $member): self|bool
    {
        return $this->send(['SMOVE', $this->prefix . $source, $this->prefix . $target, $member], Shape::Boolean);
    }

    public function sPop(string $key, ?int $count = null): self|array|string|false
    {
        return $this->send(['SPOP', $this->prefix . $key, ...(array) $count]);
    }

    public function sRandMember(string $key, ?int $count = null): self|array|string|false
    {
        return $this->send(['SRANDMEMBER', $this->prefix . $key, ...(array) $count]);
    }

    public function sInter(array|string|int $key, string|int ...$keys): self|array|false
    {
        return $this->send(['SINTER', ...$this->prefixed([$key, ...$keys])]);
    }

    public function sUnion(array|string|int $key, string|int ...$keys): self|array|false
    {
        return $this->send(['SUNION', ...$this->prefixed([$key, ...$keys])]);
    }

    public function sDiff(array|string|int $key, string|int ...$keys): self|array|false
    {
        return $this->send(['SDIFF', ...$this->prefixed([$key, ...$keys])]);
    }

    public function sInterStore(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['SINTERSTORE', ...$this->prefixed([$key, ...$keys])]);
    }

    public function sUnionStore(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['SUNIONSTORE', ...$this->prefixed([$key, ...$keys])]);
    }

    public function sDiffStore(array|string|int $key, string|int ...$keys): self|int|false
    {
        return $this->send(['SDIFFSTORE', ...$this->prefixed([$key, ...$keys])]);
    }

    public function sInterCard(array $keys, int $limit = 0): self|int|false
    {
        return $this->send(['SINTERCARD', ...$this->counted($keys), 'LIMIT', max($limit, 0)]);
    }
}
