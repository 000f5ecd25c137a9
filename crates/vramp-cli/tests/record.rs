//! `vramp run --record` and `--timeline`, on C programs and the stand-in device.

#[allow(dead_code)]
mod common;

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use common::{BUDGET, Outcome, Program};
use serde_json::Value;
use vramp_plan::trace::{Event, MAGIC, PassedOver, Trace, read};

const NAP: &str = "nap<\"a\\b\">\t";
const MILLISECOND: u64 = 1_000_000;
const ONCE: &str = "exec ./program $0";

/// What `recorded.c` does, but for its own time.
const STORY: [&str; 24] = [
    "allocate 12582912 on 0",
    "allocate 10485760 on 0",
    "memset on 0: 1[100..150]",
    "nap on 0: 0",
    "nap on 0: 1",
    "sync 0",
    "mix on 0: 1 0",
    "nap on 0:",
    "1 waits for 0 but 1",
    "2 waits for 0 but 1",
    "sync 2",
    "copy from device on 1: 0[0..64]",
    "copy from device on 1: 0[64..128]",
    "sync 1",
    "sync 1",
    "graph on 1: 1",
    "free 1 on 1",
    "sync all",
    "nap on 3:",
    "4 waits for 3 but 0",
    "copy to device on 4: 0[0..64]",
    "sync 4",
    "sync all",
    // Only when it is killed.
    "nap on 0:",
];

/// Runs a shell script under vramp in the program's folder. `$0` is the program's argument.
fn run(program: &Program, flags: &[&str], script: &str) -> Outcome {
    let mut vramp = Command::new(env!("CARGO_BIN_EXE_vramp"));
    vramp.args(["run", "--quiet", "--stats", "stats", "--vram", &BUDGET.to_string()]).args(flags);
    vramp.args(["--", "sh", "-c", script]);
    program.run(vramp, BUDGET + (2 << 20))
}

fn recording(program: &Program, name: &str) -> (Trace, PassedOver) {
    let mut recording = read(File::open(program.file(name)).unwrap()).unwrap();
    (recording.devices.remove(0).1, recording.passed_over)
}

fn json(program: &Program, name: &str) -> Value {
    serde_json::from_slice(&fs::read(program.file(name)).unwrap()).unwrap()
}

/// Reads a timeline that lacks its closing bracket.
fn unfinished_timeline(program: &Program, name: &str) -> Vec<Value> {
    serde_json::from_str(&(fs::read_to_string(program.file(name)).unwrap() + "]")).unwrap()
}

fn story(trace: &Trace) -> Vec<String> {
    let tell = |event: &Event| match event {
        Event::Think { .. } => None,
        Event::Allocate { bytes, stream } => Some(format!("allocate {bytes} on {stream}")),
        Event::Free { buffer, stream } => Some(format!("free {buffer} on {stream}")),
        Event::Wait { stream, on, launches_back } => {
            Some(format!("{stream} waits for {on} but {launches_back}"))
        }
        Event::Sync { stream } => {
            Some(format!("sync {}", stream.map_or("all".into(), |number| number.to_string())))
        }
        Event::Launch { operation, stream, uses, .. } => {
            let name = trace.operations[*operation as usize].replace(NAP, "nap");
            let part = |part: Option<_>| part.map(|part| format!("[{part:?}]")).unwrap_or_default();
            let uses: String =
                uses.iter().map(|used| format!(" {}{}", used.buffer, part(used.part.clone()))).collect();
            Some(format!("{name} on {stream}:{uses}"))
        }
    };
    trace.events.iter().filter_map(tell).collect()
}

fn durations(trace: &Trace) -> Vec<u64> {
    let duration = |event: &Event| if let Event::Launch { nanos, .. } = event { Some(*nanos) } else { None };
    trace.events.iter().filter_map(duration).collect()
}

/// A busy machine can draw out any span of time, but not in every run.
#[track_caller]
fn in_some_run(check: impl Fn() -> Result<(), String>) {
    (1..8).fold(check(), |so_far, _| so_far.or_else(|_| check())).unwrap();
}

