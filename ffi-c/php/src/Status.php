<?php

declare(strict_types=1);

namespace Kermes;

/** @internal A status reply other than OK. The library makes these. */
final class Status
{
    public string $text;
}
