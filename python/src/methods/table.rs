//! The methods that have a native form. Parameters have redis-py's names and order, which a test checks.

use super::row::{Kind, Parameter, Row};
use crate::objects::Shape::{self, Dict, Float, Pair, Plain, Popped, Previous, Scored, Set, Truth};

const fn value(name: &'static str) -> Parameter {
    Parameter::new(name, Kind::Value)
}

const fn default(name: &'static str, word: &'static str) -> Parameter {
    Parameter::new(name, Kind::Default(word))
}

const fn flag(name: &'static str, word: &'static str) -> Parameter {
    Parameter::new(name, Kind::Flag(word))
}

const fn labelled(name: &'static str, label: &'static str) -> Parameter {
    Parameter::new(name, Kind::Labelled(label))
}

const fn uncovered(name: &'static str) -> Parameter {
    Parameter::new(name, Kind::Uncovered)
}

const fn row(method: &'static str, command: &'static str, takes: Takes, shape: Shape) -> Row {
    Row::new(method, command, takes, shape)
}

type Takes = &'static [Parameter];

const NAME: Parameter = value("name");
const KEY: Parameter = value("key");
const VALUE: Parameter = value("value");
const START: Parameter = value("start");
const END: Parameter = value("end");
const MIN: Parameter = value("min");
const MAX: Parameter = value("max");
const SOURCE: Parameter = value("src");
const DESTINATION: Parameter = value("dst");
const REST: Parameter = Parameter::new("*", Kind::Rest);
const KEYS: Parameter = Parameter::new("keys", Kind::List);
const HOW_MANY: Parameter = Parameter::new("count", Kind::Optional);
const MAPPING: Parameter = Parameter::new("mapping", Kind::Pairs);
const AMOUNT: Parameter = default("amount", "1");
const FLOAT_AMOUNT: Parameter = default("amount", "1.0");
const WITH_SCORES: Parameter = flag("withscores", "WITHSCORES").returns(Scored);

/// Groups of parameters that exclude each other.
const EXISTENCE: u8 = 1;
const DEADLINE: u8 = 2;
const COMPARISON: u8 = 4;

const NX: Parameter = flag("nx", "NX");
const XX: Parameter = flag("xx", "XX");
const GT: Parameter = flag("gt", "GT");
const LT: Parameter = flag("lt", "LT");
const EX: Parameter = labelled("ex", "EX").conflicts(DEADLINE);
const PX: Parameter = labelled("px", "PX").conflicts(DEADLINE);
const EXAT: Parameter = labelled("exat", "EXAT").conflicts(DEADLINE);
const PXAT: Parameter = labelled("pxat", "PXAT").conflicts(DEADLINE);

const SET: Takes = &[
    NAME,
    VALUE,
    EX,
    PX,
    NX.conflicts(EXISTENCE),
    XX.conflicts(EXISTENCE),
    flag("keepttl", "KEEPTTL").conflicts(DEADLINE),
    flag("get", "GET").returns(Previous),
    EXAT,
    PXAT,
];
const GETEX: Takes = &[NAME, EX, PX, EXAT, PXAT, flag("persist", "PERSIST").conflicts(DEADLINE)];
const HSET: Takes = &[
    NAME,
    Parameter::new("key", Kind::Optional),
    Parameter::new("value", Kind::Partner),
    Parameter::new("mapping", Kind::OptionalPairs),
];
const ZADD: Takes = &[
    NAME,
    Parameter::new("mapping", Kind::ScoredPairs),
    NX.conflicts(EXISTENCE | COMPARISON),
    XX.conflicts(EXISTENCE),
    flag("ch", "CH"),
    uncovered("incr"),
    GT.conflicts(COMPARISON),
    LT.conflicts(COMPARISON),
];
const LIMIT: [Parameter; 2] = [labelled("start", "LIMIT"), Parameter::new("num", Kind::Partner)];
const LMOVE: Takes =
    &[value("first_list"), value("second_list"), default("src", "LEFT"), default("dest", "RIGHT")];
const BITCOUNT: Takes = &[KEY, Parameter::new("start", Kind::Optional), Parameter::new("end", Kind::Partner)];

/// The place of `get`, which has a lock-free path of its own.
pub const GET: usize = 0;

pub const COUNT: usize = 117;

