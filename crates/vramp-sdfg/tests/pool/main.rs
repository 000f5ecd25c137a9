//! Which arrays are pooled, in small programs.

mod build;
mod random;

use build::*;
use serde_json::{Value, json};
use vramp_sdfg::pool::{Reason, decide, rewrite};

const ALL: &str = "0:N-1";
const LEVELS: &str = "k = 0; (k < N); k = (k + 1)";

fn stale() -> Option<Reason> {
    Some(Reason::ReadFirst("s".into()))
}

fn in_turn(blocks: Vec<Value>) -> Option<Reason> {
    kept(&program(&["N"], chain(blocks)))
}

fn before_reading_all(block: Value) -> Option<Reason> {
    in_turn(vec![block, read(ALL)])
}

fn from_dace_1(mut program: Value) -> Option<Reason> {
    program.as_object_mut().unwrap().remove("source_files");
    kept(&program)
}

#[test]
fn reads_must_be_covered_by_earlier_writes() {
    assert_eq!(before_reading_all(write(ALL)), None);
    assert_eq!(in_turn(vec![read(ALL), write(ALL)]), stale());
    assert_eq!(before_reading_all(write("1:N-1")), stale());
    assert_eq!(in_turn(vec![write("1:N-2"), write("0"), write("N-1"), read(ALL)]), None);
    assert_eq!(in_turn(vec![write("1:N-2"), kernel(&["i=2:N-3"], &["t[i-1]", "t[i+1]"], &[])]), None);
    assert_eq!(in_turn(vec![write("1:N-2"), kernel(&["i=2:N-2"], &["t[i-1]", "t[i+1]"], &[])]), stale());
    assert_eq!(before_reading_all(write("0:M-1")), stale());
    assert_eq!(in_turn(vec![kernel(&["i=0:N-1"], &["t[i]"], &["t[i]"])]), stale());
    assert_eq!(in_turn(vec![write(ALL), kernel(&["i=0:9"], &["t[u[i]]"], &[])]), None);
    assert_eq!(in_turn(vec![write("1:N-1"), kernel(&["i=0:9"], &["t[u[i]]"], &[])]), stale());
}

#[test]
fn maps_count_only_the_elements_that_they_reach() {
    assert_eq!(before_reading_all(write("0:N-1:2")), stale());
    assert_eq!(before_reading_all(write("N-1:0:-1")), None);
    for index in ["t[2*i]", "t[i*i]", "t[Mod(i, 2)]", "t[u[i]]", "t[0]"] {
        assert_eq!(before_reading_all(kernel(&["i=0:N-1"], &[], &[index])), stale(), "{index}");
    }
    let tiles = |end| kernel(&["a=0:N-1:32", &format!("i=a:Min(N - 1, a + {end})")], &[], &["t[i]"]);
    assert_eq!((before_reading_all(tiles(31)), before_reading_all(tiles(30))), (None, stale()));
    assert_eq!(before_reading_all(kernel(&["j=1:M-1", "i=0:N-1"], &[], &["t[i]"])), stale());
    let square = |write| chain(vec![write, kernel(&["i=0:N-1", "j=0:N-1"], &["t[i; j]"], &[])]);
    assert_eq!(kept(&program(&["N", "N"], square(kernel(&["i=0:N-1"], &[], &["t[i; i]"])))), stale());
    assert_eq!(
        kept(&program(&["N", "N"], square(kernel(&["i=0:N-1", "j=0:i"], &[], &["t[i; j]"])))),
        stale()
    );
    assert_eq!(kept(&program(&["N", "N"], square(kernel(&["i=0:N-1", "j=0:N-1"], &[], &["t[j; i]"])))), None);
}

#[test]
fn a_bound_counts_by_its_value_not_by_its_estimate() {
    let mut short = write("0:N-1");
    short["nodes"][1]["attributes"]["range"]["ranges"][0]["end"] =
        json!({"main": "Min(N - 1, 7)", "approx": "N - 1"});
    assert_eq!(before_reading_all(short), stale());
    assert_eq!(before_reading_all(write("0:SymExpr(Min(N - 1, 7), N - 1)")), stale());
}

