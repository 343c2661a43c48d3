<?php

declare(strict_types=1);

namespace Kermes;

use FFI;
use FFI\CData;

use function serialize;
use function strlen;
use function unserialize;

/**
 * @internal A session of the library. It is borrowed when needed, so it can be given back at any time.
 *
 * A reply is a string, an integer, a list, true for OK, false for a missing string, null for a missing list,
 * a Status or a Failure.
 */
final class Link
{
    private const OK = 0;
    private const MISSING = 1;
    private const COMMAND_FAILED = -1;
    private const INVALID_ARGUMENT = -2;

    /** @var array<string, list<int|string>> The AUTH and SELECT that a new session repeats. */
    public array $greeting = [];

    private readonly FFI $library;
    private ?CData $session = null;
    private readonly CData $reply;
    private readonly CData $replyAddress;
    private readonly CData $lengthAddress;
    private readonly CData $total;

    /** @param list<string> $settings Names and values in turn. */
    public function __construct(private readonly ?string $path, private readonly array $settings)
    {
        $this->library = Library::get();
        $this->reply = $this->library->new('kermes_php_reply');
        $this->replyAddress = FFI::addr($this->reply);
        $this->lengthAddress = $this->library->cast('size_t *', $this->replyAddress) + 1;
        $this->total = $this->library->new('int64_t[1]');
        $this->connect();
    }

    public function __destruct()
    {
        $this->release();
    }

    /** Ends the session's transaction, watches and subscriptions. */
    public function release(): void
    {
        if ($this->session !== null) {
            $this->library->kermes_php_release($this->session);
            $this->session = null;
        }
    }

    public function command(array $words): mixed
    {
        $text = serialize($words);
        $status = $this->library->kermes_php_command($this->session, $text, strlen($text), $this->replyAddress);
        if ($status === self::OK) {
            return unserialize(FFI::string($this->reply->start, $this->reply->length));
        }
        return $this->pipeline([$words])[0];
    }

    /** @param list<array> $commands */
    public function pipeline(array $commands): array
    {
        $status = $this->send($commands);
        // The library takes only strings and integers. Converting the rest on demand keeps the usual case fast.
        if ($status === self::INVALID_ARGUMENT) {
            $status = $this->send(array_map(fn (array $words) => array_map(strval(...), $words), $commands));
        }
        return $this->read($status);
    }

    /** The next message, or null if none came in time. A negative timeout is for ever. */
    public function nextMessage(int $milliseconds): ?array
    {
        $status = $this->library->kermes_php_next_message($this->session, $milliseconds, $this->replyAddress);
        return $status === self::MISSING ? null : $this->read($status);
    }

    public function get(string $key): mixed
    {
        $status = $this->library
            ->kermes_get($this->session, $key, strlen($key), $this->replyAddress, $this->lengthAddress);
        if ($status === self::OK) {
            return FFI::string($this->reply->start, $this->reply->length);
        }
        return $status === self::MISSING ? false : $this->recover($status, ['GET', $key]);
    }

    public function set(string $key, string $value): mixed
    {
        $status = $this->library->kermes_set($this->session, $key, strlen($key), $value, strlen($value));
        return $status === self::OK ? true : $this->recover($status, ['SET', $key, $value]);
    }

    public function increment(string $key, int $step): mixed
    {
        $status = $this->library->kermes_incr_by($this->session, $key, strlen($key), $step, $this->total);
        return $status === self::OK ? $this->total[0] : $this->recover($status, ['INCRBY', $key, $step]);
    }

    /** Any status but a command's own failure means that the command has not run. */
    private function recover(int $status, array $words): mixed
    {
        return $status === self::COMMAND_FAILED ? new Failure($this->library->kermes_error()) : $this->command($words);
    }

    private function send(array $commands): int
    {
        if ($this->session === null) {
            $this->connect();
        }
        $text = serialize($commands);
        return $this->library->kermes_php_pipeline($this->session, $text, strlen($text), $this->replyAddress);
    }

    private function connect(): void
    {
        [$path, $settings] = [$this->path, serialize($this->settings)];
        $session = $this->library->new('kermes_session *');
        $this->check($this->library
            ->kermes_php_connect($path, strlen($path ?? ''), $settings, strlen($settings), FFI::addr($session)));
        $this->session = $session;
        foreach ($this->greeting as $words) {
            $reply = $this->command($words);
            if ($reply instanceof Failure) {
                $this->release();
                throw new RedisException($reply->text);
            }
        }
    }

    private function read(int $status): mixed
    {
        $this->check($status);
        return unserialize(FFI::string($this->reply->start, $this->reply->length));
    }

    private function check(int $status): void
    {
        if ($status < 0) {
            throw new RedisException($this->library->kermes_error());
        }
    }
}
