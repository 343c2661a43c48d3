<?php

// A contestant for turns.py. Its arguments are the passes in a round and, for phpredis in place of Kermes, a port.

declare(strict_types=1);

require __DIR__ . '/../ffi-c/php/autoload.php';

$redis = isset($argv[2]) ? new Redis() : new Kermes\Redis();
$redis->connect('127.0.0.1', (int) ($argv[2] ?? 0));
$keys = array_map(fn (int $number) => sprintf('key:%012d', $number), range(0, 999));
$round = array_merge(...array_fill(0, (int) $argv[1], $keys));

function replay(Redis|Kermes\Redis $redis, string $passes, string $path): float
{
    $commands = array_map(fn (string $line) => explode(' ', $line), file($path, FILE_IGNORE_NEW_LINES));
    $round = array_merge(...array_fill(0, (int) $passes, $commands));
    $started = hrtime(true);
    foreach ($round as $words) {
        $redis->rawCommand(...$words);
    }
    $time = (hrtime(true) - $started) / count($round);
    return $redis->getLastError() ? throw new LogicException($redis->getLastError()) : $time;
}

while ($work = trim((string) fgets(STDIN))) {
    if (ctype_digit($work[0])) {
        echo replay($redis, ...explode(' ', $work)), "\n";
        continue;
    }
    $started = hrtime(true);
    foreach ($round as $key) {
        match ($work) {
            'set' => $redis->set($key, $key),
            'get' => $redis->get($key) === $key,
            'incr' => $redis->incr('counter') > 0,
            'hSet' => $redis->hSet('hash', $key, $key) !== false,
            'hGet' => $redis->hGet('hash', $key) === $key,
        } or throw new LogicException("$work gave a wrong reply");
    }
    echo (hrtime(true) - $started) / count($round), "\n";
}
