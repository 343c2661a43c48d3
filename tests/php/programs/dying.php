<?php

// A page that dies in the middle of a transaction if asked to, and otherwise reports what is left.

declare(strict_types=1);

$redis = new Kermes\Redis();
if (isset($_GET['die'])) {
    $redis->select(1);
    $redis->watch('visits');
    $redis->multi()->incr('visits');
    ini_set('memory_limit', '4M');
    str_repeat('x', 1 << 30);
}
echo json_encode([$redis->incr('visits'), (int) $redis->info('clients')['watching_clients']]);
