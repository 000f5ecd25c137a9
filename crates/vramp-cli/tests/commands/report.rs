//! `vramp report`, on small files made here and on those of real programs.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use vramp_plan::trace::{self, Event, Trace, Used};

use crate::machine::{Machine, assert_one_line, assert_refused, ends, ends_with_json};
use crate::replay::{LOG, snapshot};

const MIB: u64 = 1 << 20;

/// GPU kernels that copy `input` to `first`, that to `second` and that to `output`, of N doubles each.
fn sdfg(lifetime: &str) -> String {
    let array = |transient: bool| {
        let lifetime = if transient { lifetime } else { "Scope" };
        json!({"type": "Array", "attributes": {"dtype": "float64", "shape": ["N"], "total_size": "N",
            "storage": "GPU_Global", "transient": transient, "lifetime": lifetime}})
    };
    let range =
        json!({"type": "Range", "ranges": [{"start": "0", "end": "N - 1", "step": "1", "tile": "1"}]});
    let state = |id: usize, from: &str, to: &str| {
        let edge = |src: usize, data: &str| {
            json!({"src": src.to_string(), "dst": (src + 1).to_string(),
                "attributes": {"data": {"attributes": {"data": data, "subset": range}}}})
        };
        let map =
            json!({"label": format!("to_{to}"), "params": ["i"], "range": range, "schedule": "GPU_Device"});
        json!({"type": "SDFGState", "id": id, "label": to,
            "nodes": [
                {"type": "AccessNode", "id": 0, "attributes": {"data": from}},
                {"type": "MapEntry", "id": 1, "attributes": map},
                {"type": "Tasklet", "id": 2, "attributes": {}},
                {"type": "MapExit", "id": 3, "attributes": {}},
                {"type": "AccessNode", "id": 4, "attributes": {"data": to}}],
            "edges": [edge(0, from), edge(1, from), edge(2, to), edge(3, to)]})
    };
    let next =
        |src: &str, dst: &str| json!({"src": src, "dst": dst, "attributes": {"data": {"attributes": {}}}});
    let arrays =
        json!({"input": array(false), "output": array(false), "first": array(true), "second": array(true)});
    json!({"type": "SDFG", "attributes": {"name": "chain", "symbols": {"N": "int64"}, "_arrays": arrays},
        "nodes": [state(0, "input", "first"), state(1, "first", "second"), state(2, "second", "output")],
        "edges": [next("0", "1"), next("1", "2")]})
    .to_string()
}

/// A trace in which each of the named operations has a buffer, of 1 MiB more than the one before.
fn trace_of(names: &[&str]) -> Vec<u8> {
    let pair = |index: u32| {
        let uses = vec![Used { buffer: index, part: None }];
        let launch = Event::Launch { operation: index, stream: 0, uses, nanos: 1000 };
        [Event::Allocate { bytes: u64::from(index + 1) * MIB, stream: 0 }, launch]
    };
    let events = (0..names.len() as u32).flat_map(pair).collect();
    trace::write(&Trace { events, operations: names.iter().map(|&name| name.into()).collect() })
}

fn machine() -> Machine {
    let machine = Machine::new();
    machine.write("job.csv", LOG);
    machine.write("chain.sdfg", sdfg("Scope"));
    machine
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    let text = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
    let text = String::from_iter(text);
    phrases.iter().for_each(|words| assert!(text.contains(words), "{words}:\n{text}"));
}

/// Runs `check` on each file of a folder of the shared data, with what is expected of it.
fn each_shared(folder: &str, check: impl Fn(&Path, &Value)) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(folder);
    let Ok(expected) = fs::read(folder.join("expected.json")) else {
        return eprintln!("skipped: ../shared/data is absent");
    };
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    expected.iter().for_each(|(name, expected)| check(&folder.join(name), expected));
}

#[test]
fn recorded_jobs_give_the_expected_peak_and_account_for_all_of_it() {
    each_shared("traces", |file, expected| {
        let (figures, err) = ends_with_json(0, Machine::new().vramp(&["report"]).arg(file));
        let column = |table: &str, field| {
            Vec::from_iter(figures[table].as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()))
        };
        let (peak, timeline) = (expected["peak_live_bytes"].as_u64(), column("timeline", "live_bytes"));
        assert_eq!((figures["peak_live_bytes"].as_u64(), &*err), (peak, ""), "{file:?}");
        assert_eq!(Some(column("owners", "bytes").iter().sum()), peak, "{file:?}");
        assert!(timeline.len() <= 1000 && timeline.into_iter().max() == peak, "{file:?}");
        assert_eq!(figures["held_is_simulated"], figures["format"] == "RMM log", "{file:?}");
    });
}

