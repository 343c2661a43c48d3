<?php

// Loads Kermes without Composer.

declare(strict_types=1);

spl_autoload_register(static function (string $class): void {
    if (str_starts_with($class, 'Kermes\\')) {
        $file = __DIR__ . '/src/' . strtr(substr($class, strlen('Kermes\\')), '\\', '/') . '.php';
        if (is_file($file)) {
            require $file;
        }
    }
});
