<?php

declare(strict_types=1);

namespace Kermes;

// phpcs:disable PSR1.Classes.ClassDeclaration.MultipleClasses

// Where phpredis is loaded, code that catches its exception catches ours.
if (extension_loaded('redis')) {
    final class RedisException extends \RedisException
    {
    }
} else {
    final class RedisException extends \RuntimeException
    {
    }
}
