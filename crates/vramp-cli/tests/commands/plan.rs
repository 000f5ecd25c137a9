//! `vramp plan`, on small inputs made here and on SDFGs that DaCe saved.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::machine::{Machine, assert_one_line, assert_refused, ends, ends_with_json};

const TABLE: &str = "id,lower,upper,size\n=in,0,2,300\n007,1,3,100\n\"o,ut\",2,4,300\n";

fn machine() -> Machine {
    let machine = Machine::new();
    machine.write("t.csv", TABLE);
    machine
}

#[test]
fn a_plan_is_printed_written_and_read_back() {
    let machine = machine();
    let (text, err) = ends(0, &mut machine.vramp(&["plan", "t.csv"]));
    assert!(
        text.contains("Lower bound     400 bytes\nPeak            400 bytes, at the") && err.is_empty(),
        "{text}"
    );

    let (figures, _) = ends_with_json(0, &mut machine.vramp(&["plan", "t.csv", "-o", "plan.csv"]));
    let [first, second, third] = ["=in", "007", "o,ut"].map(|id| figures["offsets"][id].as_u64().unwrap());
    assert!([(0, 300, 0), (100, 0, 100)].contains(&(first, second, third)), "{figures}");
    assert_eq!((&figures["peak_bytes"], &figures["lower_bound_bytes"]), (&json!(400), &json!(400)));
    let written = format!(
        "id,lower,upper,size,offset\n'=in,0,2,300,{first}\n007,1,3,100,{second}\n\"o,ut\",2,4,300,{third}\n"
    );
    assert_eq!(fs::read_to_string(machine.path("plan.csv")).unwrap(), written);

    let (again, _) = ends_with_json(0, &mut machine.vramp(&["plan", "plan.csv"]));
    assert_eq!((&again["offsets"], &again["fixed_offsets"]), (&figures["offsets"], &json!(true)));
    assert_eq!(ends(0, &mut machine.vramp(&["plan", "plan.csv", "-o", "-"])).0, written);
    assert_refused(
        1,
        &mut machine.vramp(&["plan", "plan.csv", "--alignment", "64"]),
        "delete the offset column",
    );
}

#[test]
fn a_plan_does_not_replace_its_input() {
    let machine = machine();
    assert_refused(1, &mut machine.vramp(&["plan", "t.csv", "-o", "./t.csv"]), "its own input");
    assert_eq!(fs::read_to_string(machine.path("t.csv")).unwrap(), TABLE);
}

#[test]
fn offsets_are_aligned_as_asked() {
    let arguments = ["plan", "t.csv", "--alignment", "1KiB", "--time-limit", "0.2"];
    let (figures, _) = ends_with_json(0, &mut machine().vramp(&arguments));
    let offsets = figures["offsets"].as_object().unwrap();
    assert!(offsets.values().all(|offset| offset == 0 || offset == 1024), "{figures}");
    assert_eq!(figures["lower_bound_bytes"], 400);
}

#[test]
fn cannot_fit_is_told_from_not_found_in_time_and_neither_writes() {
    let machine = machine();
    machine.write("plan.csv", "old");
    let (figures, err) =
        ends_with_json(3, &mut machine.vramp(&["plan", "t.csv", "--capacity", "399", "-o", "plan.csv"]));
    assert_eq!((&figures["verdict"], &figures["offsets"]), (&json!("cannot_fit"), &Value::Null));
    assert_one_line(&err, "cannot fit in 399 bytes: 400 are live at once");
    ends(0, &mut machine.vramp(&["plan", "t.csv", "--capacity", "400"]));

    // With no time there is only the first plan, which does not reach this table's bound.
    let row =
        |n: u64| format!("{n},{},{},{}\n", n * 37 % 101, n * 37 % 101 + 1 + n * n % 23, 1 + n * 7919 % 997);
    machine.write("hard.csv", format!("id,lower,upper,size\n{}", String::from_iter((0..300).map(row))));
    let hurried = || machine.vramp(&["plan", "hard.csv", "--time-limit", "0"]);
    let bound = ends_with_json(0, &mut hurried()).0["lower_bound_bytes"].to_string();
    let (figures, err) = ends_with_json(4, hurried().args(["--capacity", &bound, "-o", "plan.csv"]));
    assert_eq!((&figures["verdict"], &figures["offsets"]), (&json!("not_found_in_time"), &Value::Null));
    assert_one_line(&err, "not found in time");
    assert_eq!(fs::read(machine.path("plan.csv")).unwrap(), b"old");
}

#[test]
fn the_block_holds_a_buffer_that_is_never_live() {
    let machine = Machine::new();
    machine.write("t.csv", "id,lower,upper,size\nx,0,1,8\nnever,1,1,64\n");
    let (figures, _) = ends_with_json(0, &mut machine.vramp(&["plan", "t.csv"]));
    assert_eq!((&figures["peak_bytes"], &figures["lower_bound_bytes"]), (&json!(64), &json!(8)));
    ends(3, &mut machine.vramp(&["plan", "t.csv", "--capacity", "63"]));
}

#[test]
fn a_trace_is_planned_in_its_own_order() {
    let machine = Machine::new();
    let rows = "allocate,0x1000,512,0\nallocate,0x2000,256,0\nfree,0x1000,512,0x7\nallocate,0x3000,512,0\n";
    machine.write("log.csv", format!("Action,Pointer,Size,Stream\n{rows}"));
    let (out, err) = ends(0, &mut machine.vramp(&["plan", "log.csv", "-o", "-"]));
    let rows: Vec<_> = out.lines().map(|row| row.rsplit_once(',').unwrap().0).collect();
    assert_eq!(rows, ["id,lower,upper,size,alignment", "0,0,2,512,256", "1,1,4,256,256", "2,3,4,512,256"]);
    assert_one_line(&err, "2 streams");
}

