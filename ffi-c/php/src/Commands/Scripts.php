<?php

declare(strict_types=1);

namespace Kermes\Commands;

use Kermes\Shape;

/** Lua scripts and functions. */
trait Scripts
{
    // phpcs:disable PSR1.Methods.CamelCapsMethodName -- The names are phpredis's.

    public function eval(string $script, array $arguments = [], int $keyCount = 0): mixed
    {
        return $this->send(['EVAL', $script, ...$this->keysFirst($arguments, $keyCount)], Shape::Raw);
    }

    public function eval_ro(string $script, array $arguments = [], int $keyCount = 0): mixed
    {
        return $this->send(['EVAL_RO', $script, ...$this->keysFirst($arguments, $keyCount)], Shape::Raw);
    }

    public function evalSha(string $digest, array $arguments = [], int $keyCount = 0): mixed
    {
        return $this->send(['EVALSHA', $digest, ...$this->keysFirst($arguments, $keyCount)], Shape::Raw);
    }

    public function evalSha_ro(string $digest, array $arguments = [], int $keyCount = 0): mixed
    {
        return $this->send(['EVALSHA_RO', $digest, ...$this->keysFirst($arguments, $keyCount)], Shape::Raw);
    }

    public function fcall(string $function, array $keys = [], array $arguments = []): mixed
    {
        return $this->send(['FCALL', $function, ...$this->counted($keys), ...array_values($arguments)], Shape::Raw);
    }

    public function fcall_ro(string $function, array $keys = [], array $arguments = []): mixed
    {
        $words = ['FCALL_RO', $function, ...$this->counted($keys), ...array_values($arguments)];
        return $this->send($words, Shape::Raw);
    }

    public function script(string $subcommand, mixed ...$arguments): mixed
    {
        return $this->send(['SCRIPT', $subcommand, ...$arguments]);
    }

    public function function(string $subcommand, mixed ...$arguments): mixed
    {
        return $this->send(['FUNCTION', $subcommand, ...$arguments], Shape::Raw);
    }

    private function keysFirst(array $arguments, int $keyCount): array
    {
        $arguments = array_values($arguments);
        $keys = array_splice($arguments, 0, max($keyCount, 0));
        return [$keyCount, ...$this->prefixed($keys), ...$arguments];
    }
}
