<?php

declare(strict_types=1);

namespace Kermes;

/** @internal An error reply. The library makes these. */
final class Failure
{
    public function __construct(public string $text)
    {
    }

    /** phpredis returns false for a mistake in a command, and throws for trouble with the store. */
    public function isThrown(): bool
    {
        return !preg_match('/^(ERR(?! AUTH)|WRONGTYPE|NOSCRIPT|BUSYGROUP|NOGROUP)/', $this->text);
    }
}
