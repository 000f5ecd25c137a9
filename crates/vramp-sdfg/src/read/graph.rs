//! Reads graphs and their control flow.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Reader;
use super::descriptor::is_integer;
use super::json::{Element, Entries, Text};
use crate::Result;
use crate::error::quoted;
use crate::model::{Block, BlockKind, Graph, Loop, Region, Transition};

/// Every graph's path holds those of its parents, so it is bounded apart from the names in it.
const MAX_PATH_BYTES: usize = 8192;

impl<'a> Reader<'a> {
    /// Adds a graph and those nested in it, and returns its index.
    pub(super) fn graph(
        &mut self,
        element: Element<'a>,
        parent: Option<usize>,
        in_map: bool,
    ) -> Result<usize> {
        let index = self.graphs.len();
        self.declare(&element, parent, in_map)?;
        self.graphs[index].body = self.region(element, index)?;
        Ok(index)
    }

    fn declare(&mut self, element: &Element<'a>, parent: Option<usize>, in_map: bool) -> Result<()> {
        let at = element.kind;
        let Some(attributes) = &element.attributes else {
            return Err(self.damaged(at, "a graph has no `attributes`".into()));
        };
        let name = self.name(at, self.or_default(attributes.name)?)?;
        let id = element.cfg_list_id.or(element.sdfg_list_id).unwrap_or(self.graphs.len() as i64);
        let path = parent.map_or_else(|| name.clone(), |up| format!("{}/{name}#{id}", self.graphs[up].path));
        if path.len() > MAX_PATH_BYTES {
            return Err(self.past_limit(at, "the length of a nested graph's path", MAX_PATH_BYTES));
        }
        let mut graph = Graph { name, path, in_map, ..Graph::default() };
        graph.arrays = self.descriptors(attributes._arrays, 0)?;
        for (index, array) in graph.arrays.iter().enumerate() {
            if graph.by_name.insert(array.name.clone(), index).is_some() {
                return Err(self.damaged(at, format!("the graph declares {} twice", quoted(&array.name))));
            }
        }
        let Entries::<serde_json::Value>(symbols) = self.or_default(attributes.symbols)?;
        graph.is_integer = symbols.iter().map(|(name, dtype)| (name.clone(), is_integer(dtype))).collect();
        graph.symbols = symbols.into_iter().map(|(name, _)| name).collect();
        let Entries::<(IgnoredAny, &RawValue)>(constants) = self.or_default(attributes.constants_prop)?;
        for (name, (_, value)) in constants {
            let number =
                (!value.get().starts_with(['{', '['])).then(|| serde_json::from_str::<Text>(value.get()));
            graph.constants.insert(name, number.and_then(Result::ok).map(|text| text.0));
        }
        graph.openmp_sections = self.or_default(attributes.openmp_sections)?;
        self.graphs.push(graph);
        Ok(())
    }

    fn region(&mut self, element: Element<'a>, graph: usize) -> Result<Region> {
        let (Some(nodes), Some(edges)) = (element.nodes, element.edges) else {
            return Err(self.damaged(element.kind, "a graph or region lacks `nodes` or `edges`".into()));
        };
        let mut region = Region::default();
        let mut is_entered = vec![false; nodes.len()];
        for edge in edges {
            let (src, dst) = (self.end(edge.src, nodes.len())?, self.end(edge.dst, nodes.len())?);
            let data = edge.attributes.data.attributes;
            let condition =
                data.condition.map(|text| text.0).filter(|c| !matches!(c.trim(), "" | "1" | "True"));
            let assignments = data.assignments.into_iter().map(|(name, value)| (name, value.0)).collect();
            region.transitions.push(Transition { src, dst, condition, assignments });
            is_entered[dst] = true;
        }
        // As in DaCe, a sole source wins over the recorded start, which may be stale.
        let mut sources = (0..nodes.len()).filter(|&block| !is_entered[block]);
        region.start = match (sources.next(), sources.next(), element.start_block.or(element.start_state)) {
            (Some(only), None, _) => only,
            (_, _, Some(start)) if start < nodes.len() => start,
            (first, ..) => first.unwrap_or(0),
        };
        for node in nodes {
            region.blocks.push(self.block(node, graph)?);
        }
        Ok(region)
    }

    fn block(&mut self, mut element: Element<'a>, graph: usize) -> Result<Block> {
        let label = self.name(element.kind, element.label.take().unwrap_or_default())?;
        let kind = match self.parse::<String>(element.kind)?.as_str() {
            "SDFGState" => BlockKind::State(self.state(element, graph)?),
            "BreakBlock" | "BreakState" => BlockKind::Break,
            "ContinueBlock" | "ContinueState" => BlockKind::Continue,
            "ReturnBlock" => BlockKind::Return,
            "ConditionalBlock" => {
                let mut branches = Vec::new();
                for (condition, body) in element.branches {
                    branches.push((condition.map(|text| text.0), self.region(body, graph)?));
                }
                BlockKind::Branches(branches)
            }
            "LoopRegion" => {
                let attributes = element.attributes.take().unwrap_or_default();
                BlockKind::Loop(Loop {
                    variable: self.code(attributes.loop_variable)?,
                    init: self.code(attributes.init_statement)?,
                    condition: self.code(attributes.loop_condition)?,
                    update: self.code(attributes.update_statement)?,
                    inverted: self.or_default(attributes.inverted)?,
                    body: self.region(element, graph)?,
                })
            }
            "ControlFlowRegion" | "NamedRegion" | "FunctionCallRegion" | "UnstructuredControlFlow" => {
                BlockKind::Region(self.region(element, graph)?)
            }
            other => return Err(self.damaged(element.kind, format!("{} is no known block", quoted(other)))),
        };
        Ok(Block { label, kind })
    }
}
