//! Running scripts and functions, and the script cache.

mod function;

pub use function::COMMANDS as FUNCTION_COMMANDS;

use crate::commands::prelude::*;
use crate::script::{Cache, Digest, Kind, Parameters};
use crate::statistics::Counter;

const RUNS: Flags = NO_SCRIPT | STALE | SKIP_MONITOR | NO_MANDATORY_KEYS | GATE;
const RUNS_AND_WRITES: Flags = RUNS | MAY_REPLICATE;
const KEYS: Keys = Keys::counted(2, 1).with(RW | ACCESS | UPDATE);
const READ_KEYS: Keys = Keys::counted(2, 1).with(RO | ACCESS);

pub const COMMANDS: &[Command] = &[
    command("eval", -3, RUNS_AND_WRITES, KEYS, eval),
    command("eval_ro", -3, RUNS | READ_ONLY, READ_KEYS, eval),
    command("evalsha", -3, RUNS_AND_WRITES, KEYS, evalsha),
    command("evalsha_ro", -3, RUNS | READ_ONLY, READ_KEYS, evalsha),
    command("fcall", -3, RUNS_AND_WRITES, KEYS, fcall),
    command("fcall_ro", -3, RUNS | READ_ONLY, READ_KEYS, fcall),
    container("script"),
    command("script|debug", 3, NO_SCRIPT, Keys::NONE, debug),
    command("script|exists", -3, NO_SCRIPT | GATE, Keys::NONE, exists),
    command("script|flush", -2, NO_SCRIPT | GATE, Keys::NONE, flush),
    command("script|help", 2, LOADING | STALE, Keys::NONE, |_, _, reply| help("SCRIPT", HELP, reply)),
    command("script|kill", 2, NO_SCRIPT | ALLOW_BUSY, Keys::NONE, |cx, _, reply| {
        kill(cx, Kind::Script, reply)
    }),
    command("script|load", 3, NO_SCRIPT | STALE | GATE, Keys::NONE, load),
];

const HELP: &[&str] = &[
    "DEBUG NO",
    "    Accepted for compatibility. There is no debugger.",
    "EXISTS <sha1> [<sha1> ...]",
    "    Tell which of the scripts are in the cache.",
    "FLUSH [ASYNC|SYNC]",
    "    Empty the script cache.",
    "KILL",
    "    Stop the running script, unless it has written.",
    "LOAD <script>",
    "    Add a script to the cache without running it, and return its SHA-1.",
];

const NO_SUCH_SCRIPT: Error = Error::new("NOSCRIPT No matching script. Please use EVAL.");

/// The keys and the other arguments, which follow the number of keys.
#[inline]
fn parameters<'a>(args: &mut Args<'a>, not_integer: Error) -> Result<Parameters<'a>> {
    let count = usize::try_from(args.integer_or(not_integer)?);
    let count = count.map_err(|_| Error::new("ERR Number of keys can't be negative"))?;
    let split = args.rest().split_at_checked(count);
    let (keys, arguments) =
        split.ok_or(Error::new("ERR Number of keys can't be greater than number of args"))?;
    Ok(Parameters { keys, arguments })
}

fn eval(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (source, parameters) = (args.bytes()?, parameters(&mut args, Error::NOT_INTEGER)?);
    let mut evictions = 0;
    let add =
        |cache: &mut Cache| cache.add(source).inspect(|_| evictions = std::mem::take(&mut cache.evictions));
    let outcome = cx.engine.scripts.evaluate(cx, &args, parameters, add, reply);
    cx.changes.count(Counter::EvictedScripts, evictions);
    outcome
}

fn evalsha(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let digest = Digest::parse(args.bytes()?).ok_or(NO_SUCH_SCRIPT)?;
    let parameters = parameters(&mut args, Error::NOT_INTEGER)?;
    cx.engine.scripts.evaluate(
        cx,
        &args,
        parameters,
        |cache| cache.find(&digest).ok_or(NO_SUCH_SCRIPT),
        reply,
    )
}

fn fcall(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, parameters) =
        (args.bytes()?, parameters(&mut args, Error::new("ERR Bad number of keys provided")));
    cx.engine.scripts.call_function(cx, &args, name, parameters, reply)
}

fn load(cx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let source = args.bytes()?;
    let digest = cx.engine.scripts.with_cache(|cache| cache.get_or_insert_default().load(source))?;
    cx.engine.sharing.bequeath_script(digest, source);
    reply.bulk(digest.as_bytes())
}

fn exists(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.array(args.rest().len())?;
    cx.engine.scripts.with_cache(|cache| {
        let find = |digest| cache.as_ref()?.find(&Digest::parse(digest)?);
        args.rest().iter().try_for_each(|digest| reply.integer(find(digest).is_some()))
    })
}

/// Whether what is left of `args` is nothing, or one of the two ways to flush, which are the same here.
fn is_flush_mode(mut args: Args) -> bool {
    _ = args.accept("SYNC") || args.accept("ASYNC");
    args.is_empty()
}

fn flush(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if !is_flush_mode(args) {
        return Err(Error::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"));
    }
    cx.engine.scripts.with_cache(Option::take);
    cx.engine.sharing.forget_scripts();
    reply.ok()
}

fn kill(cx: &mut Context, kind: Kind, reply: &mut Reply) -> Result<()> {
    cx.engine.scripts.slow.kill(kind)?;
    reply.ok()
}

fn debug(_: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    if args.accept("NO") {
        reply.ok()
    } else if args.accept("YES") || args.accept("SYNC") {
        Err(Error::new("ERR Kermes has no Lua debugger"))
    } else {
        Err(Error::new("ERR Use SCRIPT DEBUG YES/SYNC/NO"))
    }
}
