//! When arrays are live and allocated. Each state of one node is one step.

use std::ops::Range;

use serde_json::{Value, json};
use vramp_sdfg::*;

use crate::build::*;

fn buffer(program: &Value, name: &str) -> Buffer {
    let buffers = liveness(&load(program), &Symbols::new()).unwrap().buffers;
    buffers.into_iter().find(|buffer| buffer.array.name == name).unwrap()
}

fn program(body: Value) -> Value {
    let (view, reference) =
        (of_kind("ArrayView", transient("10")), of_kind("ArrayReference", transient("10")));
    graph(
        json!({"a": transient("10"), "b": transient("10"), "x": argument("10"), "v": view, "r": reference}),
        body,
    )
}

fn live(blocks: Vec<Value>) -> Range<usize> {
    buffer(&program(sequence(blocks)), "a").live
}

fn idle() -> Value {
    work(&["x"], &["x"])
}

fn write(memlet: &str) -> Value {
    work(&[], &[memlet])
}

fn read(memlet: &str) -> Value {
    work(&[memlet], &[])
}

#[test]
fn a_chain_needs_two_of_its_temporaries() {
    let arrays =
        json!({"a": transient("10"), "b": transient("20"), "c": transient("40"), "unused": transient("99")});
    let body = sequence(vec![write("a"), work(&["a"], &["b"]), work(&["b"], &["c"]), read("c")]);
    let liveness = liveness(&load(&graph(arrays, body)), &Symbols::new()).unwrap();
    assert_eq!(liveness.timeline(Measure::Live, None), [10, 30, 60, 40]);
    assert_eq!(liveness.peak(Measure::Live, None), Peak { bytes: 60, step: 2, buffers: vec![2, 1] });
    assert_eq!(liveness.peak(Measure::Allocated, Some(Memory::Host)).bytes, 70);
    assert_eq!(liveness.peak(Measure::Allocated, Some(Memory::Gpu)).bytes, 0);
}

#[test]
fn a_loop_carries_what_is_not_surely_overwritten() {
    let fill = |range, inner| map("Default", range, ["x", inner, "a"], None);
    let cases = [
        (write("a"), "a", false),
        (write("a[1:8]"), "a[2:8]", false),
        (fill("0:8", "a[i + 1]"), "a[1:9]", false),
        (write("a[1:8]"), "a", true),
        (write("a[0:9]?"), "a", true),
        (write("a[0:9]+"), "a", true),
        (write("a[t]"), "a[t - 1]", true),
        (fill("0:4", "a[2*i + 1]"), "a[1:9]", true),
        (when("c", vec![write("a")]), "a", true),
        (repeat(vec![write("a")]), "a", true),
    ];
    for (case, (first, then, is_carried)) in cases.into_iter().enumerate() {
        let (body, expected) =
            (vec![idle(), first, read(then), idle()], if is_carried { 1..5 } else { 2..4 });
        assert_eq!(live(vec![idle(), repeat(body.clone()), idle()]), expected, "case {case}");
        // The same as a cycle of states, which the file lists out of order.
        let blocks = [vec![idle(), idle()], body].concat();
        let cycle = [(0, 2, ""), (2, 1, "done"), (2, 3, "not done"), (3, 4, ""), (4, 5, ""), (5, 2, "")];
        assert_eq!(buffer(&program(machine(blocks, &cycle)), "a").live, expected, "case {case}");
    }
    assert_eq!(live(vec![repeat(vec![idle(), write("a[0:4]"), write("a[5:9]"), read("a"), idle()])]), 1..4);
    assert_eq!(live(vec![repeat(vec![idle(), repeat(vec![read("a"), write("a")]), idle()]), idle()]), 0..4);
    assert_eq!(live(vec![idle(), write("a"), repeat(vec![read("a"), idle()]), idle()]), 1..4);
    assert_eq!(live(vec![idle(), repeat(vec![idle(), write("a")]), read("a")]), 1..4);
}

#[test]
fn the_largest_value_of_a_symbol_does_not_make_a_write_sure() {
    let body = machine(
        vec![idle(), write("a[0:n]"), read("a"), idle()],
        &[(0, 1, "n := x[0]"), (1, 2, ""), (2, 3, "")],
    );
    let sdfg = load(&program(sequence(vec![repeat(vec![body])])));
    assert_eq!(liveness(&sdfg, &symbols(&[("n", 9)])).unwrap().buffers[0].live, 0..5);
}