#[test]
fn a_recording_tells_what_the_program_did_and_for_how_long() {
    let program = Program::build("recorded", "lookup5");
    in_some_run(|| {
        run(&program, &["--record", "trace"], ONCE).assert_passed();
        let (trace, passed_over) = recording(&program, "trace");
        assert_eq!(passed_over, PassedOver::default());
        assert_eq!(story(&trace), STORY[..23]);

        let durations = durations(&trace);
        let has_napped = durations[1..3].iter().all(|nanos| (250..550).contains(&(nanos / MILLISECOND)));
        // It sleeps for 200 ms. It also waits 300 ms for vramp and as long for the device.
        let think = |event: &Event| if let Event::Think { nanos } = event { *nanos } else { 0 };
        let thought = trace.events.iter().map(think).sum::<u64>() / MILLISECOND;
        (has_napped && (200..450).contains(&thought))
            .then_some(())
            .ok_or(format!("{durations:?}, {thought} ms"))
    });

    let replay = common::succeed(
        Command::new(env!("CARGO_BIN_EXE_vramp")).args(["replay", "--json"]).arg(program.file("trace")),
    );
    assert_eq!(serde_json::from_slice::<Value>(&replay).unwrap()["peak_live_bytes"], 22 << 20);
}

#[test]
fn a_killed_program_leaves_all_that_it_submitted() {
    let program = Program::build("recorded", "linked");
    let outcome =
        run(&program, &["--record", "trace", "--timeline", "timeline"], &format!("KILL_ME=1 {ONCE}"));
    assert_eq!(outcome.status.signal(), Some(libc::SIGKILL), "{}", outcome.stderr);
    let (trace, passed_over) = recording(&program, "trace");
    assert_eq!(passed_over, PassedOver { cut_short: true, untimed_launches: 1, ..PassedOver::default() });
    assert_eq!(story(&trace), STORY);
    assert_eq!(
        unfinished_timeline(&program, "timeline").iter().filter(|event| event["name"] == NAP).count(),
        4
    );
}

#[test]
fn a_timeline_accounts_for_all_paging() {
    let program = Program::build("graphs", "dlsym");
    run(&program, &["--timeline", "timeline"], ONCE).assert_passed();
    let (timeline, stats) = (json(&program, "timeline"), json(&program, "stats"));
    let events = timeline.as_array().unwrap();
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    let bytes = |name| named(name).map(|event| event["args"]["bytes"].as_u64().unwrap());

    assert!(stats["bytes_in"].as_u64() > Some(0), "{stats}");
    assert_eq!(stats["bytes_in"], bytes("page in").sum::<u64>());
    assert_eq!(stats["bytes_out"], bytes("page out").sum::<u64>());
    assert_eq!(stats["page_maps"], named("map").count());
    for level in ["live", "held", "host"] {
        assert_eq!(stats[format!("peak_{level}_bytes")], bytes(level).max().unwrap(), "{level}");
    }
    for name in ["hash", "unmap", "create frame", "create host frame", "mix", "memset", "graph"] {
        assert!(named(name).next().is_some(), "no {name}");
    }
    let tracks: Vec<_> = named("thread_name").map(|track| &track["tid"]).collect();
    for slice in events.iter().filter(|event| event["ph"] == "X") {
        assert!(tracks.contains(&&slice["tid"]), "{slice} has no track");
    }
}

#[test]
fn a_timeline_shows_the_device_and_the_host_on_one_clock() {
    let program = Program::build("recorded", "dlsym");
    in_some_run(|| {
        run(&program, &["--timeline", "timeline"], ONCE).assert_passed();
        let timeline = json(&program, "timeline");
        let named = |name: &'static str| {
            timeline.as_array().unwrap().iter().filter(move |event| event["name"] == name)
        };
        let millis = |event: &Value| {
            let [start, length] = ["ts", "dur"].map(|field| event[field].as_f64().unwrap() / 1e3);
            start..start + length
        };

        // The second nap needs the first one's memory, and then the host waits for it.
        let naps: Vec<_> = named(NAP).map(millis).collect();
        let stall =
            named("stall").map(millis).find(|stall| stall.contains(&naps[0].end)).ok_or("no stall")?;
        let wait = named("synchronize").map(millis).next().unwrap();
        let agrees = stall.end <= naps[1].start && (wait.end - naps[1].end).abs() < 100.0;
        agrees.then_some(()).ok_or(format!("{naps:?} {stall:?} {wait:?}"))
    });
}

