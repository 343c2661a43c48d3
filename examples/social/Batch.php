<?php

declare(strict_types=1);

namespace Social;

/** Stands in for a pipeline, which phpredis's RedisCluster lacks: it runs each command at once, and keeps the reply. */
final class Batch
{
    private array $replies = [];

    public function __construct(private readonly \RedisCluster $redis)
    {
    }

    public function __call(string $command, array $arguments): self
    {
        $this->replies[] = $this->redis->$command(...$arguments);
        return $this;
    }

    public function exec(): array
    {
        return $this->replies;
    }
}
