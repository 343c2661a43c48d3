<?php

// Makes the same calls on Kermes\Redis and on phpredis, whose server's port is the argument.
// It prints each difference.

declare(strict_types=1);

require __DIR__ . '/../../../ffi-c/php/autoload.php';

const PREFIX = [Redis::OPT_PREFIX => 'app:'];
const LITERAL = [Redis::OPT_REPLY_LITERAL => 1, Redis::OPT_NULL_MULTIBULK_AS_NULL => 1];

function attempt(object $redis, Closure $call): array
{
    $redis->clearLastError();
    try {
        $result = $call();
    } catch (RedisException $error) {
        $result = "threw {$error->getMessage()}";
    }
    // phpredis 5 leaves a NUL at the end of its message.
    return [$result === $redis ? 'itself' : $result, rtrim($redis->getLastError() ?? '', "\0")];
}

function settled(string $name, mixed $result): mixed
{
    if ($name[0] === '~') {
        sort($result);
    }
    return $name[0] !== '?' ? $result : (is_array($result) ? array_map(gettype(...), $result) : gettype($result));
}

/** @param list<string> $openers The calls that start a transaction or a pipeline, if any. */
function play(object $redis, array $calls, array $openers): array
{
    $seen = [];
    foreach ($calls as $index => $arguments) {
        $name = array_shift($arguments);
        $seen["$index $name"] = attempt($redis, function () use ($redis, $name, $arguments, $openers) {
            foreach ($openers as $opener) {
                $redis->$opener()->echo('before');
            }
            $result = $redis->{ltrim($name, '~?')}(...$arguments);
            foreach ($openers as $_) {
                $result = $redis->exec();
            }
            foreach ($openers as $_) {
                $result = $result[1];
            }
            if ($openers) {
                // In these modes phpredis 5 keeps the messages of only some commands.
                $redis->clearLastError();
            }
            return settled($name, $result);
        });
    }
    return $seen;
}

function scan(object $redis, string $method, array $key, array $options): array
{
    [$cursor, $found] = [null, []];
    while (($page = $redis->$method(...[...$key, &$cursor, ...$options])) !== false) {
        $found = array_is_list($page) ? [...$found, ...$page] : $found + $page;
    }
    array_is_list($found) ? sort($found) : ksort($found);
    return [$cursor, $found];
}

$scenes = [
    'watch' => fn ($r) => [$r->watch('k'), $r->set('k', 1), $r->multi()->incr('k')->exec(), $r->get('k')],
    'unwatch' => fn ($r) => [$r->watch(['k']), $r->set('k', 1), $r->unwatch(), $r->multi()->incr('k')->exec()],
    'discard' => fn ($r) => [$r->multi()->set('k', 1)->discard(), $r->pipeline()->set('k', 1)->discard(), $r->get('k')],
    'nothing is open' => fn ($r) => [$r->exec(), $r->discard(), $r->multi()->exec(), $r->pipeline()->exec()],
    'modes' => fn ($r) => [$r->getMode(), $r->multi()->getMode(), $r->exec(), $r->multi(2)->getMode(), $r->exec()],
    'select' => fn ($r) => [$r->select(3), $r->set('k', 3), $r->getDbNum(), $r->select(0), $r->get('k')],
    'close' => fn ($r) => [$r->set('k', 1), $r->multi()->incr('k') && $r->close(), $r->get('k')],
    'restore' => fn ($r) => [$r->rPush('l', 'a'), $r->restore('m', 0, $r->dump('l')), $r->lRange('m', 0, -1)],
    // Not among the calls, because phpredis 5.3.7 crashes on it when there is a prefix.
    'places are stored' => fn ($r) => [
        $r->geoAdd('g', 51.4, 35.7, 'Tehran'), $r->geoRadius('g', 51, 35, 500, 'km', ['count' => 1, 'store' => 'near']),
    ],
    'info' => fn ($r) => [$r->info()['redis_version'], $r->info('server')['arch_bits']],
    'names' => fn ($r) => [
        $r->client('setname', 'ann'), $r->client('getname'), in_array('ann', array_column($r->client('list'), 'name')),
    ],
    'full' => fn ($r) => [$r->config('SET', 'maxmemory', '1'), $r->set('k', str_repeat('x', 99999)), $r->set('l', 1)],
    'room again' => fn ($r) => $r->config('SET', 'maxmemory', '0'),
    'scans' => function ($r) {
        for ($n = 0; $n < 300; $n++) {
            $r->pipeline()->set("k$n", $n)->hSet('h', "f$n", $n)->sAdd('s', "m$n")->zAdd('z', $n / 4, "m$n")->exec();
        }
        return [
            scan($r, 'scan', [], []), scan($r, 'scan', [], ['k1*', 50]), scan($r, 'hScan', ['h'], ['f2*']),
            scan($r, 'sScan', ['s'], []), scan($r, 'zScan', ['z'], ['*', 7]), scan($r, 'sScan', ['no'], []),
        ];
    },
];

function observe(Closure $connect, array $scenes, array $nested): array
{
    $seen = [];
    $runs = [
        'alone' => [[], []], 'prefix' => [[], PREFIX], 'multi' => [['multi'], []], 'literal' => [[], LITERAL],
        'pipeline' => [['pipeline'], []], 'both' => [$nested, []],
    ];
    foreach ($runs as $run => [$openers, $options]) {
        foreach (require __DIR__ . '/calls.php' as $family => $calls) {
            $redis = $connect();
            $redis->flushAll();
            array_map($redis->setOption(...), array_keys($options), $options);
            foreach (play($redis, $calls, $openers) as $call => $result) {
                $seen["$run, $family, $call"] = $result;
            }
        }
    }
    $redis = $connect();
    foreach ($scenes as $name => $scene) {
        $redis->flushAll();
        $seen[$name] = attempt($redis, fn () => $scene($redis));
    }
    return $seen;
}

$ours = observe(fn () => new Kermes\Redis(), $scenes, ['pipeline', 'multi']);
// phpredis 5 leaves the replies of a transaction inside a pipeline raw, so ours are held to its plain transaction's.
$theirs = observe(function () use ($argv) {
    $redis = new Redis();
    $redis->connect('127.0.0.1', (int) $argv[1], 20.0, null, 0, 20.0);
    return $redis;
}, $scenes, ['multi']);

$show = fn (array $result) => preg_replace('/\s+/', ' ', substr(var_export($result, true), 0, 900));
foreach ($theirs as $call => $result) {
    if ($ours[$call] !== $result) {
        echo "$call\n  Kermes   {$show($ours[$call])}\n  phpredis {$show($result)}\n";
    }
}
echo count($theirs), " calls\n";
