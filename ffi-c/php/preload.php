<?php

// For opcache.preload. Under PHP-FPM's default of ffi.enable=preload, only preloaded classes may use FFI.

declare(strict_types=1);

require_once __DIR__ . '/autoload.php';

foreach (scandir(__DIR__ . '/src') as $file) {
    if (str_ends_with($file, '.php')) {
        require_once __DIR__ . "/src/$file";
    }
}
