<?php

declare(strict_types=1);

namespace Kermes;

/**
 * Keeps PHP's sessions in a store, under phpredis's keys, for session.gc_maxlifetime seconds. It takes no lock.
 *
 *     session_set_save_handler(new Kermes\SessionHandler(new Kermes\Redis($path)));
 */
final class SessionHandler implements \SessionHandlerInterface, \SessionUpdateTimestampHandlerInterface
{
    public function __construct(
        private readonly Redis|\Redis|\RedisCluster $redis,
        private readonly string $prefix = 'PHPREDIS_SESSION:',
    ) {
    }

    public function open(string $path, string $name): bool
    {
        return true;
    }

    public function close(): bool
    {
        return true;
    }

    public function read(string $id): string
    {
        return (string) $this->redis->get($this->prefix . $id);
    }

    public function write(string $id, string $data): bool
    {
        return $this->redis->setex($this->prefix . $id, self::lifetime(), $data) === true;
    }

    public function destroy(string $id): bool
    {
        return is_int($this->redis->del($this->prefix . $id));
    }

    /** Sessions expire by themselves. */
    public function gc(int $max_lifetime): int
    {
        return 0;
    }

    public function validateId(string $id): bool
    {
        return $this->redis->exists($this->prefix . $id) === 1;
    }

    public function updateTimestamp(string $id, string $data): bool
    {
        return is_bool($this->redis->expire($this->prefix . $id, self::lifetime()));
    }

    private static function lifetime(): int
    {
        return max(1, (int) ini_get('session.gc_maxlifetime'));
    }
}
