<?php

// A worker with an embedded replica. For each line of input, it says what it sees.

declare(strict_types=1);

require $argv[1];

$redis = new Kermes\Redis($argv[2], ['replicaof' => $argv[3]]);
while (fgets(STDIN) !== false) {
    try {
        $write = $redis->set('version', '0');
    } catch (Kermes\RedisException $error) {
        $write = str_starts_with($error->getMessage(), 'READONLY') ? 'refused' : $error->getMessage();
    }
    $info = $redis->info();
    echo json_encode([
        'version' => $redis->get('version'),
        'keys' => $redis->dbSize(),
        'write' => $write,
        'owner' => (int) $info['process_id'],
        'lag' => (int) $info['slave_lag_milliseconds'],
    ]), PHP_EOL;
}
