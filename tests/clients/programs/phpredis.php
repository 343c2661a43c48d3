<?php

declare(strict_types=1);

require __DIR__ . '/expect.php';

$client = new Redis();
$client->connect('127.0.0.1', (int) $argv[1]);
$client->select(1);
expect($client->multi()->set('n', '1', ['ex' => 60])->incr('n')->exec(), [true, 2]);
expect($client->pipeline()->hMSet('user', ['name' => 'ann'])->hGetAll('user')->exec(), [true, ['name' => 'ann']]);
$client->zAdd('scores', 1.5, 'ann');
expect($client->zRange('scores', 0, -1, true), ['ann' => 1.5]);
expect($client->eval('return redis.call("GET", KEYS[1])', ['n'], 1), '2');
expect($client->lPush('n', 'x'), false);
expect($client->info()['redis_mode'], 'standalone');
echo "done\n";
