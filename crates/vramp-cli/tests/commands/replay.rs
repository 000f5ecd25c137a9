//! `vramp replay`, on small traces made here and on those of real jobs.

use std::fs::{self, File};
use std::path::Path;

use crate::machine::{Machine, assert_one_line, assert_refused, ends, ends_with_json};

pub const LOG: &str = "\
Thread,Time,Action,Pointer,Size,Stream
1,10:00:00.000000,allocate,0x10000000,20971520,0
1,10:00:00.000001,allocate,(nil),0,0
1,10:00:00.000002,free,0x10000000,20971520,0
1,10:00:00.000003,allocate,0x20000000,4194304,0
";

/// A PyTorch snapshot in which each device makes the given number of 100-byte allocations.
pub fn snapshot(allocations: &[u8]) -> Vec<u8> {
    let text = |text: &str| [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat();
    let field = |name, number: u8| [text(name), vec![b'K', number]].concat();
    let event = |address| {
        let numbers = [field("addr", address), field("size", 100), field("stream", 0)].concat();
        [&b"}("[..], &text("action"), &text("alloc"), &numbers, b"u"].concat()
    };
    let list = |items: Vec<u8>| [&b"]("[..], &items, b"e"].concat();
    let devices = allocations.iter().flat_map(|&count| list((1..=count).flat_map(event).collect()));
    [&b"\x80\x02}("[..], &text("segments"), b"]", &text("device_traces"), &list(devices.collect()), b"u."]
        .concat()
}

#[test]
fn recorded_jobs_give_the_expected_figures_and_waste_little() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/traces");
    let Ok(expected) = fs::read(folder.join("expected.json")) else {
        return eprintln!("skipped: ../shared/data/traces is absent");
    };
    let expected: serde_json::Map<_, _> = serde_json::from_slice(&expected).unwrap();
    assert_eq!(expected.len(), fs::read_dir(&folder).unwrap().count() - 1);
    for (name, expected) in expected {
        let (figures, err) = ends_with_json(0, Machine::new().vramp(&["replay"]).arg(folder.join(&name)));
        for field in ["allocations", "peak_live_bytes"] {
            assert_eq!(figures[field], expected[field], "{name}: {field}");
        }
        let [live, held] =
            ["peak_live_bytes", "peak_held_bytes"].map(|field| figures[field].as_u64().unwrap());
        assert!(
            live <= held && (held * 100 <= live * 103 || !name.contains(".pickle")),
            "{name}: {figures:#}"
        );
        assert_eq!(err, "", "{name}");
    }
}

#[test]
fn a_file_and_standard_input_give_the_same_figures() {
    let machine = Machine::new();
    machine.write("job.csv", LOG);
    let (figures, _) = ends_with_json(0, &mut machine.vramp(&["replay", "job.csv"]));
    assert!(figures["allocations"] == 3 && figures["peak_live_bytes"] == 20 << 20, "{figures:#}");
    assert!(figures["peak_held_bytes"] == 32 << 20 && figures["complete"] == true, "{figures:#}");
    let input = File::open(machine.path("job.csv")).unwrap();
    assert_eq!(ends_with_json(0, machine.vramp(&["replay", "-"]).stdin(input)).0, figures);

    let (out, _) = ends(0, &mut machine.vramp(&["replay", "job.csv"]));
    for words in ["job.csv (RMM log", "20 MiB", "32 MiB, 1.600 times", "16 MiB", "|####", "|...."] {
        assert!(out.contains(words), "{words}:\n{out}");
    }
}

#[test]
fn a_gap_in_the_history_is_told_beside_the_figures() {
    let machine = Machine::new();
    machine.write("late.csv", format!("{LOG}1,10:00:01.000000,free,0x30000000,2048,0\n"));
    let (figures, err) = ends_with_json(0, &mut machine.vramp(&["replay", "late.csv"]));
    assert_eq!(figures["complete"], false);
    assert_one_line(&err, "late.csv: blocks freed but never allocated: 1 (2 KiB)");
}

#[test]
fn the_busiest_device_is_replayed_unless_one_is_named() {
    let machine = Machine::new();
    machine.write("job.pickle", snapshot(&[1, 0, 3, 2]));
    let replay = |flags: &[&str]| machine.vramp(&[&["replay", "job.pickle"], flags].concat());
    let (figures, err) = ends_with_json(0, &mut replay(&[]));
    assert!(figures["device"] == 2 && figures["peak_live_bytes"] == 300, "{figures:#}");
    assert_one_line(&err, "of devices 0, 2, 3, this replays 2");
    let (figures, err) = ends_with_json(0, &mut replay(&["--device", "3"]));
    assert!(figures["allocations"] == 2 && err.is_empty(), "{figures:#}{err}");
    assert_refused(1, &mut replay(&["--device", "1"]), "device 1 has no events");
}

#[test]
fn a_bad_file_gets_one_line_that_starts_with_its_name() {
    let machine = Machine::new();
    machine.write("cut.csv", &LOG[..LOG.len() - 6]);
    machine.write("cut.pickle", &snapshot(&[3])[..80]);
    machine.write("cut.gz", [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3]);
    machine.write("empty", "");
    machine.write("huge.csv", LOG.replace("4194304", "2199023255552"));
    let cases = [
        ("cut.csv", "line 5"),
        ("cut.pickle", "byte"),
        ("cut.gz", "the gzip data is cut short"),
        ("empty", "the file is empty"),
        ("huge.csv", "event"),
        ("missing", "no such file"),
        (".", "it is a folder"),
    ];
    for (name, words) in cases {
        assert_refused(1, &mut machine.vramp(&["replay", name]), &format!("vramp: {name}: {words}"));
    }
}
