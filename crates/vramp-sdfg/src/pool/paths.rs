//! Follows memlets through the entries and exits of maps, and finds what a view shows.

use std::iter::successors;

use crate::model::{Edge, Graph, NodeKind, State};

/// The name that an `IN_` connector shares with its `OUT_`.
fn lane<'a>(connector: &'a Option<String>, prefix: &str) -> Option<&'a str> {
    connector.as_deref()?.strip_prefix(prefix)
}

impl State {
    fn is_border(&self, node: usize) -> bool {
        matches!(self.nodes[node].kind, NodeKind::Entry(_) | NodeKind::Exit)
    }

    /// The scope of the edges that leave a node.
    pub(super) fn scope_after(&self, node: usize) -> Option<usize> {
        match self.nodes[node].kind {
            NodeKind::Entry(_) => Some(node),
            NodeKind::Exit => self.nodes[self.nodes[node].scope?].scope,
            _ => self.nodes[node].scope,
        }
    }

    /// The edges that continue `edge` beyond a map's entry or exit.
    pub(super) fn inside<'a>(&'a self, edge: &'a Edge) -> impl Iterator<Item = &'a Edge> {
        let name = lane(&edge.dst_connector, "IN_").filter(|_| self.is_border(edge.dst));
        let outputs = name.iter().flat_map(|_| &self.nodes[edge.dst].outputs).map(|&next| &self.edges[next]);
        outputs.filter(|next| lane(&next.src_connector, "OUT_") == name).collect::<Vec<_>>().into_iter()
    }

    /// `edge`, and those that carry it out of the maps around it.
    pub(super) fn onward<'a>(&'a self, edge: &'a Edge) -> impl Iterator<Item = &'a Edge> {
        successors(Some(edge), |edge| self.inside(edge).next())
    }

    /// The node at which an edge's path ends.
    pub(super) fn target(&self, edge: &Edge) -> usize {
        self.onward(edge).last().unwrap_or(edge).dst
    }

    /// The node at which it starts.
    pub(super) fn source(&self, edge: &Edge) -> usize {
        let path = successors(Some(edge), |edge| {
            let name = lane(&edge.src_connector, "OUT_").filter(|_| self.is_border(edge.src))?;
            let mut inputs = self.nodes[edge.src].inputs.iter().map(|&before| &self.edges[before]);
            inputs.find(|before| lane(&before.dst_connector, "IN_") == Some(name))
        });
        path.last().unwrap_or(edge).src
    }

    /// For a view, the edge to the data that it shows, and whether that edge enters it.
    pub(super) fn viewed(&self, graph: &Graph, view: usize) -> Option<(&Edge, bool)> {
        let node = &self.nodes[view];
        let NodeKind::Access { array: Some(array), .. } = node.kind else { return None };
        if !graph.arrays[array].kind.ends_with("View") {
            return None;
        }
        let side = |edges: &[usize], enters: bool| {
            let edges = edges.iter().map(|&edge| &self.edges[edge]).filter(|edge| edge.memlet.is_some());
            edges.map(|edge| (edge, enters)).collect::<Vec<_>>()
        };
        let sides = [side(&node.inputs, true), side(&node.outputs, false)];
        let is_marked = |&&(edge, enters): &&(&Edge, bool)| {
            (if enters { &edge.dst_connector } else { &edge.src_connector }).as_deref() == Some("views")
        };
        let is_data = |&(edge, enters): &(&Edge, bool)| {
            let end = if enters { self.source(edge) } else { self.target(edge) };
            matches!(self.nodes[end].kind, NodeKind::Access { .. })
        };
        let lone: Vec<_> =
            sides.iter().filter(|side| side.len() == 1).map(|side| side[0]).filter(is_data).collect();
        match lone[..] {
            [only] => Some(only),
            _ => sides.iter().flatten().find(is_marked).copied(),
        }
    }
}
