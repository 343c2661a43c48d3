<?php

// Takes a node's port and keys, and counts in each key for ever. See test_operations.py.

declare(strict_types=1);

[$client, $counts, $surprises] = [null, [], 0];
while (!feof(STDIN)) {
    [$input, $none, $before] = [[STDIN], null, $surprises];
    $isAsked = stream_select($input, $none, $none, 0, 5000);
    foreach (array_slice($argv, 2) as $key) {
        try {
            $client ??= new RedisCluster(null, ["127.0.0.1:$argv[1]"], 10, 10);
            $count = $client->incr("{$key}php");
        } catch (RedisClusterException) {
            // phpredis does not look for a dead node's successor. The next request of a site would start afresh.
            [$client, $count] = [null, 0];
        }
        $surprises += (int) ($count !== ($counts[$key] ?? 0) + 1);
        $counts[$key] = $count;
    }
    if ($isAsked && $surprises === $before && fgets(STDIN)) {
        echo $surprises, "\n";
    }
}