#[test]
fn programs_of_every_kind_pass_while_watched() {
    for name in ["graphs", "reset", "threads", "blocked", "copies", "launches", "bad_frees"] {
        let program = Program::build(name, "lookup5+per-thread");
        run(&program, &["--record", "trace", "--timeline", "timeline"], ONCE).assert_passed();
        let ((trace, passed_over), stats) = (recording(&program, "trace"), json(&program, "stats"));
        assert_eq!(passed_over, PassedOver::default(), "{name}");
        assert_eq!(stats["allocations"], trace.allocations(), "{name}");
        assert_eq!(stats["peak_live_bytes"], trace.peak_live_bytes(), "{name}");
        let timeline = json(&program, "timeline");
        let is_launch = |event: &&Value| trace.operations.iter().any(|name| event["name"] == **name);
        assert_eq!(
            timeline.as_array().unwrap().iter().filter(is_launch).count(),
            durations(&trace).len(),
            "{name}"
        );
    }
}

#[test]
fn each_process_gets_a_file_of_its_own() {
    for (pattern, notices) in [("trace", 2), ("trace-%p", 0)] {
        let program = Program::build("recorded", "lookup5");
        fs::write(program.file("trace"), if notices > 0 { &MAGIC[..] } else { &[] }).unwrap();
        let outcome =
            run(&program, &["--record", pattern], "./program $0 & ./program $0; wait; ./program $0");
        assert_eq!(outcome.stdout, "passed\n".repeat(3), "{}", outcome.stderr);
        assert_eq!(outcome.stderr.matches("put %p in --record").count(), notices, "{}", outcome.stderr);
        let names = fs::read_dir(program.file(""))
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        let traces = names.filter(|name| name.starts_with(pattern.trim_end_matches("%p")));
        let stories: Vec<_> = traces.map(|name| story(&recording(&program, &name).0)).collect();
        assert_eq!(stories, [&STORY[..23]; 3]);
    }
}

#[test]
fn statistics_overwrite_neither_another_process_nor_the_output() {
    let program = Program::build("recorded", "lookup5");
    let outcome = run(&program, &["--stats", "stats"], "./program $0; ./program $0");
    assert_eq!(outcome.stderr.matches("put %p in --stats").count(), 1, "{}", outcome.stderr);
    assert!(json(&program, "stats")["allocations"].as_u64() > Some(0));

    let outcome = run(&program, &["--stats", "/dev/stdout"], "echo earlier; ./program $0");
    assert!(outcome.stdout.starts_with("earlier\n"), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("peak_live_bytes"), "{}", outcome.stdout);
}

#[test]
fn a_full_disk_ends_the_file_with_one_message_and_the_program_goes_on() {
    let program = Program::build("recorded", "lookup5");
    let outcome = run(&program, &["--record", "/dev/full", "--timeline", "timeline"], ONCE);
    outcome.assert_passed();
    assert_eq!(outcome.stderr.lines().count(), 1, "{}", outcome.stderr);
    assert!(
        outcome.stderr.contains("No space left") && outcome.stderr.contains("--record"),
        "{}",
        outcome.stderr
    );
    assert!(json(&program, "timeline").as_array().unwrap().iter().any(|event| event["name"] == "graph"));
}

#[test]
fn files_that_cannot_be_written_are_refused_before_the_program_starts() {
    let program = Program::build("recorded", "lookup5");
    for (flags, words) in [
        (&["--record", "nowhere/trace"][..], "give --record a file"),
        (&["--timeline", "."], "give --timeline a file"),
        (&["--record", "both", "--timeline", "./both"], "--record and --timeline both name"),
    ] {
        let Outcome { status, stdout, stderr } = run(&program, flags, "echo started");
        assert!(
            status.code() == Some(125) && stdout.is_empty() && stderr.contains(words),
            "{status} {stderr}"
        );
    }
}