/// A graph of one state, whose nodes pass data along a line. Each array has N bytes.
fn graph(name: &str, arrays: &[(&str, &str, bool)], nodes: &[Value]) -> Value {
    let array = |&(name, storage, transient): &(&str, &str, bool)| {
        let attributes = json!({"dtype": "uint8", "shape": ["N"], "total_size": "N", "storage": storage, "transient": transient});
        (name.to_owned(), json!({"type": "Array", "attributes": attributes}))
    };
    let edge = |to: usize| {
        let [source, target] = [to - 1, to].map(|at| &nodes[at]["attributes"]["data"]);
        let data = if source.is_null() { target } else { source };
        let memlet = json!({"data": data, "subset": {"ranges": [{"start": "0", "end": "N - 1"}]}});
        let [src_connector, dst_connector] = [source, target].map(|data| data.is_null().then_some("x"));
        json!({"src": to - 1, "dst": to, "src_connector": src_connector, "dst_connector": dst_connector,
               "attributes": {"data": {"attributes": memlet}}})
    };
    let (arrays, edges) =
        (Value::from_iter(arrays.iter().map(array)), Value::from_iter((1..nodes.len()).map(edge)));
    json!({"type": "SDFG", "attributes": {"name": name, "_arrays": arrays, "symbols": {"N": "int64"}}, "edges": [],
           "nodes": [{"type": "SDFGState", "label": "state", "nodes": nodes, "edges": edges}]})
}

#[test]
fn an_sdfg_is_planned_one_memory_at_a_time_with_distinct_ids() {
    const GPU: &str = "GPU_Global";
    let access = |name| json!({"type": "AccessNode", "attributes": {"data": name}});
    let inner = graph("stage", &[("x", GPU, false), ("tmp", GPU, true)], &["x", "tmp", "x"].map(access));
    let stage = || json!({"type": "NestedSDFG", "attributes": {"sdfg": inner}});
    let nodes =
        [access("host"), access("tmp"), stage(), access("tmp"), stage(), access("tmp"), access("host")];
    let machine = Machine::new();
    machine
        .write("p.sdfg", graph("p", &[("host", "CPU_Heap", false), ("tmp", GPU, true)], &nodes).to_string());

    let plan = || machine.vramp(&["plan", "p.sdfg", "--symbol", "N=1024"]);
    let (figures, err) = ends_with_json(0, &mut plan());
    let offsets = figures["offsets"].as_object().unwrap();
    let nested: Vec<_> =
        offsets.iter().filter(|(id, _)| id.starts_with("p/stage")).map(|(_, at)| at).collect();
    assert!(offsets.len() == 3 && nested[0] == nested[1] && *nested[0] != offsets["tmp"], "{figures}");
    assert_eq!((&figures["peak_bytes"], &figures["alignment_bytes"]), (&json!(2048), &json!(256)));
    assert_one_line(&err, "--memory host plans the 1 KiB");
    assert_eq!(ends_with_json(0, plan().args(["--memory", "host"])).0["offsets"], json!({"host": 0}));
    assert_refused(1, &mut machine.vramp(&["plan", "p.sdfg"]), "--symbol N=");
}

#[test]
fn the_plan_of_each_saved_sdfg_reads_back() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/sdfg");
    let Ok(expected) = fs::read(folder.join("expected.json")) else {
        return eprintln!("skipped: ../shared/data/sdfg is absent");
    };
    let (machine, expected) = (Machine::new(), serde_json::from_slice::<Value>(&expected).unwrap());
    for (name, expected) in expected.as_object().unwrap() {
        let mut command = machine.vramp(&["plan", "--time-limit", "0", "-o", "plan.csv"]);
        let symbols = expected["symbols"].as_object().unwrap().iter();
        command.arg(folder.join(name)).args(symbols.map(|(name, value)| format!("--symbol={name}={value}")));
        let (figures, _) = ends_with_json(0, &mut command);
        let (again, _) = ends_with_json(0, &mut machine.vramp(&["plan", "plan.csv"]));
        for field in ["offsets", "peak_bytes", "lower_bound_bytes"] {
            assert_eq!(figures[field], again[field], "{name}: {field}");
        }
    }
}

#[test]
fn wrong_input_is_refused_in_one_line() {
    let machine = machine();
    machine.write("bare.csv", "0,0,1,8\n");
    machine.write("old.csv", "buffer,start,end,size\nx,0,1,lots\n");
    machine.write("fixed.csv", "id,lower,upper,size,offset\nx,0,2,8,0\ny,1,2,8,7\n");
    for (status, arguments, words) in [
        (1, &["bare.csv"][..], "header id,lower,upper,size"),
        (1, &["old.csv"], "old.csv: line 2: size \"lots\""),
        (1, &["fixed.csv"], "\"x\" and \"y\" overlap"),
        (1, &["t.csv", "-o", "-", "--json"], "standard output"),
        (2, &["t.csv", "--capacity", "50%"], "not a number of bytes"),
        (2, &["t.csv", "--capacity", "1.024"], "not a number of bytes"),
        (2, &["t.csv", "--alignment", "0"], "above 0"),
        (2, &["t.csv", "--time-limit", "-1"], "not a number of seconds"),
        (2, &["t.csv", "--time-limit", "nan"], "not a number of seconds"),
    ] {
        assert_refused(status, machine.vramp(&["plan"]).args(arguments), words);
    }
}
