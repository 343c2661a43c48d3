<?php

declare(strict_types=1);

namespace Kermes;

use FFI;

/** @internal Finds libkermes, once in each request. */
final class Library
{
    private static ?FFI $loaded = null;

    public static function get(): FFI
    {
        if (self::$loaded === null) {
            self::$loaded = self::load();
            // Sessions that this worker's last request never gave back.
            self::$loaded->kermes_php_release(null);
        }
        return self::$loaded;
    }

    private static function load(): FFI
    {
        if (!extension_loaded('ffi')) {
            throw new RedisException("Kermes needs PHP's FFI extension: add extension=ffi to php.ini.");
        }
        try {
            if (ini_get('ffi.preload')) {
                return FFI::scope('kermes');
            }
        } catch (FFI\Exception) {
            // The setting names other headers, or FFI is off, which the next attempt reports.
        }
        $directory = dirname(__DIR__);
        $library = getenv('KERMES_LIB') ?: 'libkermes.so.0';
        try {
            return FFI::cdef(file_get_contents("$directory/kermes-php.h"), $library);
        } catch (FFI\Exception $error) {
            $advice = str_contains($error->getMessage(), 'ffi.enable')
                ? "Start PHP with -d ffi.enable=1, or set opcache.preload=$directory/preload.php."
                : 'Install the library with scripts/install-c, or set KERMES_LIB to the path of libkermes.so.';
            throw new RedisException("Kermes cannot load: {$error->getMessage()}. $advice", previous: $error);
        }
    }
}
