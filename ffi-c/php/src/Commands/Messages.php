<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\RedisException;
use Kermes\Shape;

/** Publishing and subscribing. */
trait Messages
{
    /** @var array<string, array<string, callable>> By the kind of message, and then by channel or pattern. */
    private array $listeners = [];

    public function publish(string $channel, string $message): self|int|false
    {
        return $this->send(['PUBLISH', $this->prefix . $channel, $message]);
    }

    public function sPublish(string $channel, string $message): self|int|false
    {
        return $this->send(['SPUBLISH', $this->prefix . $channel, $message]);
    }

    public function subscribe(array $names, callable $listener): bool
    {
        return $this->listen('subscribe', 'message', $names, $listener);
    }

    public function unsubscribe(array $names = []): array
    {
        return $this->leave('unsubscribe', 'message', $names);
    }

    public function pSubscribe(array $names, callable $listener): bool
    {
        return $this->listen('psubscribe', 'pmessage', $names, $listener);
    }

    public function pUnsubscribe(array $names = []): array
    {
        return $this->leave('punsubscribe', 'pmessage', $names);
    }

    public function sSubscribe(array $names, callable $listener): bool
    {
        return $this->listen('ssubscribe', 'smessage', $names, $listener);
    }

    public function sUnsubscribe(array $names = []): array
    {
        return $this->leave('sunsubscribe', 'smessage', $names);
    }

    public function pubSub(string $subcommand, array|string|null $names = null): mixed
    {
        $shape = str_ends_with(strtoupper($subcommand), 'NUMSUB') ? Shape::Map : null;
        return $this->send(['PUBSUB', $subcommand, ...$this->prefixed((array) $names)], $shape);
    }

    /** Calls the listener with the client, the pattern if any, the channel and the message, until none is left. */
    private function listen(string $command, string $kind, array $names, callable $listener): bool
    {
        $this->requireAtomic($command);
        [$names, $isListening] = [$this->prefixed($names), $this->listeners !== []];
        if ($this->finish($this->link->command([$command, ...$names])) === false) {
            return false;
        }
        $this->listeners[$kind] = array_fill_keys($names, $listener) + ($this->listeners[$kind] ?? []);
        if (!$isListening) {
            try {
                $this->deliver();
            } finally {
                $this->close();
            }
        }
        return true;
    }

    private function deliver(): void
    {
        $timeout = $this->options[self::OPT_READ_TIMEOUT];
        $milliseconds = $timeout > 0 ? (int) min(ceil($timeout * 1000), 2 ** 31 - 1) : -1;
        while (array_filter($this->listeners)) {
            $message = $this->link->nextMessage($milliseconds) ?? throw new RedisException('read error on connection');
            $listener = $this->listeners[$message[0]][$message[1]] ?? null;
            if ($listener !== null) {
                $listener($this, ...\array_slice($message, 1));
            }
        }
    }

    /** @return array<string, bool> Whether each name was subscribed to. */
    private function leave(string $command, string $kind, array $names): array
    {
        $this->requireAtomic($command);
        [$names, $left] = [$this->prefixed($names) ?: array_keys($this->listeners[$kind] ?? []), []];
        $this->finish($this->link->command([$command, ...$names]));
        foreach ($names as $name) {
            $left[$name] = isset($this->listeners[$kind][$name]);
            unset($this->listeners[$kind][$name]);
        }
        return $left;
    }
}
