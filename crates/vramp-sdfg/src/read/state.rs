//! Reads states, orders their nodes and finds the map around each.

use serde_json::value::RawValue;

use super::Reader;
use super::json::{Attributes, Element, Entries, Subset, Text};
use crate::Result;
use crate::error::quoted;
use crate::limits::{MAX_DIMENSIONS, MAX_NESTING};
use crate::model::{Edge, Map, Memlet, Node, NodeKind, State};

impl<'a> Reader<'a> {
    pub(super) fn state(&mut self, element: Element<'a>, graph: usize) -> Result<State> {
        let (Some(mut elements), Some(edges)) = (element.nodes, element.edges) else {
            return Err(self.damaged(element.kind, "a state lacks `nodes` or `edges`".into()));
        };
        let nodes = elements.iter_mut().map(|node| self.node(node, graph)).collect::<Result<_>>()?;
        let mut state = State { nodes, edges: Vec::new(), order: Vec::new() };
        for edge in edges {
            self.connect(&mut state, edge, graph)?;
        }
        self.arrange(&mut state, element.kind)?;
        for (node, element) in state.nodes.iter_mut().zip(elements) {
            if let NodeKind::Nested { graph: inner, .. } = &mut node.kind {
                let Some(body) = element.attributes.and_then(|attributes| attributes.sdfg) else {
                    return Err(self.damaged(element.kind, "the nested graph is not in this file".into()));
                };
                *inner = self.graph(body, Some(graph), self.graphs[graph].in_map || node.scope.is_some())?;
            }
        }
        Ok(state)
    }

    fn node(&self, element: &mut Element<'a>, graph: usize) -> Result<Node> {
        let (at, none) = (element.kind, Attributes::default());
        let attributes = element.attributes.as_deref().unwrap_or(&none);
        let kind = match self.parse::<String>(at)?.as_str() {
            "AccessNode" => {
                let data: String = self.or_default(attributes.data)?;
                let array = self.declared(at, graph, &data)?;
                NodeKind::Access { data, array, set_zero: self.or_default(attributes.setzero)? }
            }
            kind @ ("MapEntry" | "PipelineEntry" | "ConsumeEntry") => {
                let params: Vec<String> = self.or_default(attributes.params)?;
                let ranges = self.or_default::<Option<Subset>>(attributes.range)?;
                let ranges = ranges.and_then(Subset::into_ranges).unwrap_or_default();
                if params.len() != ranges.len() {
                    return Err(self.damaged(at, "a map has not one range for each variable".into()));
                } else if params.len() > MAX_DIMENSIONS {
                    return Err(self.past_limit(at, "the number of a map's dimensions", MAX_DIMENSIONS));
                }
                let schedule = self.code(attributes.schedule)?.unwrap_or_else(|| "Default".into());
                NodeKind::Entry(Map {
                    params,
                    ranges,
                    schedule,
                    is_consume: kind == "ConsumeEntry",
                    exit: None,
                })
            }
            "MapExit" | "PipelineExit" | "ConsumeExit" => NodeKind::Exit,
            "NestedSDFG" => {
                let Entries::<Text>(mapping) = self.or_default(attributes.symbol_mapping)?;
                let symbol_mapping = mapping.into_iter().map(|(name, value)| (name, value.0)).collect();
                NodeKind::Nested { graph: 0, symbol_mapping }
            }
            "Tasklet" => NodeKind::Tasklet { code: self.code(attributes.code)?.unwrap_or_default() },
            other => {
                // A product keeps `beta` times its old output, and a reduction with no identity starts from it.
                let is_zero = |beta: &RawValue| beta.get().trim_matches('"').parse() == Ok(0.0);
                let is_reduction = element.classpath.as_deref().unwrap_or(other).contains("Reduce");
                let has_identity =
                    attributes.identity.is_some_and(|it| !matches!(it.get(), "null" | "\"None\""));
                let accumulates = !attributes.beta.is_none_or(is_zero) || is_reduction && !has_identity;
                NodeKind::Library { accumulates }
            }
        };
        // The outer label of a map also lists its ranges.
        let label = match self.code(attributes.label)? {
            Some(label) => self.name(at, label)?,
            None => {
                element.label.iter().flat_map(|l| l.chars()).take_while(|&c| c != '[').take(256).collect()
            }
        };
        Ok(Node { label, kind, scope: None, inputs: Vec::new(), outputs: Vec::new() })
    }

    fn declared(&self, at: &RawValue, graph: usize, data: &str) -> Result<Option<usize>> {
        let graph = &self.graphs[graph];
        match graph.find(data) {
            None if !graph.constants.contains_key(data) => {
                Err(self.damaged(at, format!("graph {} declares no {}", quoted(&graph.name), quoted(data))))
            }
            found => Ok(found),
        }
    }

    fn connect(&self, state: &mut State, edge: super::json::Edge<'a>, graph: usize) -> Result<()> {
        let (src, dst) = (self.end(edge.src, state.nodes.len())?, self.end(edge.dst, state.nodes.len())?);
        let moved = *edge.attributes.data.attributes;
        let memlet = moved.data.map(|data| Memlet {
            data,
            subset: moved.subset.and_then(Subset::into_ranges),
            other_subset: moved.other_subset.and_then(Subset::into_ranges),
            dynamic: moved.dynamic,
            wcr: moved.wcr.is_some(),
        });
        if let Some(memlet) = &memlet {
            self.declared(edge.src, graph, &memlet.data)?;
        }
        state.nodes[src].outputs.push(state.edges.len());
        state.nodes[dst].inputs.push(state.edges.len());
        let (src_connector, dst_connector) = (edge.src_connector, edge.dst_connector);
        state.edges.push(Edge { src, dst, src_connector, dst_connector, memlet });
        Ok(())
    }

    /// Orders the nodes depth first, as DaCe runs them, and derives their scopes from the edges.
    fn arrange(&self, State { nodes, edges, order }: &mut State, at: &RawValue) -> Result<()> {
        let mut waiting: Vec<_> = nodes.iter().map(|node| node.inputs.len()).collect();
        let mut ready: Vec<_> = (0..nodes.len()).rev().filter(|&node| waiting[node] == 0).collect();
        let mut depths = vec![0; nodes.len()];
        while let Some(node) = ready.pop() {
            order.push(node);
            let (scope, depth) = match (&nodes[node].kind, nodes[node].scope) {
                (NodeKind::Entry(_), _) => (Some(node), depths[node] + 1),
                (NodeKind::Exit, Some(entry)) => {
                    if let NodeKind::Entry(map) = &mut nodes[entry].kind {
                        map.exit = Some(node);
                    }
                    (nodes[entry].scope, depths[entry])
                }
                (NodeKind::Exit, None) => return Err(self.damaged(at, "a map's exit has no entry".into())),
                (_, scope) => (scope, depths[node]),
            };
            if depth > MAX_NESTING {
                return Err(self.past_limit(at, "the nesting of maps", MAX_NESTING));
            }
            for output in (0..nodes[node].outputs.len()).rev() {
                let next = edges[nodes[node].outputs[output]].dst;
                if depth > depths[next] {
                    (nodes[next].scope, depths[next]) = (scope, depth);
                }
                waiting[next] -= 1;
                if waiting[next] == 0 {
                    ready.push(next);
                }
            }
        }
        if order.len() < nodes.len() {
            return Err(self.damaged(at, "the edges of a state form a cycle".into()));
        }
        Ok(())
    }
}
