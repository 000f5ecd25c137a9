//! Finds the arrays that views, references and a nested graph's arguments stand for.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ArrayId, Outline};
use crate::Result;
use crate::model::{Edge, Graph, NodeKind, State};

/// The array that a node names, if it is an access node.
pub fn array_at(state: &State, node: usize) -> Option<usize> {
    match state.nodes[node].kind {
        NodeKind::Access { array, .. } => array,
        _ => None,
    }
}

/// The edges on each connector of the entries and exits of a state's maps.
pub struct Passages<'a> {
    state: &'a State,
    edges: FxHashMap<(usize, bool, &'a str), Vec<&'a Edge>>,
}

impl<'a> Passages<'a> {
    pub fn new(state: &'a State) -> Self {
        let mut edges = FxHashMap::<_, Vec<_>>::default();
        for edge in &state.edges {
            for (node, is_input, connector) in
                [(edge.dst, true, &edge.dst_connector), (edge.src, false, &edge.src_connector)]
            {
                if let (NodeKind::Entry(_) | NodeKind::Exit, Some(name)) =
                    (&state.nodes[node].kind, connector)
                    && let Some(name) = name.strip_prefix(if is_input { "IN_" } else { "OUT_" })
                {
                    edges.entry((node, is_input, name)).or_default().push(edge);
                }
            }
        }
        Passages { state, edges }
    }

    /// The edges that `edge` starts as, or ends as, beyond the maps that it passes through.
    pub fn follow(&self, edge: &'a Edge, backwards: bool) -> Vec<&'a Edge> {
        let (mut pending, mut seen, mut ends) = (vec![edge], FxHashSet::default(), Vec::new());
        while let Some(edge) = pending.pop() {
            let (node, connector) =
                if backwards { (edge.src, &edge.src_connector) } else { (edge.dst, &edge.dst_connector) };
            let name = connector.as_deref().and_then(|name| name.split_once('_')).map_or("", |parts| parts.1);
            match self.edges.get(&(node, backwards, name)) {
                Some(beyond) if seen.insert((node, name)) => pending.extend(beyond),
                Some(_) => {}
                None => ends.push(edge),
            }
        }
        ends
    }

    /// The arrays at the far end of `edge`.
    pub fn arrays(&self, edge: &'a Edge, backwards: bool) -> impl Iterator<Item = usize> {
        let ends = self.follow(edge, backwards).into_iter();
        ends.filter_map(move |edge| array_at(self.state, if backwards { edge.src } else { edge.dst }))
    }
}

/// Whether `edge` only says what a view or a reference shows, and moves nothing.
pub fn is_aliasing(edge: &Edge) -> bool {
    edge.src_connector.as_deref() == Some("views")
        || matches!(edge.dst_connector.as_deref(), Some("views" | "set"))
}

impl Outline<'_> {
    /// For each array of a graph, the arrays with memory of their own that it may stand for.
    pub(super) fn targets(
        &mut self,
        index: usize,
        arguments: Vec<(usize, (ArrayId, bool))>,
    ) -> Result<Vec<Vec<(ArrayId, bool)>>> {
        let graph = &self.sdfg.graphs[index];
        let mut direct = vec![Vec::new(); graph.arrays.len()];
        for (array, descriptor) in graph.arrays.iter().enumerate() {
            if !descriptor.is_view() && (descriptor.transient || index == 0) {
                direct[array].push(((index, array), true));
            }
        }
        arguments.into_iter().for_each(|(array, target)| direct[array].push(target));
        let mut shown = vec![FxHashSet::default(); graph.arrays.len()];
        if graph.arrays.iter().any(|array| array.is_view()) {
            for state in graph.body.states() {
                self.note_shown(graph, state, &mut shown)?;
            }
        }
        let mut targets = direct.clone();
        for view in (0..shown.len()).filter(|&view| !shown[view].is_empty()) {
            let (mut pending, mut seen) = (vec![view], FxHashSet::default());
            while let Some(array) = pending.pop() {
                self.spend(shown[array].len() + direct[array].len())?;
                targets[view].extend(direct[array].iter().map(|&(owner, _)| (owner, false)));
                pending.extend(shown[array].iter().copied().filter(|&next| seen.insert(next)));
            }
        }
        for owners in &mut targets {
            owners.sort_unstable();
            owners.dedup_by_key(|target| target.0);
        }
        Ok(targets)
    }

    /// Notes what each view and reference of a state may show. In doubt, that is all its neighbours.
    fn note_shown(&mut self, graph: &Graph, state: &State, shown: &mut [FxHashSet<usize>]) -> Result<()> {
        let passages = Passages::new(state);
        for (index, node) in state.nodes.iter().enumerate() {
            let Some(view) = array_at(state, index).filter(|&array| graph.arrays[array].is_view()) else {
                continue;
            };
            let inputs = node.inputs.iter().map(|&edge| (&state.edges[edge], true));
            let edges = inputs.chain(node.outputs.iter().map(|&edge| (&state.edges[edge], false)));
            let is_marked = |&(edge, is_input): &(&Edge, bool)| {
                let connector = if is_input { &edge.dst_connector } else { &edge.src_connector };
                matches!(connector.as_deref(), Some("views" | "set"))
            };
            let is_clear = graph.arrays[view].is_reference() || edges.clone().any(|edge| is_marked(&edge));
            for edge @ (_, is_input) in edges {
                let mut arrays = Vec::new();
                if is_marked(&edge) || !is_clear {
                    arrays.extend(passages.arrays(edge.0, is_input));
                }
                // Code may point a reference at anything that it was given.
                let source = &state.nodes[edge.0.src];
                let is_nested = matches!(source.kind, NodeKind::Nested { .. });
                if is_input
                    && arrays.is_empty()
                    && graph.arrays[view].is_reference()
                    && (is_marked(&edge) || is_nested)
                {
                    arrays.extend(source.inputs.iter().flat_map(|&e| passages.arrays(&state.edges[e], true)));
                }
                self.spend(arrays.len())?;
                shown[view].extend(arrays);
            }
        }
        Ok(())
    }
}
