<?php

declare(strict_types=1);

require __DIR__ . '/expect.php';
require 'Predis/Autoloader.php';

// Predis 1 uses forms that PHP 8 deprecates.
error_reporting(E_ALL & ~E_DEPRECATED);
Predis\Autoloader::register();

$client = new Predis\Client(['host' => '127.0.0.1', 'port' => (int) $argv[1], 'database' => 1]);
expect($client->transaction(['watch' => 'n'], fn ($queue) => $queue->incr('n')->incr('n')), [1, 2]);
expect($client->pipeline(fn ($queue) => $queue->rpush('queue', ['job'])->blpop(['queue'], 1)), [1, ['queue', 'job']]);
expect(iterator_to_array(new Predis\Collection\Iterator\Keyspace($client)), ['n']);
expect($client->info()['Keyspace']['db1']['keys'], '1');
echo "done\n";
