//! `vramp replay --vram`: the speed of a recorded job in other budgets.

use serde_json::Value;
use vramp_plan::trace::{self, Event, Trace, Used};

use crate::machine::{Machine, assert_refused, ends, ends_with_json};

const MIB: u64 = 1 << 20;

/// A machine with a trace of six scans of 32 buffers of 16 MiB, at 100 us a launch. The job takes
/// two seconds to start and three to exit.
fn machine() -> Machine {
    let mut events = vec![Event::Think { nanos: 2_000_000_000 }];
    events.extend((0..32).map(|_| Event::Allocate { bytes: 16 * MIB, stream: 0 }));
    events.extend((0..6 * 32).map(|index| {
        let uses = vec![Used { buffer: index % 32, part: None }];
        Event::Launch { operation: 0, stream: 0, uses, nanos: 100_000 }
    }));
    events.extend([Event::Sync { stream: None }, Event::Think { nanos: 3_000_000_000 }]);
    let machine = Machine::new();
    machine.write("job.trace", trace::write(&Trace { events, operations: vec!["scan".to_owned()] }));
    machine
}

fn figures(flags: &[&str]) -> Value {
    let (figures, err) = ends_with_json(0, machine().vramp(&["replay", "job.trace"]).args(flags));
    assert_eq!(err, "");
    figures
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn each_budget_gets_its_figures_in_the_order_given() {
    let figures = figures(&["--vram", "128M,50%", "--vram", "1G"]);
    let column = |name| figures["budgets"].as_array().unwrap().iter().map(|it| number(&it[name])).collect();
    let [budgets, fetched, least, slowdowns]: [Vec<_>; 4] =
        ["budget_bytes", "bytes_in", "optimal_bytes_in", "slowdown"].map(column);
    assert_eq!(budgets, [128, 256, 1024].map(|mib| (mib * MIB) as f64));
    assert!(fetched[0] > fetched[1] && fetched[1] >= least[1] && least[1] > 0.0, "{figures:#}");
    assert!(fetched[2] == 0.0 && least[2] == 0.0 && slowdowns[0] > slowdowns[2], "{figures:#}");
    assert!(figures["launches"] == 192 && figures["bytes_in"] == figures["budgets"][0]["bytes_in"]);

    let (out, _) = ends(0, &mut machine().vramp(&["replay", "job.trace", "--vram", "128M,50%"]));
    let rows = out.lines().skip_while(|line| !line.contains("Slowdown")).skip(1);
    let firsts: Vec<_> = rows.map_while(|line| line.split_whitespace().next()).collect();
    assert_eq!(firsts, ["128", "256"], "{out}");
}

#[test]
fn skipping_leaves_out_the_start_and_the_exit_never_counts() {
    assert!((2.0..2.1).contains(&number(&figures(&[])["seconds"])));
    let steady = figures(&["--skip", "128", "--vram", "50%", "--policy", "lru"]);
    assert!((number(&steady["fitting_seconds"]) - 64e-4).abs() < 1e-9, "{steady:#}");
    assert!(
        number(&steady["bytes_in"]) as u64 / MIB == 1024 && steady["skipped_launches"] == 128,
        "{steady:#}"
    );
    assert!(steady["optimal_bytes_in"] == 512 * MIB && steady["page_bytes"] == 4 * MIB, "{steady:#}");
    let nothing = figures(&["--skip", "192", "--vram", "50%"]);
    assert!(nothing["seconds"] == 0.0 && nothing["bytes_in"] == 0, "{nothing:#}");
}

#[test]
fn the_policy_and_the_link_change_the_time() {
    let seconds =
        |flags: &[&str]| number(&figures(&[&["--skip", "96", "--vram", "50%"], flags].concat())["seconds"]);
    let slow = seconds(&["--link", "10 GB/s"]);
    assert!(seconds(&[]) < slow && slow < seconds(&["--link", "10GB/s", "--policy", "lru"]));
    assert!(slow < seconds(&["--link", "10GB/s", "--link-both", "0.01TB/s"]));
}

#[test]
fn a_budget_below_one_launch_comes_with_a_warning() {
    let launch =
        Event::Launch { operation: 0, stream: 0, uses: vec![Used { buffer: 0, part: None }], nanos: 1000 };
    let events = vec![Event::Allocate { bytes: 64 * MIB, stream: 0 }, launch.clone(), launch.clone(), launch];
    let machine = Machine::new();
    machine.write("big.trace", trace::write(&Trace { events, operations: vec!["big".to_owned()] }));
    let (figures, err) =
        ends_with_json(0, &mut machine.vramp(&["replay", "big.trace", "--vram", "32M,1G", "--skip", "1"]));
    assert!(
        figures["budgets"][0]["launches_from_host"] == 2 && figures["budgets"][1]["launches_from_host"] == 0,
        "{figures:#}"
    );
    assert!(err.lines().count() == 1 && err.contains("from host memory in 32 MiB: 2,"), "{err}");
}

#[test]
fn what_cannot_be_predicted_is_refused() {
    let machine = machine();
    machine.write("job.csv", "Thread,Time,Action,Pointer,Size,Stream\n1,10:00:00.0,allocate,0x100,256,0\n");
    let refused = |status, arguments: &[&str], words| {
        assert_refused(status, machine.vramp(&["replay"]).args(arguments), words);
    };
    refused(1, &["job.csv", "--vram", "1G"], "--vram needs launches");
    refused(1, &["job.csv", "--skip", "1"], "--skip needs launches");
    refused(1, &["job.trace", "--skip", "193"], "give at most 192");
    refused(1, &["job.trace", "--vram", "1%"], "below the minimum budget");
    refused(2, &["job.trace", "--vram", "1G,lots"], "not a size");
    refused(2, &["job.trace", "--policy", "fifo"], "write predict or lru");
    for flag in ["--skip", "--device"] {
        for value in ["-1", "1e3", "many", "99999999999999999999"] {
            refused(2, &["job.trace", flag, value], "is not a whole number");
        }
    }
    refused(2, &["job.trace", "--link", "-5GB/s"], "is not a speed");
    refused(2, &["job.trace", "--link-both", "-5GB/s"], "is not a speed");
    for flag in ["--link=0GB/s", "--link=25", "--link=nan", "--link=25Gb/s", "--link=fast", "--link-both=1e9"]
    {
        refused(2, &["job.trace", flag], "write it like 25GB/s");
    }
}
