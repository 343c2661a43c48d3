//! `HOTKEYS`.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::commands::prelude::*;
use crate::operations::{Brief, HotKeys, Ranking, Survey};

pub const COMMANDS: &[Command] = &[
    container("hotkeys"),
    command("hotkeys|start", -2, ADMIN | NO_SCRIPT, Keys::NONE, start),
    command("hotkeys|stop", 2, ADMIN | NO_SCRIPT, Keys::NONE, stop),
    command("hotkeys|get", 2, ADMIN | NO_SCRIPT, Keys::NONE, get),
    command("hotkeys|reset", 2, ADMIN | NO_SCRIPT, Keys::NONE, reset),
    command("hotkeys|help", 2, LOADING | STALE, Keys::NONE, |_, _, reply| help("HOTKEYS", HELP, reply)),
];

const HELP: &[&str] = &[
    "START METRICS <count> [CPU] [NET] [COUNT <keys>] [DURATION <seconds>] [SAMPLE <ratio>]",
    "    Begin to rank keys by their commands' time, bytes or both. Ten keys are shown, or <keys>.",
    "    With a ratio, one command in so many counts.",
    "STOP | GET",
    "    End the ranking, or show it.",
    "RESET",
    "    Drop a ranking that has ended.",
];

fn start(cx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let mut latest = HotKeys::of(cx.engine);
    if latest.as_ref().is_some_and(Survey::is_active) {
        return Err(Error::new("ERR hotkey tracking session already in progress"));
    }
    *latest = Some(Survey::begin(cx.engine, parse_brief(args)?));
    reply.ok()
}

fn number_in(args: &mut Args, range: RangeInclusive<i64>, error: &'static str) -> Result<u32> {
    args.integer_in(range).map(|number| number as u32).or(Err(Error::new(error)))
}

fn parse_brief(mut args: Args) -> Result<Brief> {
    if args.len() < 2 || !args.accept("metrics") {
        return Err(Error::new("ERR METRICS parameter is required"));
    }
    let count = number_in(&mut args, 1..=2, "ERR METRICS count must be > 0 and <= 2")?;
    let metrics = (args.several(count as usize))
        .or(Err(Error::new("ERR METRICS count does not match number of metric types provided")))?;
    let has =
        |name: &str| match metrics.iter().filter(|word| word.eq_ignore_ascii_case(name.as_bytes())).count() {
            2 => Err(Error::from_text(format!("ERR METRICS {name} defined more than once!"))),
            times => Ok(times == 1),
        };
    let mut brief =
        Brief { by_time: has("CPU")?, by_bytes: has("NET")?, count: 10, duration: None, sample_ratio: 1 };
    if !brief.by_time && !brief.by_bytes {
        return Err(Error::new("ERR METRICS no valid metrics passed. Supported: CPU|NET"));
    }
    while let Some(option) = args.keyword() {
        match &*option {
            _ if args.is_empty() => return Err(Error::SYNTAX),
            b"count" => {
                brief.count = number_in(&mut args, 1..=64, "ERR COUNT must be between 1 and 64")? as usize;
            }
            b"duration" => {
                let seconds =
                    number_in(&mut args, 1..=1_000_000, "ERR DURATION must be between 1 and 1000000")?;
                brief.duration = Some(Duration::from_secs(seconds.into()));
            }
            b"sample" => {
                brief.sample_ratio =
                    number_in(&mut args, 1..=i32::MAX.into(), "ERR SAMPLE ratio must be positive")?;
            }
            b"slots" => return Err(Error::new("ERR SLOTS parameter cannot be used in non-cluster mode")),
            _ => return Err(Error::SYNTAX),
        }
    }
    Ok(brief)
}

fn stop(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let mut latest = HotKeys::of(cx.engine);
    let Some(survey) = latest.as_mut().filter(|survey| survey.is_active()) else { return reply.null() };
    survey.end(cx.engine);
    reply.ok()
}

fn reset(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let mut latest = HotKeys::of(cx.engine);
    if latest.as_ref().is_some_and(Survey::is_active) {
        return Err(Error::new("ERR hotkey tracking session in progress, stop tracking first"));
    }
    *latest = None;
    reply.ok()
}

enum Field<'a> {
    Number(u64),
    Slots,
    /// With how much weight makes one of its unit.
    Keys(&'a Ranking, u64),
}

fn get(cx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    use Field::Number;
    let latest = HotKeys::of(cx.engine);
    let Some(survey) = &*latest else { return reply.null() };
    let (brief, elapsed) = (&survey.brief, survey.elapsed());
    let mut fields = vec![
        (true, "tracking-active", Number(survey.is_active().into())),
        (true, "sample-ratio", Number(brief.sample_ratio.into())),
        (true, "selected-slots", Field::Slots),
        (true, "all-commands-all-slots-us", Number(survey.all.nanoseconds / 1000)),
        (true, "net-bytes-all-commands-all-slots", Number(survey.all.bytes)),
        (true, "collection-start-time-unix-ms", Number(survey.start_time)),
        (true, "collection-duration-ms", Number(elapsed.time.as_millis() as u64)),
        (brief.by_time, "total-cpu-time-user-ms", Number((elapsed.user_seconds * 1000.0) as u64)),
        (brief.by_time, "total-cpu-time-sys-ms", Number((elapsed.kernel_seconds * 1000.0) as u64)),
        (brief.by_bytes, "total-net-bytes", Number(survey.sampled.bytes)),
        (brief.by_time, "by-cpu-time-us", Field::Keys(&survey.by_time, 1000)),
        (brief.by_bytes, "by-net-bytes", Field::Keys(&survey.by_bytes, 1)),
    ];
    fields.retain(|&(is_shown, ..)| is_shown);
    reply.array(1)?;
    reply.map(fields.len())?;
    for (_, name, field) in fields {
        reply.bulk(name)?;
        match field {
            Number(number) => reply.integer(number)?,
            Field::Slots => {
                reply.array(1).and(reply.array(2)).and(reply.integer(0)).and(reply.integer(16383))?;
            }
            Field::Keys(ranking, unit) => {
                let top = ranking.top(brief.count);
                reply.array(top.len() * 2)?;
                top.into_iter()
                    .try_for_each(|(name, weight)| reply.bulk(name).and(reply.integer(weight / unit)))?;
            }
        }
    }
    Ok(())
}
