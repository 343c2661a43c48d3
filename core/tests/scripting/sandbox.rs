use kermes::Value;

use crate::{assert_failures, assert_texts, eval, session};

#[test]
fn only_the_listed_globals_exist() {
    let names = "(function(t) local all = {} for name in pairs(t) do all[#all + 1] = name end \
                 table.sort(all) return table.concat(all, ' ') end)";
    let globals = "ARGV KEYS _G _VERSION assert bit cjson cmsgpack collectgarbage coroutine error gcinfo \
                   getmetatable ipairs load loadstring math next os pairs pcall rawequal rawget rawset redis select \
                   setmetatable string struct table tonumber tostring type unpack xpcall";
    assert_texts(&[(&format!("{names}(_G)"), globals), (&format!("{names}(os)"), "clock")]);
    assert_failures(&[
        ("return io", "Script attempted to access nonexistent global variable 'io'"),
        ("return loadstring('return debug')()", "nonexistent global variable 'debug'"),
        (
            "return coroutine.wrap(function() return loadstring('return require')() end)()",
            "variable 'require'",
        ),
    ]);
}

#[test]
fn nothing_that_scripts_share_can_be_changed() {
    let attempts = [
        "leaked = 1",
        "redis = 1",
        "KEYS = 1",
        "redis.call = 1",
        "string.rep = 1",
        "rawset(_G, 'leaked', 1)",
        "rawset(math, 'pi', 3)",
        "table.insert(cjson, 1)",
        "setmetatable(_G, nil)",
        "setmetatable(table, {})",
        "getmetatable(_G).__index = nil",
        "getmetatable('').__index = nil",
        "getmetatable('').__index.rep = nil",
        "rawget(_G, '_G').leaked = 1",
        "select(2, pairs(_G)).leaked = 1",
        "loadstring('leaked = 1')()",
        "local json = cjson.new() json.decode_array_with_array_mt(true) getmetatable(json.decode('[]')).x = 1",
    ];
    assert_failures(&attempts.map(|attempt| (attempt, "Attempt to modify a readonly table")));
}

#[test]
fn read_only_tables_read_like_any_other() {
    assert_texts(&[
        ("rawget(_G, 'redis') == redis", "true"),
        ("rawget(_G, 'missing')", "nil"),
        ("(next(os))", "clock"),
        ("table.foreach(os, function(name) return name end)", "clock"),
        ("setmetatable({}, {__index = math}).floor(2.5)", "2"),
        ("('abc'):upper()", "ABC"),
        ("next(setmetatable({7}, {cjson.null, __index = os}))", "1"),
    ]);
}

#[test]
fn bytecode_is_never_loaded() {
    let dump = "string.dump(function() return 1 end)";
    assert_texts(&[
        (&format!("(loadstring({dump}))"), "nil"),
        (&format!("(load(coroutine.wrap(function() coroutine.yield({dump}) end)))"), "nil"),
    ]);
    let mut session = session();
    let Ok(Value::Bytes(bytecode)) = eval(&mut session, &format!("return {dump}")) else { panic!("no dump") };
    let error = session.call(&[&b"EVAL"[..], &bytecode, b"0"]).unwrap_err();
    assert!(error.to_string().starts_with("ERR Error compiling script"), "{error}");
}

#[test]
fn collecting_while_a_chunk_is_read_leaves_its_name_intact() {
    let source = "local pieces, at = {'error', '(\"x\")'}, 0
        local function read() collectgarbage() at = at + 1 return pieces[at] end
        return select(2, pcall(load(read)))";
    assert_eq!(eval(&mut session(), source), Ok("(load):1: x".into()));
}

#[test]
fn unpack_refuses_ranges_that_overflow() {
    let ranges = ["0, 2^31 - 1", "-2^31, 2^31 - 1", "-2^31, 0", "-2, 2^31 - 1", "1, 9000"];
    for range in ranges {
        assert_failures(&[(&format!("return unpack({{1}}, {range})"), "too many results to unpack")]);
    }
    assert_texts(&[
        ("select('#', unpack({}, 2^31 - 2, 2^31 - 1))", "2"),
        ("select('#', unpack({}, 2^31 - 1, -2^31))", "0"),
        ("select('#', unpack({}, 1, 7997))", "7997"),
    ]);
}

#[test]
fn protected_calls_pass_on_any_number_of_results() {
    assert_texts(&[
        ("select('#', pcall(unpack, {}, 1, 7997))", "7998"),
        ("select('#', xpcall(function() return unpack({}, 1, 100) end, error))", "101"),
        ("select('#', coroutine.resume(coroutine.create(function() return unpack({}, 1, 100) end)))", "101"),
        ("select(2, xpcall(function() error('a', 0) end, string.upper))", "A"),
        ("select(2, pcall(error, {code = 7})).code", "7"),
        ("(pcall())", "false"),
    ]);
}

#[test]
fn recursion_of_every_kind_ends_in_an_error() {
    let deep =
        "local json, t = cjson.new(), {} json.encode_max_depth(1e9) json.decode_max_depth(1e9) t[1] = t";
    assert_failures(&[
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() string.gsub('a', 'a', f) end f()", "stack overflow"),
        ("local function f() error(select(2, pcall(f)), 0) end f()", "stack overflow"),
        ("local function f() coroutine.wrap(f)() end f()", "stack overflow"),
        ("local function f() error(select(2, load(f)), 0) end f()", "stack overflow"),
        ("assert(loadstring('return ' .. string.rep('(', 1e4)))", "too many syntax levels"),
        ("return string.find(string.rep('a', 1e5), string.rep('a?', 1e5))", "pattern too complex"),
        ("return cmsgpack.unpack(string.rep('\\145', 1e5))", "stack overflow"),
        (&format!("{deep} return json.encode(t)"), "excessive nesting"),
        (&format!("{deep} return json.decode(string.rep('[', 1e5))"), "too many nested data structures"),
    ]);
    assert_texts(&[("string.find(string.rep('-', 5000), string.rep('%-', 5000))", "1")]);
}

#[test]
fn a_cycle_in_a_reply_is_cut_off() {
    let mut reply = eval(&mut session(), "local t = {} t[1] = t return t").unwrap();
    while let Value::Array(mut items) = reply {
        reply = items.remove(0);
    }
    assert_eq!(reply, Value::Error(kermes::Error::new("ERR reached lua stack limit")));
}