#[test]
fn only_sure_writes_count() {
    let by = |access| kernel(&["i=0:N-1"], &[], &[access]);
    assert_eq!(before_reading_all(by("t[i]+")), Some(Reason::Accumulated("s".into())));
    assert_eq!(in_turn(vec![write(ALL), by("t[i]+"), by("t[i]?"), read(ALL)]), None);
    let branch = around(node("Tasklet", json!({"code": "if a:\n    t = 1"})), &["i=0:N-1"], &[], &["t[i]"]);
    for block in [by("t[i]?"), by("t[0:N-1]"), branch] {
        assert_eq!(before_reading_all(block), Some(Reason::PartlyWritten("s".into())));
    }
    let library = around(node("LibraryNode", json!({})), &[], &[], &["t[0:N-1]"]);
    assert_eq!(before_reading_all(library), Some(Reason::Library("s".into())));
    assert_eq!(
        in_turn(vec![write(ALL), kernel(&[], &["t[0:N-1]"], &[])]),
        Some(Reason::Callback("s".into()))
    );
}

#[test]
fn within_a_state_only_edges_give_an_order() {
    let copy = |from, to| edge((from, ""), (to, ""), if from == 0 { "u[0:N-1]" } else { "t[0:N-1]" });
    let nodes = || ["u", "t", "t", "u"].map(access).to_vec();
    assert_eq!(in_turn(vec![state(nodes(), vec![copy(0, 1), copy(1, 3)])]), None);
    assert_eq!(in_turn(vec![state(nodes(), vec![copy(0, 1), copy(2, 3)])]), stale());
}

#[test]
fn branches_count_if_every_path_writes() {
    assert_eq!(before_reading_all(either("x > 0", vec![write(ALL)], vec![write(ALL)])), None);
    assert_eq!(before_reading_all(either("first == 1", vec![write(ALL)], vec![])), stale());
    let pair = |one, other| {
        in_turn(vec![either(one, vec![write(ALL)], vec![]), either(other, vec![read(ALL)], vec![])])
    };
    assert_eq!((pair("M > 0", "M >= 2 and N > 1"), pair("M > 0", "M >= 0")), (None, stale()));
    assert_eq!((pair("x >= 1", "x > 0"), pair("u[0] > 0", "u[0] > 0")), (stale(), stale()));
    let fork = |other| {
        let blocks = vec![empty(), write(ALL), other, read(ALL)];
        kept(&program(
            &["N"],
            machine(blocks, &[(0, 1, "(x > 0)"), (0, 2, "(not (x > 0))"), (1, 3, ""), (2, 3, "")]),
        ))
    };
    assert_eq!((fork(write(ALL)), fork(empty())), (None, stale()));
}

#[test]
fn loops_fill_level_by_level_and_may_not_run() {
    assert_eq!(before_reading_all(repeat(LEVELS, vec![write("k")])), None);
    assert_eq!(before_reading_all(repeat("k = N - 1; k > -1; k = k - 1", vec![write("k")])), None);
    assert_eq!(before_reading_all(repeat("k = 0; k < N; k = k + 2", vec![write("k")])), stale());
    assert_eq!(before_reading_all(repeat("k = 0; k < M; k = k + 1", vec![write(ALL)])), stale());
    assert_eq!(before_reading_all(repeat("k = 0; k < 3; k = k + 1", vec![write(ALL)])), None);
    for jump in ["BreakBlock", "ContinueBlock"] {
        let leave = either("x > 0", vec![json!({"type": jump})], vec![]);
        assert_eq!(before_reading_all(repeat(LEVELS, vec![leave, write("k")])), stale(), "{jump}");
    }
    let sweep = |from| repeat("k = 1; k < N; k = k + 1", vec![kernel(&["i=0:0"], &[from], &["t[k]"])]);
    assert_eq!(in_turn(vec![write("0"), sweep("t[k-1]"), read(ALL)]), None);
    assert_eq!(in_turn(vec![write("0"), sweep("t[k+1]")]), stale());
    assert_eq!(before_reading_all(sweep("t[k-1]")), stale());
    let level = either("k == 0", vec![write("0")], vec![read("k-1"), write("k")]);
    assert_eq!(before_reading_all(repeat(LEVELS, vec![level])), None);
}

