//! Lays out a state. Each outermost map, tasklet and copy is a step, and a nested graph is many.

use super::aliases::{Passages, array_at, is_aliasing};
use super::overlap::{Laid, is_in_parts, reaches};
use super::{ArrayId, Binding, KernelSite, Operation, Outline, Place, Reach, Site};
use crate::Result;
use crate::model::{Edge, Map, NodeKind, Range, State};
use crate::symbolic::words;

/// A state that is being laid out.
struct Flow<'a> {
    state: &'a State,
    index: usize,
    passages: Passages<'a>,
    /// The outermost map around each node, or else the node itself.
    tops: Vec<usize>,
    /// Where each node stands. For a map's entry, that is inside the map.
    places: Vec<Place<'a>>,
}

impl<'a> Outline<'a> {
    pub(super) fn state(&mut self, state: &'a State, place: Place<'a>) -> Result<()> {
        let (start, count) = (self.steps.len(), state.nodes.len());
        let (index, passages) = (self.states.len(), Passages::new(state));
        let mut flow =
            Flow { state, index, passages, tops: (0..count).collect(), places: vec![place; count] };
        self.states.push(0..0);
        let mut members = vec![Vec::new(); count];
        for &node in &state.order {
            flow.tops[node] = state.nodes[node].scope.map_or(node, |entry| flow.tops[entry]);
            members[flow.tops[node]].push(node);
        }
        let is_threaded = self.sdfg.graphs[place.graph].openmp_sections && is_in_parts(state);
        let (mut laid, mut operations) = (Vec::new(), Vec::new());
        for &top in state.order.iter().filter(|&&node| state.nodes[node].scope.is_none()) {
            let (node, first) = (&state.nodes[top], self.steps.len());
            let is_copy =
                |edge: &Edge| is_access(state, edge.src) && edge.memlet.is_some() && !is_aliasing(edge);
            let is_operation =
                !is_access(state, top) || node.inputs.iter().any(|&e| is_copy(&state.edges[e]));
            if is_operation && place.in_map.is_none() {
                flow.places[top].operation = Some(self.operations.len());
                self.operations.push(Operation {
                    graph: place.graph,
                    reach: Reach::default(),
                    is_threaded,
                    parent: place.operation,
                });
            }
            let is_nested = matches!(node.kind, NodeKind::Nested { .. });
            let step = (is_operation && !is_nested).then(|| self.step(place, &node.label));
            for &member in &members[top] {
                self.node(&mut flow, member, step.or(place.in_map.map(|(step, _)| step)))?;
            }
            if is_operation && place.in_map.is_none() {
                operations.extend(flow.places[top].operation);
                laid.push(Laid { node: top, steps: first..self.steps.len(), is_nested });
            }
        }
        for (operation, reach) in operations.into_iter().zip(reaches(state, &flow.tops, &laid)) {
            self.operations[operation].reach = reach;
        }
        if count > 0 && self.steps.len() == start {
            self.step(place, "no work");
        }
        self.states[index] = self.steps_since(start, place);
        Ok(())
    }

