<?php

// What phpredis 5 cannot be asked: newer commands, and stores. Its arguments are a check's name and a directory.

declare(strict_types=1);

use Kermes\Redis;
use Kermes\RedisException;

require __DIR__ . '/../../../ffi-c/php/autoload.php';

function same(mixed $expected, mixed $found): void
{
    if ($expected !== $found) {
        throw new LogicException('expected ' . var_export($expected, true) . ', found ' . var_export($found, true));
    }
}

function throws(string $text, Closure $call): void
{
    try {
        $call();
    } catch (RedisException $error) {
        same($text, str_contains($error->getMessage(), $text) ? $text : $error->getMessage());
        return;
    }
    throw new LogicException("nothing was thrown for: $text");
}

$checks = [
    'newer commands for strings and keys' => function (Redis $r) {
        same([false, 'ab'], [$r->set('k', 'ab', ['get']), $r->set('k', 'abc', ['GET', 'IFEQ' => 'ab'])]);
        same(['abc', 9999999999], [$r->getEx('k', ['exat' => 9999999999]), $r->expireTime('k')]);
        same([false, 9999999999000], [$r->expire('k', 5, 'GT'), $r->pexpireTime('k')]);
        same([true, false, true], [$r->copy('k', 'c'), $r->copy('k', 'c'), $r->copy('k', 'c', ['replace' => true])]);
        same([3, 2, 'abc'], [$r->lcs('k', 'c', ['len']), $r->touch('k', 'c'), $r->getDel('k')]);
    },
    'newer commands for hashes lists and sets' => function (Redis $r) {
        same([1, 0], [$r->hSet('h', ['a' => 1]), $r->hSet('h', 'a', 2, 'a', 3)]);
        same(['a', ['a' => '3']], [$r->hRandField('h'), $r->hRandField('h', ['withvalues' => true])]);
        same([[1, -2], [100]], [$r->hExpire('h', 100, ['a', 'b']), $r->hTtl('h', ['a'])]);
        same([1], $r->hPersist('h', ['a']));
        $r->rPush('l', 'a', 'b', 'a', 'c', 'd', 'e');
        same([[0, 2], false], [$r->lPos('l', 'a', ['count' => 5]), $r->lPos('l', 'z')]);
        same([['a', 'b'], false], [$r->lPop('l', 2), $r->lPop('none', 2)]);
        same(['a', 'e'], [$r->lMove('l', 'm', Redis::LEFT, Redis::LEFT), $r->blMove('l', 'm', 'right', 'left', 1)]);
        same([['l', ['c', 'd']], false], [$r->lmPop(['l'], 'LEFT', 5), $r->blmPop(0.01, ['l'], 'LEFT')]);
        same([2, 2], [$r->sAdd('s', 'a', 'b'), $r->sInterCard(['s', 's'])]);
    },
    'newer commands for sorted sets and places' => function (Redis $r) {
        same([1.5, 1], [$r->zAdd('z', ['incr'], 1.5, 'a'), $r->zAdd('z', 2, 'b')]);
        same([1.5, false], $r->zMScore('z', 'a', 'none'));
        same(['b' => 2.0], $r->zRange('z', INF, '(1.5', ['byscore', 'rev', 'withscores' => true]));
        same([1, ['b'], 1], [$r->zRangeStore('y', 'z', 0, 0), $r->zDiff(['z', 'y']), $r->zInterCard(['z', 'y'])]);
        same(['a' => 4.5], $r->zInter(['z', 'y'], [1, 2], ['withscores' => true]));
        same([['a', 'b'], 1], [$r->zUnion(['z', 'y'], null, ['aggregate' => 'min']), $r->zDiffStore('d', ['z', 'y'])]);
        same(['a' => 1.5], $r->zRandMember('y', ['count' => 1, 'withscores' => true]));
        same([['z', ['b' => 2.0]], false], [$r->zmPop(['z'], 'MAX'), $r->bzmPop(0.01, ['none'], 'MIN')]);
        $r->geoAdd('g', 51.4, 35.7, 'Tehran', ['nx']);
        same(['Tehran'], $r->geoSearch('g', [51, 35], [400, 400], 'km'));
        same(['Tehran' => ['0.0000']], $r->geoSearch('g', 'Tehran', 1, 'km', ['withdist']));
        same(1, $r->geoSearchStore('near', 'g', 'Tehran', 1, 'km', ['storedist']));
    },
    'newer commands for streams and functions' => function (Redis $r) {
        $r->xAdd('x', '1-0', ['a' => 'b']);
        $r->xGroup('CREATE', 'x', 'g', '0');
        $r->xReadGroup('g', 'ann', ['x' => '>']);
        same(['0-0', ['1-0' => ['a' => 'b']], []], $r->xAutoClaim('x', 'g', 'bob', 0, '0'));
        $code = "#!lua name=lib\nredis.register_function('both', function(k, a) return {k[1], a[1]} end)";
        same(['lib', ['k', 'a']], [$r->function('LOAD', $code), $r->fcall('both', ['k'], ['a'])]);
    },
    'a subscriber listens until it leaves' => function (Redis $r) {
        // A key's expiry is the one message that needs no second process.
        $r->config('SET', 'notify-keyspace-events', 'Ex');
        $r->psetex('soon', 1000, 'v');
        $r->setOption(Redis::OPT_READ_TIMEOUT, 60);
        $r->pSubscribe(['__keyevent@*'], function (Redis $r, string ...$message) use (&$heard) {
            $heard = [$message, $r->pUnsubscribe()];
        });
        same([['__keyevent@*', '__keyevent@0__:expired', 'soon'], ['__keyevent@*' => true]], $heard);
        $r->setOption(Redis::OPT_READ_TIMEOUT, 0.01);
        throws('read error', fn () => $r->subscribe(['news'], strval(...)));
        same([0, true], [$r->publish('news', 'nobody'), $r->ping()]);
    },
    'clients share a store and keep their own state' => function (Redis $r, string $directory) {
        [$first, $second] = [new Redis($directory, ['maxmemory' => '64mb']), new Redis("$directory/.")];
        same(['maxmemory' => '67108864'], $second->config('GET', 'maxmemory'));
        same([true, '1', false], [$first->set('k', 1), $second->get('k'), $r->get('k')]);
        same([true, true, false], [$first->select(2), $first->close(), $first->get('k')]);
        $first->multi()->set('k', 'lost');
        unset($first);
        same('1', (new Redis($directory))->get('k'));
    },
    'a bad command spoils its transaction' => function (Redis $r) {
        same(false, $r->multi()->set('k', 1)->rawCommand('GET'));
        throws('EXECABORT', $r->exec(...));
        same(false, $r->get('k'));
    },
    'what cannot be done is refused' => function (Redis $r, string $directory) {
        touch("$directory/file");
        throws('file/store', fn () => new Redis("$directory/file/store"));
        throws("'nosuch' is not a setting", fn () => new Redis(settings: ['nosuch' => 1]));
        throws('maxmemory', fn () => new Redis(settings: ['maxmemory' => '1gb']));
        throws('does not support', fn () => $r->setOption(Redis::OPT_SERIALIZER, 1));
        throws('use phpredis', fn () => $r->connect('cache.example'));
        throws('multi or pipeline', fn () => $r->pipeline()->scan($cursor));
    },
    'a child shares a directory' => function (Redis $r, string $directory) {
        $parent = new Redis($directory);
        if (pcntl_fork() === 0) {
            $child = new Redis($directory);
            while ($child->publish('news', 'hello') === 0) {
                usleep(1000);
            }
            exit($child->multi()->rPush('jobs', 'job')->incr('n', 7)->exec()[1]);
        }
        $parent->setOption(Redis::OPT_READ_TIMEOUT, 60);
        $parent->subscribe(['news'], fn (Redis $parent) => $parent->unsubscribe());
        same(['jobs', 'job'], $parent->blPop('jobs', 60));
        pcntl_wait($status);
        same(7, pcntl_wexitstatus($status));
    },
    'a child cannot use the store in memory' => function (Redis $r) {
        if (pcntl_fork() === 0) {
            throws('parent', fn () => $r->get('k'));
            throws('parent', fn () => new Redis());
            exit(7);
        }
        pcntl_wait($status);
        same([7, true], [pcntl_wexitstatus($status), $r->set('k', 1)]);
    },
];

$checks[$argv[1]](new Redis(), $argv[2]);
echo "done\n";
