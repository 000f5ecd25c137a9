//! `vramp pool`, on a program of two stages and on files that DaCe saved.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::machine::{Machine, assert_one_line, assert_refused, ends, ends_with_json};

/// Copies `u` through `a`, then through `b`, and then swaps it with `old`, which it has not written.
fn program() -> String {
    let array = |transient: bool| {
        let lifetime = if transient { "Persistent" } else { "Scope" };
        let attributes =
            json!({"shape": ["N"], "storage": "GPU_Global", "transient": transient, "lifetime": lifetime});
        json!({"type": "Array", "attributes": attributes})
    };
    let state = |names: [&str; 3]| {
        let copy = |from: usize| {
            let memlet = json!({"data": names[from], "subset": {"ranges": [{"start": "0", "end": "N - 1"}]}});
            json!({"src": from, "dst": from + 1, "attributes": {"data": {"attributes": memlet}}})
        };
        let nodes = names.map(|name| json!({"type": "AccessNode", "attributes": {"data": name}}));
        json!({"type": "SDFGState", "label": names[1], "nodes": nodes, "edges": [copy(0), copy(1)]})
    };
    let arrays = json!({"u": array(false), "a": array(true), "b": array(true), "old": array(true)});
    let states = [["u", "a", "u"], ["u", "b", "u"], ["old", "u", "old"]].map(state);
    let edges = [0, 1].map(|from| json!({"src": from, "dst": from + 1, "attributes": {"data": {}}}));
    json!({"type": "SDFG", "attributes": {"name": "m", "_arrays": arrays}, "nodes": states, "edges": edges})
        .to_string()
}

fn machine() -> Machine {
    let machine = Machine::new();
    machine.write("in.sdfg", program());
    machine
}

fn names(entries: &Value) -> Vec<&str> {
    entries.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

#[test]
fn it_says_what_it_saves_and_what_stays() {
    let (out, err) =
        ends(0, &mut machine().vramp(&["pool", "in.sdfg", "-o", "out.sdfg", "--symbol", "N=256"]));
    for line in
        ["2 of 3 persistent", "4 KiB before, 3 KiB after", "earlier call: state u", "  old in m, 1 KiB"]
    {
        assert!(out.contains(line), "{out}");
    }
    assert_eq!(err, "");
}

#[test]
fn without_symbols_it_still_rewrites_in_place_and_only_once() {
    let machine = machine();
    let pool = |from, to| ends_with_json(0, &mut machine.vramp(&["pool", from, "-o", to]));
    let (figures, err) = pool("in.sdfg", "out.sdfgz");
    assert_eq!((names(&figures["pooled"]), names(&figures["kept"])), (vec!["a", "b"], vec!["old"]));
    assert_eq!((&figures["before"], &figures["missing_symbols"]), (&Value::Null, &json!(["N"])));
    assert_one_line(&err, "--symbol N=");
    assert!(fs::read(machine.path("out.sdfgz")).unwrap().starts_with(b"\x1f\x8b"));

    assert_eq!(pool("out.sdfgz", "twice.sdfg").0["pooled"], json!([]));
    pool("in.sdfg", "in.sdfg");
    let [once, twice] = ["in.sdfg", "twice.sdfg"].map(|name| fs::read_to_string(machine.path(name)).unwrap());
    assert!(once == twice && once != program());
    assert_eq!(ends(0, &mut machine.vramp(&["pool", "in.sdfg", "-o", "-"])).0, once);
}

#[test]
fn a_failure_leaves_the_output_as_it_was() {
    let machine = machine();
    machine.write("cut.sdfg", &program()[..300]);
    assert_refused(1, &mut machine.vramp(&["pool", "cut.sdfg", "-o", "in.sdfg"]), "cut short");
    assert_refused(1, &mut machine.vramp(&["pool", "in.sdfg", "-o", "/dev/full"]), "free some space");
    assert_eq!(fs::read_to_string(machine.path("in.sdfg")).unwrap(), program());
}

#[test]
fn the_temporaries_of_saved_stencils_are_pooled() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/sdfg");
    if !folder.exists() {
        return eprintln!("skipped: ../shared/data/sdfg is absent");
    }
    for (name, count) in [
        ("v014_hdiff_gpu_persistent.sdfg", 4),
        ("v1_hdiff_gpu_persistent.sdfg", 4),
        ("v2_timeloop_autoopt_gpu.sdfgz", 8),
        ("v1_dycore_big_gpu.sdfgz", 264),
    ] {
        let machine = Machine::new();
        let (figures, _) =
            ends_with_json(0, machine.vramp(&["pool", "-o", "out.sdfg"]).arg(folder.join(name)));
        assert_eq!(names(&figures["pooled"]).len(), count, "{name}: {:#}", figures["kept"]);
        assert!(names(&figures["kept"]).iter().all(|&name| name == "dead2d"));
    }
}