#[test]
fn saved_programs_give_the_expected_arrays_and_kernels() {
    let check = |file: &Path, expected: &Value| {
        let machine = Machine::new();
        let mut command = machine.vramp(&["report", "--kernels", "--bandwidth", "1TB/s"]);
        for (name, value) in expected["symbols"].as_object().unwrap() {
            command.arg(format!("--symbol={name}={value}"));
        }
        let (figures, _) = ends_with_json(0, command.arg(file));
        for (table, name) in [("arrays", "name"), ("kernels", "label")] {
            let [found, wanted] = [&figures, expected].map(|side| {
                let rows = side[table].as_array().unwrap().iter().filter(|row| row["counted"] != false);
                let mut rows = Vec::from_iter(rows.map(|row| (row[name].as_str(), row["bytes"].as_u64())));
                rows.sort();
                rows
            });
            assert_eq!(found, wanted, "{file:?}");
        }
    };
    ["sdfg", "sdfg_public"].into_iter().for_each(|folder| each_shared(folder, check));
}

#[test]
fn a_log_says_what_it_does_not_record() {
    let machine = machine();
    let (out, _) = ends(0, &mut machine.vramp(&["report", "job.csv"]));
    let phrases =
        ["Peak live 20 MiB, at event 1 of 4", "Peak held 32 MiB, simulated", "Waste 12 MiB", "no call sites"];
    assert_has(&out, &phrases);
    let (out, _) = ends(0, &mut machine.vramp(&["report", "job.csv", "--timeline", "--csv"]));
    assert_has(
        &out,
        &["event,seconds,live_bytes,simulated_held_bytes\n0,0.0,0,0\n1,0.0,20971520,33554432\n"],
    );
}

#[test]
fn older_blocks_and_failures_are_shown() {
    let machine = Machine::new();
    let rows = "1,10:00:01.0,allocate failure,(nil),1073741824,0\n1,10:00:02.0,free,0x30000000,1048576,0\n";
    machine.write("late.csv", format!("{LOG}{rows}"));
    let (figures, err) = ends_with_json(0, &mut machine.vramp(&["report", "late.csv"]));
    assert!(
        figures["peak_live_bytes"] == 20 * MIB && figures["peak_with_older_bytes"] == 21 * MIB,
        "{figures:#}"
    );
    assert_has(&err, &["blocks of 1 MiB are older than the recording", "failed allocations: 1"]);
    let (out, _) = ends(0, &mut machine.vramp(&["report", "late.csv"]));
    assert_has(&out, &["Last failure 1 GiB, at event 5, with 5 MiB live", "1 MiB 4.8% 1 (allocated before"]);
}

#[test]
fn the_busiest_device_is_shown_unless_one_is_named() {
    let machine = Machine::new();
    machine.write("job.pickle", snapshot(&[1, 0, 3, 2]));
    let (figures, err) = ends_with_json(0, &mut machine.vramp(&["report", "job.pickle"]));
    assert!(figures["device"] == 2 && figures["owners"][0]["bytes"] == 300, "{figures:#}");
    assert_one_line(&err, "of devices 0, 2, 3, this shows 2");
    let (figures, _) = ends_with_json(0, &mut machine.vramp(&["report", "job.pickle", "--device", "3"]));
    assert_eq!(figures["owners"][0]["bytes"], 200);
}

