//! `vramp plan`, on small inputs made here and on SDFGs that DaCe saved.

use std::fs;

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
