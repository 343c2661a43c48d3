<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\RedisException;

/** A client's own state and options. */
trait Connection
{
    private array $options = [
        self::OPT_SERIALIZER => self::SERIALIZER_NONE,
        self::OPT_READ_TIMEOUT => 0.0,
        self::OPT_SCAN => self::SCAN_NORETRY,
        self::OPT_REPLY_LITERAL => 0,
        self::OPT_NULL_MULTIBULK_AS_NULL => 0,
    ];

    public function ping(?string $message = null): self|string|bool
    {
        return $this->send(['PING', ...(array) $message]);
    }

    public function echo(string $message): self|string|false
    {
        return $this->send(['ECHO', $message]);
    }

    /** For code written for a server. The store was chosen by the constructor, so only a local address will do. */
    public function connect(string $host, mixed ...$ignored): bool
    {
        if (!\in_array($host, ['localhost', '127.0.0.1', '::1'], true)) {
            throw new RedisException("Kermes\\Redis is embedded. To reach $host, use phpredis.");
        }
        return true;
    }

    public function pconnect(string $host, mixed ...$ignored): bool
    {
        return $this->connect($host);
    }

    public function isConnected(): bool
    {
        return true;
    }

    /** Ends the transaction, watches and subscriptions. The next command starts afresh, in the same database. */
    public function close(): bool
    {
        $this->link->release();
        $this->forgetCommands();
        $this->listeners = [];
        return true;
    }

    public function select(int $database): self|bool
    {
        return $this->greet(['SELECT', $database]);
    }

    /** @param array|string $credentials A password, or a user and a password. */
    public function auth(#[\SensitiveParameter] array|string $credentials): self|bool
    {
        return $this->greet(['AUTH', ...array_values((array) $credentials)]);
    }

    public function getDbNum(): int
    {
        return $this->link->greeting['SELECT'][1] ?? 0;
    }

    public function getOption(int $option): mixed
    {
        return $option === self::OPT_PREFIX
            ? ($this->prefix === '' ? null : $this->prefix)
            : $this->options[$option] ?? false;
    }

    /** Throws for an option that Kermes lacks, such as a serializer, because ignoring it would change the data. */
    public function setOption(int $option, mixed $value): bool
    {
        match (true) {
            $option === self::OPT_PREFIX => $this->prefix = (string) $value,
            $option === self::OPT_READ_TIMEOUT => $this->options[$option] = (float) $value,
            \in_array((int) $value, $option === self::OPT_SERIALIZER ? [0] : [0, 1], true)
                && isset($this->options[$option]) => $this->options[$option] = (int) $value,
            default => throw new RedisException("Kermes\\Redis does not support the value $value for option $option."),
        };
        return true;
    }

    /** Sends a command that has to be repeated after close(). */
    private function greet(#[\SensitiveParameter] array $words): self|bool
    {
        return $this->send($words, function () use ($words): bool {
            $this->link->greeting[$words[0]] = $words;
            ksort($this->link->greeting);
            return true;
        });
    }
}