pub static ROWS: [Row; COUNT] = [
    // Strings
    row("get", "GET", &[NAME], Plain),
    row("set", "SET", SET, Truth),
    row("append", "APPEND", &[KEY, VALUE], Plain),
    row("decr", "DECRBY", &[NAME, AMOUNT], Plain),
    row("decrby", "DECRBY", &[NAME, AMOUNT], Plain),
    row("getbit", "GETBIT", &[NAME, value("offset")], Plain),
    row("getdel", "GETDEL", &[NAME], Plain),
    row("getex", "GETEX", GETEX, Plain),
    row("getrange", "GETRANGE", &[KEY, START, END], Plain),
    row("getset", "GETSET", &[NAME, VALUE], Plain),
    row("incr", "INCRBY", &[NAME, AMOUNT], Plain),
    row("incrby", "INCRBY", &[NAME, AMOUNT], Plain),
    row("incrbyfloat", "INCRBYFLOAT", &[NAME, FLOAT_AMOUNT], Float),
    row("mget", "MGET", &[KEYS, REST], Plain),
    row("mset", "MSET", &[MAPPING], Truth),
    row("msetnx", "MSETNX", &[MAPPING], Truth),
    row("psetex", "PSETEX", &[NAME, value("time_ms"), VALUE], Truth),
    row("setbit", "SETBIT", &[NAME, value("offset"), Parameter::new("value", Kind::Bit)], Plain),
    row("setex", "SETEX", &[NAME, value("time"), VALUE], Truth),
    row("setnx", "SETNX", &[NAME, VALUE], Truth),
    row("setrange", "SETRANGE", &[NAME, value("offset"), VALUE], Plain),
    row("strlen", "STRLEN", &[NAME], Plain),
    row("bitcount", "BITCOUNT", BITCOUNT, Plain),
    // Keys
    row("dbsize", "DBSIZE", &[], Plain),
    row("delete", "DEL", &[REST], Plain),
    row("exists", "EXISTS", &[REST], Plain),
    row("expire", "EXPIRE", &[NAME, value("time"), NX, XX, GT, LT], Truth),
    row("expireat", "EXPIREAT", &[NAME, value("when"), NX, XX, GT, LT], Truth),
    row("flushdb", "FLUSHDB", &[flag("asynchronous", "ASYNC")], Truth),
    row("keys", "KEYS", &[default("pattern", "*")], Plain),
    row("persist", "PERSIST", &[NAME], Truth),
    row("pexpire", "PEXPIRE", &[NAME, value("time"), NX, XX, GT, LT], Truth),
    row("pexpireat", "PEXPIREAT", &[NAME, value("when"), NX, XX, GT, LT], Truth),
    row("pttl", "PTTL", &[NAME], Plain),
    row("rename", "RENAME", &[SOURCE, DESTINATION], Truth),
    row("renamenx", "RENAMENX", &[SOURCE, DESTINATION], Truth),
    row("touch", "TOUCH", &[REST], Plain),
    row("ttl", "TTL", &[NAME], Plain),
    row("type", "TYPE", &[NAME], Plain),
    row("unlink", "UNLINK", &[REST], Plain),
    // Lists
    row("blpop", "BLPOP", &[KEYS, default("timeout", "0")], Pair),
    row("brpop", "BRPOP", &[KEYS, default("timeout", "0")], Pair),
    row("brpoplpush", "BRPOPLPUSH", &[SOURCE, DESTINATION, default("timeout", "0")], Plain),
    row("lindex", "LINDEX", &[NAME, value("index")], Plain),
    row("linsert", "LINSERT", &[NAME, value("where"), value("refvalue"), VALUE], Plain),
    row("llen", "LLEN", &[NAME], Plain),
    row("lmove", "LMOVE", LMOVE, Plain),
    row("lpop", "LPOP", &[NAME, HOW_MANY], Plain),
    row("lpush", "LPUSH", &[NAME, REST], Plain),
    row("lpushx", "LPUSHX", &[NAME, REST], Plain),
    row("lrange", "LRANGE", &[NAME, START, END], Plain),
    row("lrem", "LREM", &[NAME, value("count"), VALUE], Plain),
    row("lset", "LSET", &[NAME, value("index"), VALUE], Truth),
    row("ltrim", "LTRIM", &[NAME, START, END], Truth),
    row("rpop", "RPOP", &[NAME, HOW_MANY], Plain),
    row("rpoplpush", "RPOPLPUSH", &[SOURCE, DESTINATION], Plain),
    row("rpush", "RPUSH", &[NAME, REST], Plain),
    row("rpushx", "RPUSHX", &[NAME, REST], Plain),
    // Hashes
    row("hdel", "HDEL", &[NAME, REST], Plain),
    row("hexists", "HEXISTS", &[NAME, KEY], Truth),
    row("hget", "HGET", &[NAME, KEY], Plain),
    row("hgetall", "HGETALL", &[NAME], Dict),
    row("hincrby", "HINCRBY", &[NAME, KEY, AMOUNT], Plain),
    row("hincrbyfloat", "HINCRBYFLOAT", &[NAME, KEY, FLOAT_AMOUNT], Float),
    row("hkeys", "HKEYS", &[NAME], Plain),
    row("hlen", "HLEN", &[NAME], Plain),
    row("hmget", "HMGET", &[NAME, KEYS, REST], Plain),
    row("hmset", "HMSET", &[NAME, MAPPING], Truth),
    row("hset", "HSET", HSET, Plain),
    row("hsetnx", "HSETNX", &[NAME, KEY, VALUE], Plain),
    row("hstrlen", "HSTRLEN", &[NAME, KEY], Plain),
    row("hvals", "HVALS", &[NAME], Plain),
    // Sets
    row("sadd", "SADD", &[NAME, REST], Plain),
    row("scard", "SCARD", &[NAME], Plain),
    row("sdiff", "SDIFF", &[KEYS, REST], Set),
    row("sdiffstore", "SDIFFSTORE", &[value("dest"), KEYS, REST], Plain),
    row("sinter", "SINTER", &[KEYS, REST], Set),
    row("sinterstore", "SINTERSTORE", &[value("dest"), KEYS, REST], Plain),
    row("sismember", "SISMEMBER", &[NAME, VALUE], Plain),
    row("smembers", "SMEMBERS", &[NAME], Set),
    row("smismember", "SMISMEMBER", &[NAME, Parameter::new("values", Kind::List), REST], Plain),
    row("smove", "SMOVE", &[SOURCE, DESTINATION, VALUE], Truth),
    row("spop", "SPOP", &[NAME, HOW_MANY], Plain),
    row("srandmember", "SRANDMEMBER", &[NAME, Parameter::new("number", Kind::Optional)], Plain),
    row("srem", "SREM", &[NAME, REST], Plain),
    row("sunion", "SUNION", &[KEYS, REST], Set),
    row("sunionstore", "SUNIONSTORE", &[value("dest"), KEYS, REST], Plain),
    // Sorted sets
    row("zadd", "ZADD", ZADD, Plain),
    row("zcard", "ZCARD", &[NAME], Plain),
    row("zcount", "ZCOUNT", &[NAME, MIN, MAX], Plain),
    row("zincrby", "ZINCRBY", &[NAME, value("amount"), VALUE], Float),
    row("zlexcount", "ZLEXCOUNT", &[NAME, MIN, MAX], Plain),
    row("zpopmax", "ZPOPMAX", &[NAME, HOW_MANY], Popped),
    row("zpopmin", "ZPOPMIN", &[NAME, HOW_MANY], Popped),
    row("zrange", "ZRANGE", &[NAME, START, END, uncovered("desc"), WITH_SCORES], Plain),
    row("zrangebylex", "ZRANGEBYLEX", &[NAME, MIN, MAX, LIMIT[0], LIMIT[1]], Plain),
    row("zrangebyscore", "ZRANGEBYSCORE", &[NAME, MIN, MAX, LIMIT[0], LIMIT[1], WITH_SCORES], Plain),
    row("zrank", "ZRANK", &[NAME, VALUE], Plain),
    row("zrem", "ZREM", &[NAME, REST], Plain),
    row("zremrangebylex", "ZREMRANGEBYLEX", &[NAME, MIN, MAX], Plain),
    row("zremrangebyrank", "ZREMRANGEBYRANK", &[NAME, MIN, MAX], Plain),
    row("zremrangebyscore", "ZREMRANGEBYSCORE", &[NAME, MIN, MAX], Plain),
    row("zrevrange", "ZREVRANGE", &[NAME, START, END, WITH_SCORES], Plain),
    row("zrevrangebyscore", "ZREVRANGEBYSCORE", &[NAME, MAX, MIN, LIMIT[0], LIMIT[1], WITH_SCORES], Plain),
    row("zrevrank", "ZREVRANK", &[NAME, VALUE], Plain),
    row("zscore", "ZSCORE", &[NAME, VALUE], Float),
    // Streams and HyperLogLogs
    row("pfadd", "PFADD", &[NAME, REST], Plain),
    row("pfcount", "PFCOUNT", &[REST], Plain),
    row("xack", "XACK", &[NAME, value("groupname"), REST], Plain),
    row("xadd", "XADD", &[NAME, Parameter::new("fields", Kind::Pairs), default("id", "*")], Plain),
    row("xdel", "XDEL", &[NAME, REST], Plain),
    row("xlen", "XLEN", &[NAME], Plain),
    // Scripts, messages and the connection
    row("echo", "ECHO", &[VALUE], Plain),
    row("eval", "EVAL", &[value("script"), value("numkeys"), REST], Plain),
    row("evalsha", "EVALSHA", &[value("sha"), value("numkeys"), REST], Plain),
    row("ping", "PING", &[], Truth),
    row("publish", "PUBLISH", &[value("channel"), value("message")], Plain),
];