    /// `step` is `None` for a nested graph outside maps, and for an access node that is no copy's target.
    fn node(&mut self, flow: &mut Flow<'a>, index: usize, step: Option<usize>) -> Result<()> {
        let node = &flow.state.nodes[index];
        let place = flow.places[node.scope.unwrap_or(index)];
        flow.places[index] = place;
        self.code(place, step, &indices(flow.state, index))?;
        if let Some(step) = step {
            self.edges(flow, index, step)?;
        }
        match &node.kind {
            NodeKind::Access { array: Some(array), set_zero, .. } => {
                self.site(flow, index, *array, *set_zero)
            }
            NodeKind::Entry(map) => self.map(flow, index, map, step.expect("a map is an operation"))?,
            NodeKind::Tasklet { code } => self.code(place, step, &[code])?,
            NodeKind::Nested { graph, symbol_mapping } => {
                self.code(place, step, &Vec::from_iter(symbol_mapping.values().map(String::as_str)))?;
                let arguments = if step.is_none() { self.arguments(flow, index)? } else { Vec::new() };
                self.graph(Place { graph: *graph, ..place }, Some(symbol_mapping), arguments)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn site(&mut self, flow: &Flow<'a>, index: usize, array: usize, set_zero: bool) {
        let (place, outputs) = (flow.places[index], &flow.state.nodes[index].outputs);
        let is_kernel = |&edge: &usize| match &flow.state.nodes[flow.state.edges[edge].dst].kind {
            NodeKind::Entry(map) => map.schedule.starts_with("GPU_"),
            _ => false,
        };
        let feeds_kernels = place.in_map.is_none() && !outputs.is_empty() && outputs.iter().all(is_kernel);
        let usage = &mut self.graphs[place.graph].arrays[array];
        usage.is_zeroed |= set_zero;
        let Place { scope, in_map, on_gpu, .. } = place;
        usage.sites.push(Site { state: flow.index, scope, in_map, on_gpu, feeds_kernels });
    }

    #[inline(never)]
    fn map(&mut self, flow: &mut Flow<'a>, entry: usize, map: &'a Map, step: usize) -> Result<()> {
        let (state, place) = (flow.state, flow.places[entry]);
        let texts = map.ranges.iter().flat_map(|range| [&*range.start, &range.end, &range.step]);
        self.code(place, Some(step), &Vec::from_iter(texts))?;
        // DaCe gives a map without a schedule that of its data.
        let graph = &self.sdfg.graphs[place.graph];
        let edges = state.nodes[entry]
            .inputs
            .iter()
            .chain(map.exit.iter().flat_map(|&exit| &state.nodes[exit].outputs));
        let mut arrays = edges.filter_map(|&edge| graph.find(&state.edges[edge].memlet.as_ref()?.data));
        let is_gpu = map.schedule.starts_with("GPU_")
            || map.schedule == "Default" && arrays.any(|array| graph.arrays[array].storage == "GPU_Global");
        if place.in_map.is_none() {
            self.kernels.push(KernelSite { state, entry, scope: place.scope, on_gpu: false });
        }
        self.kernels.last_mut().expect("this is in an outermost map").on_gpu |= is_gpu;
        let (scope, in_map) =
            (self.scope(place, Binding::Map(map)), place.in_map.or(Some((step, flow.index))));
        flow.places[entry] = Place { scope, in_map, on_gpu: place.on_gpu || is_gpu, ..place };
        Ok(())
    }

    /// Notes what a node reads from access nodes and writes to them. A copy belongs to its target.
    #[inline(never)]
    fn edges(&mut self, flow: &Flow<'a>, index: usize, step: usize) -> Result<()> {
        let (state, place) = (flow.state, flow.places[index]);
        let node = &state.nodes[index];
        let outputs = node.outputs.iter().filter(|_| !is_access(state, index));
        for edge in node.inputs.iter().chain(outputs).map(|&edge| &state.edges[edge]) {
            let is_between_arrays = is_access(state, edge.src) && is_access(state, edge.dst);
            if edge.memlet.is_none() || is_between_arrays && is_aliasing(edge) {
                continue;
            }
            if let Some(array) = array_at(state, edge.src) {
                let subset = subset_of(state, edge, edge.src).map(|subset| (subset, place.scope));
                self.access(place, array, step, true, subset)?;
            }
            if let Some(array) = array_at(state, edge.dst).filter(|_| edge.src == index || is_between_arrays)
            {
                self.write(flow, edge, array, place, step)?;
            }
        }
        Ok(())
    }

    /// The memlets out of a map may overstate what it writes, so this goes by those inside it.
    fn write(
        &mut self,
        flow: &Flow<'a>,
        edge: &'a Edge,
        array: usize,
        place: Place,
        step: usize,
    ) -> Result<()> {
        let state = flow.state;
        for inner in flow.passages.follow(edge, true) {
            let source = &state.nodes[inner.src].kind;
            let accumulates = matches!(source, NodeKind::Library { accumulates: true });
            if accumulates || [inner, edge].iter().any(|edge| edge.memlet.as_ref().is_some_and(|m| m.wcr)) {
                self.access(
                    place,
                    array,
                    step,
                    true,
                    subset_of(state, edge, edge.dst).map(|s| (s, place.scope)),
                )?;
            }
            let is_sure = inner.memlet.as_ref().is_some_and(|memlet| !memlet.dynamic)
                && !matches!(source, NodeKind::Nested { .. } | NodeKind::Entry(_) | NodeKind::Exit)
                && flow.places[edge.dst].in_map.is_none()
                && state.nodes[edge.dst].scope.is_none();
            let subset = subset_of(state, inner, edge.dst).filter(|_| is_sure);
            self.access(
                place,
                array,
                step,
                false,
                subset.map(|subset| (subset, flow.places[inner.src].scope)),
            )?;
        }
        Ok(())
    }

    /// What the arguments of a graph that is nested outside maps stand for.
    #[inline(never)]
    fn arguments(&mut self, flow: &Flow<'a>, index: usize) -> Result<Vec<(usize, (ArrayId, bool))>> {
        let (state, place) = (flow.state, flow.places[index]);
        let node = &state.nodes[index];
        let NodeKind::Nested { graph, symbol_mapping } = &node.kind else {
            unreachable!("only these have arguments")
        };
        let (outer, inner) = (&self.sdfg.graphs[place.graph], &self.sdfg.graphs[*graph]);
        let mut arguments = Vec::new();
        for edge in node.inputs.iter().chain(&node.outputs).map(|&edge| &state.edges[edge]) {
            let (end, connector) = if edge.dst == index {
                (edge.src, &edge.dst_connector)
            } else {
                (edge.dst, &edge.src_connector)
            };
            let (Some(array), Some(memlet)) = (array_at(state, end), &edge.memlet) else { continue };
            let argument = connector.as_deref().and_then(|name| inner.find(name));
            if memlet.wcr || argument.is_none() {
                let step = self.step(place, &node.label);
                self.access(place, array, step, true, None)?;
            }
            let Some(argument) = argument else { continue };
            let (ours, theirs) = (&outer.arrays[array], &inner.arrays[argument]);
            let is_same =
                |word: &str| symbol_mapping.get(word).is_none_or(|to| to.trim_start_matches('$') == word);
            let is_alike = (&ours.strides, &ours.offset) == (&theirs.strides, &theirs.offset)
                && ours.strides.iter().flat_map(|stride| words(stride)).all(is_same)
                && subset_of(state, edge, end)
                    .is_some_and(|all| all.iter().all(|r| r.start == "0" && r.step == "1"));
            self.spend(self.graphs[place.graph].targets[array].len())?;
            let targets = self.graphs[place.graph].targets[array].iter();
            arguments.extend(targets.map(|&(owner, was_alike)| (argument, (owner, was_alike && is_alike))));
        }
        Ok(arguments)
    }
}

fn is_access(state: &State, node: usize) -> bool {
    matches!(state.nodes[node].kind, NodeKind::Access { .. })
}

/// The expressions in the subsets of a node's memlets, which may read arrays. A copy belongs to its target.
fn indices(state: &State, index: usize) -> Vec<&str> {
    let (node, is_data) = (&state.nodes[index], is_access(state, index));
    let inputs = node.inputs.iter().filter(|&&edge| !is_data || is_access(state, state.edges[edge].src));
    let edges = inputs.chain(node.outputs.iter().filter(|_| !is_data));
    let memlets = edges.filter_map(|&edge| state.edges[edge].memlet.as_ref());
    let ranges = memlets.flat_map(|memlet| [&memlet.subset, &memlet.other_subset]).flatten().flatten();
    ranges.flat_map(|range| [&*range.start, &range.end, &range.step]).collect()
}

/// The part of an access node's array that an edge moves, if the edge says.
fn subset_of<'a>(state: &'a State, edge: &'a Edge, node: usize) -> Option<&'a [Range]> {
    let name = |node: usize| match &state.nodes[node].kind {
        NodeKind::Access { data, .. } => Some(data),
        _ => None,
    };
    let (memlet, data) = (edge.memlet.as_ref()?, name(node)?);
    match (memlet.data == *data, name(edge.src) == Some(data) && name(edge.dst) == Some(data)) {
        _ if data.contains('.') => None,
        (_, true) => None,
        (true, _) => memlet.subset.as_deref(),
        (false, _) => memlet.other_subset.as_deref(),
    }
}
