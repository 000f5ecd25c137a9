//! Builds the JSON of small programs.

use serde_json::{Value, json};
use vramp_sdfg::{Sdfg, Symbols};

pub fn load(graph: &Value) -> Sdfg {
    vramp_sdfg::read(graph.to_string().as_bytes()).unwrap()
}

pub fn symbols(values: &[(&str, i64)]) -> Symbols {
    values.iter().map(|&(name, value)| (name.into(), value)).collect()
}

/// `element` with more attributes.
pub fn with(mut element: Value, attributes: Value) -> Value {
    attributes
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| element["attributes"][key] = value.clone());
    element
}

/// An argument of `size` bytes.
pub fn argument(size: &str) -> Value {
    json!({"type": "Array", "attributes": {"dtype": "int8", "shape": [size], "total_size": size}})
}

pub fn transient(size: &str) -> Value {
    with(argument(size), json!({"transient": true}))
}

pub fn of_kind(kind: &str, mut element: Value) -> Value {
    element["type"] = kind.into();
    element
}

/// A transition, whose `text` is a condition, assignments such as `i := 0`, or both apart by `;`.
pub fn transition(src: usize, dst: usize, text: &str) -> Value {
    let mut attributes = json!({});
    for part in text.split_terminator(';') {
        match part.split_once(" := ") {
            Some((name, value)) => attributes["assignments"][name.trim()] = value.into(),
            None => attributes["condition"] = json!({"string_data": part}),
        }
    }
    json!({"src": src.to_string(), "dst": dst.to_string(), "attributes": {"data": {"attributes": attributes}}})
}

pub fn machine(blocks: Vec<Value>, transitions: &[(usize, usize, &str)]) -> Value {
    let edges: Vec<_> = transitions.iter().map(|&(src, dst, text)| transition(src, dst, text)).collect();
    json!({"type": "ControlFlowRegion", "nodes": blocks, "edges": edges, "start_block": 0})
}

pub fn sequence(blocks: Vec<Value>) -> Value {
    let transitions: Vec<_> = (1..blocks.len()).map(|block| (block - 1, block, "")).collect();
    machine(blocks, &transitions)
}

pub fn graph(arrays: Value, body: Value) -> Value {
    with(of_kind("SDFG", body), json!({"name": "program", "_arrays": arrays}))
}

pub fn for_loop([init, condition, update]: [&str; 3], blocks: Vec<Value>) -> Value {
    let [init, condition, update] = [init, condition, update].map(|code| json!({"string_data": code}));
    let attributes = json!({"init_statement": init, "loop_condition": condition, "update_statement": update});
    with(of_kind("LoopRegion", sequence(blocks)), attributes)
}

pub fn repeat(blocks: Vec<Value>) -> Value {
    for_loop(["t = 0", "(t < steps)", "t = (t + 1)"], blocks)
}

pub fn when(condition: &str, blocks: Vec<Value>) -> Value {
    json!({"type": "ConditionalBlock", "branches": [[{"string_data": condition}, sequence(blocks)]]})
}

/// An inclusive range `a:b`, or one index.
fn subset(text: &str) -> Value {
    let range = |text: &str| {
        let parts: Vec<_> = text.split(':').collect();
        json!({"start": parts[0], "end": parts.get(1).unwrap_or(&parts[0]), "step": parts.get(2).unwrap_or(&"1")})
    };
    json!({"type": "Range", "ranges": Vec::from_iter(text.split(';').map(range))})
}

#[derive(Default)]
pub struct State {
    nodes: Vec<Value>,
    edges: Vec<Value>,
}

impl State {
    pub fn node(&mut self, kind: &str, attributes: Value) -> usize {
        self.nodes.push(json!({"type": kind, "attributes": attributes}));
        self.nodes.len() - 1
    }

    /// An access node for the array of a memlet.
    pub fn access(&mut self, memlet: &str) -> usize {
        self.node("AccessNode", json!({"data": memlet.split('[').next()}))
    }

    /// A `memlet` is `a` for elements 0 to 9, or `a[2:5]`. After that, `?` makes it dynamic and `+` a sum.
    pub fn edge(&mut self, (src, from): (usize, &str), (dst, to): (usize, &str), memlet: &str) {
        let (data, rest) = memlet.split_once('[').unwrap_or((memlet, "0:9]"));
        let (ranges, flag) = rest.rsplit_once(']').unwrap();
        let wcr = (flag == "+").then_some("lambda a, b: a + b");
        let memlet = json!({"data": data, "subset": subset(ranges), "dynamic": flag == "?", "wcr": wcr});
        self.edges.push(json!({
            "src": src.to_string(), "dst": dst.to_string(), "src_connector": from, "dst_connector": to,
            "attributes": {"data": {"attributes": memlet}},
        }));
    }

    /// A node between new access nodes, whose connectors are named after their arrays.
    pub fn around(&mut self, node: usize, reads: &[&str], writes: &[&str]) {
        for (memlet, is_read) in reads.iter().map(|m| (m, true)).chain(writes.iter().map(|m| (m, false))) {
            let (access, node) = ((self.access(memlet), ""), (node, memlet.split('[').next().unwrap()));
            if is_read { self.edge(access, node, memlet) } else { self.edge(node, access, memlet) }
        }
    }

    pub fn done(self) -> Value {
        json!({"type": "SDFGState", "nodes": self.nodes, "edges": self.edges})
    }
}

/// A state of one tasklet.
pub fn work(reads: &[&str], writes: &[&str]) -> Value {
    let mut state = State::default();
    let tasklet = state.node("Tasklet", json!({}));
    state.around(tasklet, reads, writes);
    state.done()
}

/// A state of one nested graph.
pub fn call(graph: Value, mapping: Value, reads: &[&str], writes: &[&str]) -> Value {
    let mut state = State::default();
    let nested = state.node("NestedSDFG", json!({"sdfg": graph, "symbol_mapping": mapping}));
    state.around(nested, reads, writes);
    state.done()
}

/// A state of one map over `i`, from the memlet `read` to `write`. In it, a tasklet or `nested` writes `inner`.
pub fn map(schedule: &str, range: &str, [read, inner, write]: [&str; 3], nested: Option<Value>) -> Value {
    let mut state = State::default();
    let entry =
        state.node("MapEntry", json!({"params": ["i"], "range": subset(range), "schedule": schedule}));
    let body = state.node(if nested.is_some() { "NestedSDFG" } else { "Tasklet" }, json!({"sdfg": nested}));
    let (exit, source, target) = (state.node("MapExit", json!({})), state.access(read), state.access(write));
    state.edge((source, ""), (entry, "IN_1"), read);
    state.edge((entry, "OUT_1"), (body, "in"), read);
    state.edge((body, "out"), (exit, "IN_1"), inner);
    state.edge((exit, "OUT_1"), (target, ""), write);
    state.done()
}