#[test]
fn jumps_make_a_write_unsure() {
    let leave = |kind: &str| when("c", vec![json!({"type": kind})]);
    let inner = || graph(json!({"a": argument("10")}), sequence(vec![leave("ReturnBlock"), write("a")]));
    assert_eq!(
        live(vec![repeat(vec![idle(), call(inner(), json!({}), &[], &["a"]), read("a"), idle()])]),
        0..4
    );
    for kind in ["BreakBlock", "ContinueBlock"] {
        assert_eq!(live(vec![repeat(vec![idle(), leave(kind), write("a"), read("a"), idle()])]), 1..3);
    }
    let bypass = machine(vec![idle(), write("a"), read("a")], &[(0, 1, "c"), (0, 2, "not c"), (1, 2, "")]);
    assert_eq!(live(vec![repeat(vec![bypass, idle()])]), 0..4);
}

#[test]
fn conditions_and_assignments_read_arrays() {
    assert_eq!(live(vec![write("a"), idle(), when("a[0] > 0", vec![idle()])]), 0..3);
    assert_eq!(live(vec![write("a"), for_loop(["", "a[0] > 0", ""], vec![idle()]), idle()]), 0..3);
    let body = machine(vec![write("a"), idle(), idle()], &[(0, 1, ""), (1, 2, "n := a[3]")]);
    assert_eq!(buffer(&program(body), "a").live, 0..3);
}

#[test]
fn indices_read_arrays() {
    let inner = graph(json!({"x": argument("10")}), sequence(vec![read("x")]));
    let nested = call(inner, json!({}), &["x[a[0]]"], &[]);
    for user in [read("x[a[0]]"), write("x[0:a]"), map("Default", "0:9", ["x", "x[a[i]]", "x"], None), nested]
    {
        assert_eq!(live(vec![write("a"), idle(), user, idle()]), 0..3);
    }
}

#[test]
fn a_library_node_may_add_to_its_output() {
    let cases = [
        ("Gemm", json!({"beta": 0.0}), false),
        ("Gemm", json!({"beta": "0"}), false),
        ("Gemm", json!({"beta": 1}), true),
        ("MatMul", json!({"beta": "b"}), true),
        ("Reduce", json!({"identity": "0"}), false),
        ("Reduce", json!({"identity": null}), true),
    ];
    for (class, attributes, is_carried) in cases {
        let mut state = State::default();
        let node = state.node(class, attributes.clone());
        state.around(node, &["x"], &["a"]);
        let found = live(vec![repeat(vec![idle(), state.done(), read("a"), idle()])]);
        assert_eq!(found, if is_carried { 0..4 } else { 1..3 }, "{class} {attributes}");
    }
}

#[test]
fn views_and_references_keep_their_arrays_alive() {
    let alias = |array: &str, name: &str, connector: &str| {
        let mut state = State::default();
        let ends = (state.access(array), state.access(name));
        state.edge((ends.0, ""), (ends.1, connector), array);
        state.done()
    };
    assert_eq!(live(vec![write("a"), alias("a", "r", "set"), idle(), read("r"), idle()]), 0..4);
    assert_eq!(
        live(vec![write("a"), alias("a", "v", "views"), alias("v", "r", "set"), read("r"), idle()]),
        0..4
    );
    // A write through a reference may be to another array.
    let both =
        vec![alias("a", "r", "set"), alias("b", "r", "set"), repeat(vec![idle(), write("r"), read("a")])];
    assert_eq!(live(both), 2..5);
}

#[test]
fn a_nested_graph_has_its_own_transients_afresh() {
    let body = sequence(vec![idle(), work(&["a", "t"], &["t"]), read("t"), idle()]);
    let inner = graph(json!({"a": argument("10"), "t": transient("10"), "x": argument("10")}), body);
    let program =
        program(sequence(vec![repeat(vec![write("a"), call(inner, json!({}), &["a", "x"], &[]), idle()])]));
    assert_eq!(buffer(&program, "a").live, 0..3);
    assert_eq!((buffer(&program, "t").live, buffer(&program, "t").allocated), (2..4, 1..5));
}