#[test]
fn symbols_change_as_the_program_runs() {
    let moved = machine(vec![write("M"), read("M")], &[(0, 1, "M := M + 1")]);
    assert_eq!(kept(&program(&["N"], moved)), stale());
    let resized = machine(vec![write("0"), read("0")], &[(0, 1, "N := 5")]);
    assert_eq!(kept(&program(&["N"], resized)), Some(Reason::SizeVaries));
    let mut strided = program(&["N"], machine(vec![write("0"), read("0")], &[(0, 1, "M := 5")]));
    strided["attributes"]["_arrays"]["t"]["attributes"]["strides"] = json!(["M"]);
    assert_eq!(kept(&strided), Some(Reason::SizeVaries));
    let skips = machine(vec![write("k"), empty()], &[(0, 1, "k := k + 1")]);
    assert_eq!(before_reading_all(repeat(LEVELS, vec![skips])), stale());
}

#[test]
fn an_array_of_one_state_is_new_in_each_round() {
    let sweep = || repeat(LEVELS, vec![kernel(&["i=0:0"], &["t[0:k-1]"], &["t[k]"])]);
    assert_eq!(
        (in_turn(vec![sweep()]), before_reading_all(sweep())),
        (Some(Reason::CarriedOverRounds), None)
    );
}

#[test]
fn nested_graphs_count_by_what_they_do() {
    let call = |body| around(nested(graph(&["N"], chain(vec![body]))), &[], &[], &["t[0:N-1]"]);
    assert_eq!(
        (before_reading_all(call(write(ALL))), before_reading_all(call(write("1:N-1")))),
        (None, stale())
    );
    assert_eq!(before_reading_all(call(either("x > 0", vec![write(ALL)], vec![]))), stale());
    let early = machine(vec![empty(), write(ALL)], &[(0, 1, "x > 0")]);
    assert_eq!(before_reading_all(call(early)), stale());

    let rows = |inner: &[&str], body, subset| {
        let call = around(nested(graph(inner, chain(vec![body]))), &["j=0:M-1"], &[], &[subset]);
        program(&["M", "N"], chain(vec![call, kernel(&["j=0:M-1", "i=0:N-1"], &["t[j; i]"], &[])]))
    };
    assert_eq!(from_dace_1(rows(&["N"], repeat(LEVELS, vec![write("k")]), "t[j; 0:N-1]")), None);
    assert_eq!(from_dace_1(rows(&["N-1"], write("0:N-2"), "t[j; 1:N-1]")), stale());
    let whole = rows(&["M", "N"], kernel(&["i=0:N-1"], &[], &["t[j; i]"]), "t[j; 0:N-1]");
    assert_eq!((kept(&whole), from_dace_1(whole)), (None, stale()));
}

#[test]
fn nested_transients_are_new_at_each_entry() {
    let call = |maps: &[&str], body| {
        kept(&graph(&["N"], chain(vec![around(nested(program(&["N"], chain(body))), maps, &[], &[])])))
    };
    assert_eq!(call(&[], vec![write(ALL), read(ALL)]), None);
    assert_eq!(call(&[], vec![either("j == 0", vec![write(ALL)], vec![]), read(ALL)]), stale());
    assert_eq!(call(&["j=0:9"], vec![write(ALL), read(ALL)]), Some(Reason::InMap));
}

#[test]
fn views_are_followed_and_references_are_not() {
    let with = |v, blocks| {
        let mut program = program(&["N", "N"], chain(blocks));
        program["attributes"]["_arrays"]["v"] = v;
        kept(&program)
    };
    let through = |mut kernel: Value, edge| {
        kernel["nodes"].as_array_mut().unwrap().push(access("t"));
        kernel["edges"].as_array_mut().unwrap().push(edge);
        kernel
    };
    let fill = |subset| through(kernel(&["i=0:N-1"], &[], &["v[i]"]), edge((3, "views"), (4, ""), subset));
    let show = |how, subset| through(kernel(&["i=0:N-1"], &["v[i]"], &[]), edge((4, ""), (3, how), subset));
    let (row, first, second) = (|| array("ArrayView", &["N"], &["1"]), "t[0; 0:N-1]", "t[1; 0:N-1]");
    assert_eq!(with(row(), vec![fill(second), show("views", second)]), None);
    assert_eq!(with(row(), vec![fill(first), show("views", second)]), stale());
    let flat = array("ArrayView", &["N*N"], &["1"]);
    let top = kernel(&["i=0:N-1"], &[], &["t[0; i]"]);
    assert_eq!(with(flat, vec![top.clone(), show("views", "t[0:N-1; 0:N-1]")]), stale());
    let reference = array("ArrayReference", &["N"], &["1"]);
    assert_eq!(with(reference, vec![top, show("set", first)]), Some(Reason::Reference("s".into())));
}