#[test]
fn names_stay_text_on_a_terminal_and_in_a_spreadsheet() {
    let machine = Machine::new();
    machine.write("job.trace", trace_of(&[" =1+1", "@a,\"b\"", "\u{1b}[2J\nx", "_Z4fillPf"]));
    let (out, _) = ends(0, &mut machine.vramp(&["report", "job.trace", "--top", "2"]));
    assert_has(&out, &["4 MiB 40.0% 1 fill\n3 MiB 30.0% 1 \\u{1b}[2J\\nx\n3 MiB 30.0% 2 (2 more;"]);
    let (out, _) = ends(0, &mut machine.vramp(&["report", "job.trace", "--csv"]));
    let rows: Vec<_> = out.lines().skip(3).collect();
    assert_eq!(rows, [r#""'@a,""b""","'@a,""b""",,,2097152,1"#, "'=1+1,'=1+1,,,1048576,1"]);
}

#[test]
fn an_sdfg_gives_both_peaks_and_points_to_pooling_where_it_helps() {
    let machine = machine();
    let report =
        |flags: &[&str]| machine.vramp(&[&["report", "chain.sdfg", "--symbol", "N=131072"], flags].concat());
    let (figures, err) = ends_with_json(0, &mut report(&[]));
    assert!(figures["peak_live_bytes"] == 4 * MIB && figures["host"]["peak_live_bytes"] == 0, "{figures:#}");
    assert!(figures["arrays"][0]["bytes"] == MIB && figures.get("kernels").is_none() && err.is_empty());
    let (out, _) = ends(0, &mut report(&["--arrays"]));
    assert_has(
        &out,
        &["Peak allocated 4 MiB, on the GPU", "GPU_Global 4 4 MiB 4 MiB 0 B 0 B 4 MiB", "to_second"],
    );
    assert_has(&out, &["1 MiB GPU_Global argument input"]);
    assert!(!out.contains("vramp pool"), "{out}");
    assert_has(
        &ends(0, &mut report(&["--csv"])).0,
        &["\nfirst,chain,Array,GPU_Global,Scope,1048576,false,true,"],
    );
    assert_one_line(&ends(0, &mut report(&["--symbol", "n=1"])).1, "no symbol n");
    machine.write("chain.sdfg", sdfg("Persistent"));
    assert_has(&ends(0, &mut report(&[])).0, &["2 MiB of GPU memory", "vramp pool"]);
}

#[test]
fn kernels_are_timed_by_the_given_bandwidth_or_a_measured_one() {
    let machine = machine();
    let arguments = ["report", "chain.sdfg", "--symbol", "N=1000000", "--kernels"];
    let (out, _) = ends(0, machine.vramp(&arguments).args(["--bandwidth", "4TB/s"]));
    assert_has(&out, &["15.26 MiB 4.000 us GPU_Device to_first", "Least time 12.000 us"]);
    assert_refused(1, &mut machine.vramp(&arguments), "give it, as in --bandwidth");
    assert_refused(1, &mut machine.vramp_on_standin(64 * MIB, &arguments), "is free");
    let (figures, _) = ends_with_json(0, &mut machine.vramp_on_standin(800 * MIB, &arguments));
    let bytes = figures["kernels"][0]["least_seconds"].as_f64().unwrap()
        * figures["bandwidth_bytes_per_second"].as_f64().unwrap();
    assert!(bytes.round() == 16e6 && figures["bandwidth_measured_on"].is_string(), "{figures:#}");
}

#[test]
fn a_files_ending_chooses_its_form_and_the_input_is_never_replaced() {
    let machine = machine();
    for (flag, name, start) in [
        ("-o", "a.json", "{"),
        ("-o", "a.CSV", "site,"),
        ("-o", "a.txt", "File"),
        ("--html", "a.html", "<!doctype"),
    ] {
        assert_eq!(ends(0, &mut machine.vramp(&["report", "job.csv", flag, name])).0, "");
        assert!(fs::read_to_string(machine.path(name)).unwrap().starts_with(start), "{name}");
    }
    let (page, _) = ends(0, &mut machine.vramp(&["report", "--html", "job.csv"]));
    assert_eq!(page, fs::read_to_string(machine.path("a.html")).unwrap());
    assert_refused(1, &mut machine.vramp(&["report", "job.csv", "-o", "./job.csv"]), "its own input");
    assert_refused(
        1,
        &mut machine.vramp(&["report", "--html", "job.csv", "a.html"]),
        "would replace job.csv",
    );
    assert_eq!(fs::read_to_string(machine.path("job.csv")).unwrap(), LOG);
}

#[test]
fn what_cannot_be_reported_gets_one_line() {
    let machine = machine();
    machine.write("cut.sdfg", &sdfg("Scope")[..300]);
    machine.write("notes", "hello");
    machine.write("buffers.csv", "id,lower,upper,size\n");
    let cases: [(&[&str], &str); 8] = [
        (&["chain.sdfg"], "--symbol N="),
        (&["cut.sdfg"], "cut.sdfg: line 1"),
        (&["notes"], "or an SDFG"),
        (&["buffers.csv"], "vramp plan"),
        (&["job.csv", "--arrays"], "--arrays is for an SDFG"),
        (&["chain.sdfg", "--csv", "--arrays", "--kernels"], "one table"),
        (&["job.csv", "-o", "/dev/full"], "no space"),
        (&["--html"], "no file"),
    ];
    for (arguments, words) in cases {
        assert_refused(1, machine.vramp(&["report"]).args(arguments), words);
    }
    assert_refused(2, &mut machine.vramp(&["report", "job.csv", "--json", "--csv"]), "cannot be used with");
}