#[test]
fn arrays_of_unordered_operations_overlap() {
    for is_ordered in [false, true] {
        let mut state = State::default();
        let tasklets = [(); 2].map(|()| state.node("Tasklet", json!({})));
        state.around(tasklets[0], &["a"], &[]);
        state.around(tasklets[1], &[], &["b"]);
        if is_ordered {
            state.edge((tasklets[0], "out"), (tasklets[1], "in"), "x");
        }
        let program = program(sequence(vec![state.done()]));
        let (a, b) = (buffer(&program, "a").live, buffer(&program, "b").live);
        assert_eq!(a.end <= b.start || b.end <= a.start, is_ordered);
    }
}

#[test]
fn a_graph_in_a_kernel_has_only_its_global_arrays_counted() {
    let on_gpu = with(transient("10"), json!({"storage": "GPU_Global"}));
    let inner =
        graph(json!({"g": on_gpu, "t": transient("10")}), sequence(vec![write("g"), work(&["g"], &["t"])]));
    let program =
        program(sequence(vec![idle(), map("GPU_Device", "0:9", ["x", "x[i]", "x"], Some(inner)), idle()]));
    let buffers = liveness(&load(&program), &Symbols::new()).unwrap().buffers;
    let found = Vec::from_iter(buffers.iter().map(|b| (&*b.array.name, b.memory, b.live.clone())));
    assert_eq!(found, [("x", Memory::Host, 0..3), ("g", Memory::Gpu, 1..2)]);
}

#[test]
fn allocation_follows_lifetime_pool_and_version() {
    let allocated = |attributes: Value, uses: Vec<Value>, is_recent: bool| {
        let array = with(with(transient("10"), json!({"storage": "GPU_Global"})), attributes);
        let mut program = graph(
            json!({"a": array, "x": argument("10")}),
            sequence([vec![idle()], uses, vec![idle()]].concat()),
        );
        if is_recent {
            program["source_files"] = json!([]);
        }
        buffer(&program, "a").allocated
    };
    let twice = || vec![write("a"), read("a")];
    assert_eq!(allocated(json!({}), vec![write("a")], false), 1..2);
    assert_eq!(allocated(json!({"lifetime": "SDFG"}), vec![write("a")], false), 0..3);
    assert_eq!(allocated(json!({"lifetime": "Persistent"}), vec![write("a")], false), 0..3);
    assert_eq!(allocated(json!({}), twice(), false), 0..4);
    assert_eq!(allocated(json!({"pool": true}), twice(), false), 0..3);
    assert_eq!(allocated(json!({"pool": true}), twice(), true), 0..4);
    assert_eq!(allocated(json!({"pool": true}), vec![repeat(twice())], false), 0..4);
}

/// Runs random state machines on random paths. Between a write and a read of it, the array must be live.
#[test]
fn no_path_reads_a_value_that_was_not_live() {
    let mut tight = 0;
    for seed in 0..1000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.usize(3..9);
        let plan =
            Vec::from_iter((0..count).map(|_| (rng.u8(..4), [(0, 4), (5, 9), (0, 9)][rng.usize(..3)])));
        let mut edges = Vec::from_iter((1..count).map(|block| (block - 1, block, "c")));
        edges.extend((0..rng.usize(1..4)).map(|_| (rng.usize(..count), rng.usize(1..count), "c")));
        let blocks = plan.iter().enumerate().map(|(block, &(kind, (low, high)))| {
            let memlet = format!("a[{low}:{high}]");
            let mut state = [read(&memlet), write(&memlet), idle(), idle()][usize::from(kind)].clone();
            state["label"] = block.to_string().into();
            state
        });
        let liveness = liveness(&load(&program(machine(blocks.collect(), &edges))), &Symbols::new()).unwrap();
        let Some(live) = liveness.buffers.iter().find(|b| b.array.name == "a").map(|b| &b.live) else {
            continue;
        };
        tight += usize::from(live.len() < count);
        for _ in 0..20 {
            let (mut block, mut is_lost) = (0, [None; 10]);
            for _ in 0..30 {
                let (kind, (low, high)) = plan[block];
                let step = liveness.steps.iter().position(|name| *name == block.to_string()).unwrap();
                is_lost.iter_mut().flatten().for_each(|is_lost| *is_lost |= !live.contains(&step));
                match kind {
                    0 => assert!(!is_lost[low..=high].contains(&Some(true)), "seed {seed}"),
                    1 => is_lost[low..=high].fill(Some(!live.contains(&step))),
                    _ => {}
                }
                let Some(edge) = rng.choice(Vec::from_iter(edges.iter().filter(|edge| edge.0 == block)))
                else {
                    break;
                };
                block = edge.1;
            }
        }
    }
    assert!(tight > 250, "{tight}");
}