#[test]
fn arrays_stay_where_dace_would_generate_wrong_code() {
    assert_eq!(in_turn(vec![empty()]), Some(Reason::Unused));
    assert_eq!(in_turn(vec![write(ALL), either("t[0] > 0", vec![], vec![])]), Some(Reason::Named));
    let mut zeroed = write(ALL);
    zeroed["nodes"][3]["attributes"]["setzero"] = true.into();
    assert_eq!(before_reading_all(zeroed), Some(Reason::Zeroed));
    let custom = around(node("Tasklet", json!({"code": "send(__state->__0_t);"})), &[], &[], &[]);
    assert_eq!(in_turn(vec![write(ALL), custom]), Some(Reason::Named));
    let leave = either("x > 0", vec![json!({"type": "ReturnBlock"})], vec![]);
    assert_eq!(in_turn(vec![write(ALL), leave, read(ALL)]), Some(Reason::EarlyReturn));

    let steps = [(0, 1, "k := 0"), (1, 2, "k < M"), (2, 1, "k := k + 1"), (1, 3, "not k < M")];
    let looped = |last| program(&["N"], machine(vec![write(ALL), empty(), read(ALL), last], &steps));
    assert_eq!((kept(&looped(empty())), from_dace_1(looped(empty()))), (None, Some(Reason::FreedInLoop)));
    assert_eq!(from_dace_1(looped(read(ALL))), None);
    let fork =
        machine(vec![write(ALL), read(ALL), empty()], &[(0, 1, "M > 0"), (0, 2, "M <= 0"), (1, 2, "")]);
    assert_eq!(from_dace_1(program(&["N"], fork)), Some(Reason::NotFreed));
}

#[test]
fn an_array_stays_if_dace_1_would_free_it_before_a_reader() {
    // Nodes 1 and 3 are the array, with a copy and a kernel between them. Nodes 4 and 6 open kernels.
    let program = |early: usize, is_ordered: bool| {
        let map = || {
            node(
                "MapEntry",
                json!({"params": ["i"], "range": {"ranges": [{"start": "0", "end": "0", "step": "1"}]}}),
            )
        };
        let (exit, mut nodes) = (|| node("MapExit", json!({})), ["u", "t", "u", "t"].map(access).to_vec());
        nodes.extend([map(), exit(), map(), exit(), access("v")]);
        let link = |from, to, memlet| edge((from, ""), (to, ""), memlet);
        let mut edges = vec![link(1, 2, "t[0]"), link(2, 3, "t[1]"), link(3, 4, "t[1]"), link(4, 5, "")];
        edges.extend([link(0, 1, "t[0]"), link(early, 6, "t[0]"), link(6, 7, "")]);
        edges.extend((early == 8).then(|| edge((1, ""), (8, "views"), "t[0]")));
        edges.extend((early == 8).then(|| link(8, 3, "")));
        edges.extend(is_ordered.then(|| link(7, 3, "")));
        let mut program = program(&["N"], chain(vec![write(ALL), state(nodes, edges)]));
        program["attributes"]["_arrays"]["v"] = array("ArrayView", &["1"], &["1"]);
        program
    };
    for early in [1, 8] {
        assert_eq!(from_dace_1(program(early, false)), Some(Reason::FreedBeforeRead("s".into())));
        assert_eq!((from_dace_1(program(early, true)), kept(&program(early, false))), (None, None));
    }
    assert_eq!(from_dace_1(program(3, false)), None);
}

#[test]
fn only_two_attributes_change_and_only_once() {
    let pooled = |text: &str| {
        let sdfg = vramp_sdfg::read(text.as_bytes()).unwrap();
        rewrite(&sdfg, &decide(&sdfg))
    };
    let before = format!("{:#}", program(&["N"], chain(vec![write(ALL), read(ALL)])));
    let after = pooled(&before);
    assert!(after.contains(", \"pool\": true"));
    assert_eq!(after.replace(", \"pool\": true", ""), before.replace("Persistent", "Scope"));
    assert_eq!(pooled(&after), after);
}
