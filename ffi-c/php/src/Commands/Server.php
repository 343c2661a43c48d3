<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;
use Kermes\Words;

/** The store as a whole. */
trait Server
{
    public function dbSize(): self|int|false
    {
        return $this->send(['DBSIZE']);
    }

    public function flushDb(bool $async = false): self|bool
    {
        return $this->send(['FLUSHDB', $async ? 'ASYNC' : 'SYNC'], Shape::Boolean);
    }

    public function flushAll(bool $async = false): self|bool
    {
        return $this->send(['FLUSHALL', $async ? 'ASYNC' : 'SYNC'], Shape::Boolean);
    }

    public function swapDb(int $first, int $second): self|bool
    {
        return $this->send(['SWAPDB', $first, $second], Shape::Boolean);
    }

    public function info(string ...$sections): self|array|false
    {
        return $this->send(['INFO', ...$sections], Shape::Info);
    }

    public function time(): self|array|false
    {
        return $this->send(['TIME']);
    }

    public function save(): self|bool
    {
        return $this->send(['SAVE'], Shape::Boolean);
    }

    public function bgSave(): self|bool
    {
        return $this->send(['BGSAVE']);
    }

    public function bgRewriteAof(): self|bool
    {
        return $this->send(['BGREWRITEAOF']);
    }

    public function lastSave(): self|int|false
    {
        return $this->send(['LASTSAVE']);
    }

    public function role(): mixed
    {
        return $this->send(['ROLE'], Shape::Raw);
    }

    public function wait(int $replicas, int $milliseconds): self|int|false
    {
        return $this->send(['WAIT', $replicas, $milliseconds]);
    }

    public function slowLog(string $subcommand, ?int $count = null): mixed
    {
        return $this->send(['SLOWLOG', $subcommand, ...(array) $count], Shape::Raw);
    }

    public function command(string ...$arguments): mixed
    {
        return $this->send(['COMMAND', ...$arguments], Shape::Raw);
    }

    public function client(string $subcommand, mixed ...$arguments): mixed
    {
        $words = ['CLIENT', $subcommand, ...$arguments];
        return $this->send($words, strcasecmp($subcommand, 'LIST') ? Shape::Raw : Shape::Clients);
    }

    /** @param array|string|null $settings One name, several for GET, or names with their values for SET. */
    public function config(string $subcommand, array|string|null $settings = null, ?string $value = null): mixed
    {
        $words = array_is_list((array) $settings) ? (array) $settings : Words::pairs($settings);
        $shape = strcasecmp($subcommand, 'GET') ? null : Shape::Map;
        return $this->send(['CONFIG', $subcommand, ...$words, ...(array) $value], $shape);
    }
}
