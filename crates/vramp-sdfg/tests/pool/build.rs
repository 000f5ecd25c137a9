//! Writes small programs in DaCe's JSON. `t` is the array in question, and `u` is an argument.

use serde_json::{Value, json};
use vramp_sdfg::pool::{Reason, decide};

/// From `0:N-1; i`, with inclusive ends and an optional step.
fn ranges(text: &str) -> Value {
    let range = |text: &str| {
        let parts: Vec<_> = text.split(':').map(str::trim).collect();
        json!({"start": parts[0], "end": parts.get(1).unwrap_or(&parts[0]), "step": parts.get(2).unwrap_or(&"1")})
    };
    json!({"ranges": text.split(';').map(range).collect::<Vec<_>>()})
}

pub fn node(kind: &str, attributes: Value) -> Value {
    json!({"type": kind, "attributes": attributes})
}

/// From `t[i; j]`. A `?` after it makes it dynamic, and a `+` accumulates.
fn memlet(access: &str) -> Value {
    let (data, rest) = access.split_once('[').unwrap();
    let (subset, flags) = rest.rsplit_once(']').unwrap();
    let wcr = (flags == "+").then_some("lambda a, b: a + b");
    json!({"data": data, "subset": ranges(subset), "dynamic": flags == "?", "wcr": wcr})
}

pub fn access(data: &str) -> Value {
    node("AccessNode", json!({"data": data}))
}

pub fn edge(src: (usize, &str), dst: (usize, &str), access: &str) -> Value {
    let moved = if access.is_empty() { json!({}) } else { memlet(access) };
    json!({"src": src.0, "src_connector": src.1, "dst": dst.0, "dst_connector": dst.1,
           "attributes": {"data": {"attributes": moved}}})
}

pub fn state(nodes: Vec<Value>, edges: Vec<Value>) -> Value {
    json!({"type": "SDFGState", "label": "s", "nodes": nodes, "edges": edges})
}

/// A state with `inner` in `maps` such as `i=0:N-1`, outermost first. Connectors are named as the data.
pub fn around(inner: Value, maps: &[&str], reads: &[&str], writes: &[&str]) -> Value {
    let (mut nodes, mut edges) = (vec![inner], Vec::new());
    for map in maps.iter().rev() {
        let (name, range) = map.split_once('=').unwrap();
        nodes.push(node("MapEntry", json!({"params": [name], "range": ranges(range)})));
        nodes.push(node("MapExit", json!({})));
        let (entry, exit) = (nodes.len() - 2, nodes.len() - 1);
        edges.push(edge((entry, ""), (entry.saturating_sub(2), ""), ""));
        edges.push(edge((exit - 2, ""), (exit, ""), ""));
    }
    for (index, text) in reads.iter().chain(writes).enumerate() {
        let (data, is_read) = (text.split('[').next().unwrap(), index < reads.len());
        let (into, out) = (format!("IN_{index}"), format!("OUT_{index}"));
        let mut path = vec![(0, data, data)];
        path.extend((0..maps.len()).map(|map| (2 * map + 2 - usize::from(is_read), &*into, &*out)));
        path.push((nodes.len(), "", ""));
        nodes.push(access(data));
        if is_read {
            path.reverse();
        }
        edges.extend(path.windows(2).map(|pair| edge((pair[0].0, pair[0].2), (pair[1].0, pair[1].1), text)));
    }
    state(nodes, edges)
}

pub fn kernel(maps: &[&str], reads: &[&str], writes: &[&str]) -> Value {
    around(node("Tasklet", json!({"code": "t = 1\nu = 1\nv = 1"})), maps, reads, writes)
}

/// A kernel that writes one element, or many.
pub fn write(subset: &str) -> Value {
    kernel(&[&format!("i={subset}")], &[], &["t[i]"])
}

pub fn read(subset: &str) -> Value {
    kernel(&[&format!("i={subset}")], &["t[i]"], &[])
}

pub fn empty() -> Value {
    state(vec![], vec![])
}

/// Each transition has its two blocks, and a condition or an assignment such as `k := 0`.
pub fn machine(blocks: Vec<Value>, transitions: &[(usize, usize, &str)]) -> Value {
    let transition = |&(src, dst, text): &(usize, usize, &str)| {
        let assignment = text.split_once(" := ").map(|(name, value)| json!({"assignments": {name: value}}));
        let attributes = assignment.unwrap_or(json!({"condition": text}));
        json!({"src": src, "dst": dst, "attributes": {"data": {"attributes": attributes}}})
    };
    let edges: Vec<_> = transitions.iter().map(transition).collect();
    json!({"type": "ControlFlowRegion", "nodes": blocks, "edges": edges, "start_block": 0})
}

pub fn chain(blocks: Vec<Value>) -> Value {
    let transitions: Vec<_> = (1..blocks.len()).map(|block| (block - 1, block, "")).collect();
    machine(blocks, &transitions)
}

/// From `k = 0; k < N; k = k + 1`.
pub fn repeat(header: &str, body: Vec<Value>) -> Value {
    let (parts, mut block): (Vec<_>, _) = (header.split("; ").collect(), chain(body));
    block["type"] = "LoopRegion".into();
    block["attributes"] =
        json!({"init_statement": parts[0], "loop_condition": parts[1], "update_statement": parts[2]});
    block
}

pub fn either(condition: &str, yes: Vec<Value>, no: Vec<Value>) -> Value {
    json!({"type": "ConditionalBlock", "branches": [[condition, chain(yes)], [null, chain(no)]]})
}

pub fn array(kind: &str, shape: &[&str], strides: &[&str]) -> Value {
    node(kind, json!({"shape": shape, "strides": strides, "storage": "GPU_Global"}))
}

/// A graph whose `t` has this shape, and is an argument.
pub fn graph(shape: &[&str], mut body: Value) -> Value {
    let strides = if shape.len() == 1 { vec!["1"] } else { vec![shape[1], "1"] };
    let arrays = json!({"t": array("Array", shape, &strides), "u": array("Array", &["N"], &["1"])});
    body["type"] = "SDFG".into();
    body["attributes"] = json!({"name": "g", "_arrays": arrays, "symbols": {"N": "int32", "x": "float64"}});
    body
}

/// The same, with `t` a persistent transient.
pub fn program(shape: &[&str], body: Value) -> Value {
    let mut program = graph(shape, body);
    let t = &mut program["attributes"]["_arrays"]["t"]["attributes"];
    (t["transient"], t["lifetime"]) = (true.into(), "Persistent".into());
    (program["dace_version"], program["source_files"]) = ("2.0.0".into(), json!([]));
    program
}

pub fn nested(graph: Value) -> Value {
    node("NestedSDFG", json!({"sdfg": graph, "symbol_mapping": {"N": "N", "M": "M", "j": "j"}}))
}

/// Why the program's one persistent array stays, if it does.
pub fn kept(program: &Value) -> Option<Reason> {
    let decisions = decide(&vramp_sdfg::read(program.to_string().as_bytes()).unwrap());
    assert_eq!(decisions.len(), 1);
    decisions[0].kept.clone()
}
