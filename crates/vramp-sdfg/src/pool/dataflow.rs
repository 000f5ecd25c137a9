//! Follows an array through one state. Only the innermost memlets count: those outside a map or a
//! nested graph are estimates, which may be too large.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::proof::{Aliases, Flow, Proof, added};
use super::sets::{Shape, Var};
use super::terms::Names;
use super::window::{Axis, Span, Window, all_of, starts_at_origin};
use super::{Reason, code};
use crate::limits::MAX_NESTING;
use crate::model::{Descriptor, Edge, Graph, Map, Memlet, NodeKind, State};

/// The inside of a map, or the state's top level.
struct Scope<'a> {
    flow: Flow<'a>,
    /// The first variable that may differ between the map's points.
    first: Var,
    counters: Vec<Var>,
    /// The counters' values; `None` if they are not known.
    range: Option<Shape>,
}

/// One end of an innermost memlet, where it is the array.
struct Access<'a> {
    data: &'a Descriptor,
    window: Window,
    layout: Vec<Axis>,
    spans: Vec<Span>,
}

struct Walk<'a, 'p> {
    proof: &'p mut Proof<'a>,
    aliases: &'p Aliases,
    graph: &'a Graph,
    state: &'a State,
    label: &'a str,
    /// By entry node.
    scopes: FxHashMap<Option<usize>, Scope<'a>>,
}

impl<'a> Proof<'a> {
    /// Runs a state, and gives what is written at its end. A node sees only its ancestors' writes.
    pub fn state(
        &mut self,
        aliases: &Aliases,
        state: &'a State,
        label: &'a str,
        flow: &Flow<'a>,
    ) -> Result<Vec<Rc<Shape>>, Reason> {
        let top = Scope { flow: flow.clone(), first: 0, counters: Vec::new(), range: None };
        let (graph, scopes) = (&self.sdfg.graphs[flow.names.graph], FxHashMap::from_iter([(None, top)]));
        let mut walk = Walk { proof: self, aliases, graph, state, label, scopes };
        let (mut after, mut all) = (vec![Vec::new(); state.nodes.len()], flow.written.clone());
        for &node in &state.order {
            after[node] = walk.visit(node, &after)?;
            if state.scope_after(node).is_none() {
                all.extend(added(&after[node], &all));
            }
        }
        Ok(all)
    }
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, at: usize, after: &[Vec<Rc<Shape>>]) -> Result<Vec<Rc<Shape>>, Reason> {
        let (state, node) = (self.state, &self.state.nodes[at]);
        let inputs = || node.inputs.iter().map(|&edge| &state.edges[edge]);
        let mut flow = self.scopes[&node.scope].flow.clone();
        for edge in inputs() {
            self.proof.spend(1 + after[edge.src].len())?;
            if state.scope_after(edge.src) == node.scope {
                flow.written.extend(added(&after[edge.src], &flow.written));
            }
        }
        for edge in inputs() {
            if matches!(node.kind, NodeKind::Access { .. } | NodeKind::Exit) {
                self.copy(edge, &after[edge.src], &mut flow)?;
            } else if let NodeKind::Entry(_) = node.kind
                && state.inside(edge).next().is_none()
            {
                // The value of one of the map's bounds.
                self.read(edge, &flow)?;
            }
        }
        match &node.kind {
            NodeKind::Access { .. } => {}
            NodeKind::Entry(map) => self.open(at, map, flow.clone()),
            NodeKind::Exit => return Ok(self.close(node.scope, &flow)),
            NodeKind::Nested { graph, symbol_mapping } => {
                let mut names = self.proof.terms.enter(*graph);
                for (name, text) in symbol_mapping {
                    let value = self.proof.terms.value(&flow.names, text);
                    self.proof.terms.assign(&mut names, name, value);
                }
                return self.nested(at, names, flow);
            }
            NodeKind::Tasklet { code } => self.code(at, Some(code), &mut flow)?,
            NodeKind::Library { .. } => self.code(at, None, &mut flow)?,
        }
        Ok(flow.written)
    }

    fn open(&mut self, entry: usize, map: &'a Map, mut flow: Flow<'a>) {
        let (state, terms) = (self.state, &mut self.proof.terms);
        for name in
            state.nodes[entry].inputs.iter().filter_map(|&edge| state.edges[edge].dst_connector.as_deref())
        {
            if !name.starts_with("IN_") {
                terms.forget(&mut flow.names, name);
            }
        }
        let (first, mut counters, mut range) = (terms.fresh(true), Vec::new(), Shape::new());
        let mut is_known = !map.is_consume;
        for (name, bounds) in map.params.iter().zip(&map.ranges) {
            counters.push(terms.fresh(true));
            let limits = terms.iterate(&mut flow.names, name, bounds, counters[counters.len() - 1]);
            is_known &= limits.is_some();
            range.extend(limits.into_iter().flatten());
        }
        flow.guards.push([range.clone()].into());
        self.scopes.insert(Some(entry), Scope { flow, first, counters, range: is_known.then_some(range) });
    }

    fn close(&mut self, entry: Option<usize>, flow: &Flow<'a>) -> Vec<Rc<Shape>> {
        let Scope { flow: before, first, counters, range } = &self.scopes[&entry];
        let mut written = before.written.clone();
        for each in added(&flow.written, &before.written) {
            let all =
                range.as_ref().and_then(|range| self.proof.in_all_repeats(&each, range, counters, *first));
            all.into_iter().for_each(|all| self.proof.write(&mut written, all));
        }
        written
    }

    /// A tasklet or a library node.
    fn code(&mut self, at: usize, code: Option<&str>, flow: &mut Flow<'a>) -> Result<(), Reason> {
        let (state, node, before) = (self.state, &self.state.nodes[at], flow.clone());
        let mut is_used = false;
        for &edge in &node.inputs {
            is_used |= self.read(&state.edges[edge], &before)?;
        }
        for edge in node.outputs.iter().map(|&edge| &state.edges[edge]) {
            let Some(access) = self.access(edge, false, &before.names)? else { continue };
            is_used = true;
            let is_sure =
                code.zip(edge.src_connector.as_deref()).is_some_and(|(c, name)| code::always_sets(c, name))
                    && access.spans.iter().all(Span::is_single);
            let doubt = if code.is_some() { Reason::PartlyWritten } else { Reason::Library };
            if !self.store(edge, &access, is_sure, flow) {
                // Code that need not overwrite its output may just as well read it.
                self.proof.read(&before, access.window.around(&access.spans), doubt(self.label.into()));
            }
        }
        if is_used && code.is_some() && node.scope.is_none() && !self.graph.in_map {
            return Err(Reason::Callback(self.label.into()));
        }
        Ok(())
    }

    /// Notes the read at the start of an edge's path, and says whether there is one.
    fn read(&mut self, edge: &'a Edge, flow: &Flow<'a>) -> Result<bool, Reason> {
        let Some(Access { window, spans, .. }) = self.access(edge, true, &flow.names)? else {
            return Ok(false);
        };
        self.proof.read(flow, window.around(&spans), Reason::ReadFirst(self.label.into()));
        Ok(true)
    }

    /// Notes the write at the end of an edge's path, and says whether it stores to all of its subset.
    fn store(&mut self, edge: &'a Edge, access: &Access, is_sure: bool, flow: &mut Flow<'a>) -> bool {
        if self.state.onward(edge).any(|edge| edge.memlet.as_ref().is_some_and(|memlet| memlet.wcr)) {
            self.proof.read(
                flow,
                access.window.around(&access.spans),
                Reason::Accumulated(self.label.into()),
            );
            return true;
        }
        let is_sure = is_sure && edge.memlet.as_ref().is_some_and(|memlet| !memlet.dynamic);
        if let Some(elements) = access.window.exactly(&access.spans).filter(|_| is_sure) {
            self.proof.write(&mut flow.written, elements);
        }
        is_sure
    }

    /// An edge into an access node or out of a map, if it is the innermost of a copy.
    fn copy(&mut self, edge: &'a Edge, before: &[Rc<Shape>], flow: &mut Flow<'a>) -> Result<(), Reason> {
        let state = self.state;
        let (Some(source), Some(target)) = (self.data(state.source(edge)), self.data(state.target(edge)))
        else {
            return Ok(());
        };
        let is_view_edge =
            |end: usize| state.viewed(self.graph, end).is_some_and(|view| std::ptr::eq(view.0, edge));
        if matches!(state.nodes[edge.src].kind, NodeKind::Exit)
            || is_view_edge(edge.src)
            || is_view_edge(edge.dst)
        {
            return Ok(());
        }
        let mut earlier = self.scopes[&state.nodes[edge.dst].scope].flow.clone();
        if state.scope_after(edge.src) == state.nodes[edge.dst].scope {
            earlier.written = before.to_vec();
        }
        let is_read = self.read(edge, &earlier)?;
        if is_read && state.onward(edge).any(|edge| edge.dst_connector.as_deref() == Some("set")) {
            return Err(Reason::Reference(self.label.into()));
        } else if is_read
            && target.kind.ends_with("View")
            && state.viewed(self.graph, state.target(edge)).is_none()
        {
            return Err(Reason::UnclearView(self.label.into()));
        }
        let (Some(mut access), Some(memlet)) = (self.access(edge, false, &flow.names)?, &edge.memlet) else {
            return Ok(());
        };
        if source.kind.ends_with("View") && state.viewed(self.graph, state.source(edge)).is_none() {
            return Err(Reason::UnclearView(self.label.into()));
        } else if memlet.data == source.name && memlet.other_subset.is_none() {
            // Such a copy starts at the target's first element.
            let layout = self.proof.layout(&flow.names, source);
            let (moved, all) =
                (self.proof.spans(&flow.names, &layout, memlet.subset.as_deref()), all_of(&access.layout));
            if moved.iter().map(Span::length).eq(all.iter().map(Span::length)) {
                access.spans = all;
            }
        }
        self.store(edge, &access, !source.kind.starts_with("Stream"), flow);
        Ok(())
    }

    fn nested(&mut self, at: usize, names: Names<'a>, flow: Flow<'a>) -> Result<Vec<Rc<Shape>>, Reason> {
        let (state, node, inner) = (self.state, &self.state.nodes[at], &self.proof.sdfg.graphs[names.graph]);
        let mut aliases = Aliases::default();
        for (index, &edge) in node.inputs.iter().chain(&node.outputs).enumerate() {
            let (edge, is_input) = (&state.edges[edge], index < node.inputs.len());
            let Some(access) = self.access(edge, is_input, &flow.names)? else { continue };
            let connector = if is_input { &edge.dst_connector } else { &edge.src_connector };
            let array = connector.as_deref().and_then(|name| inner.find(name)).ok_or(Reason::Intricate)?;
            let (data, around) = (&inner.arrays[array], access.window.around(&access.spans));
            if !is_input {
                self.store(edge, &access, false, &mut flow.clone());
            }
            if self.proof.uses[names.graph].is_named[array] || (is_input && data.kind != "Array") {
                self.proof.read(&flow, around.clone(), Reason::ReadFirst(self.label.into()));
            }
            // From 2.0 an argument is the whole array. Before, it starts where its subset does.
            let layout = self.proof.layout(&names, data);
            let window = match layout == access.layout && data.element_bytes == access.data.element_bytes {
                true if self.proof.sdfg.passes_whole_arrays || starts_at_origin(&layout, &access.spans) => {
                    access.window
                }
                // The version in a file may be out of date.
                true => Window::Among(around),
                false => narrow(&access, data, &layout),
            };
            let known = aliases.entry(array).or_insert_with(|| window.clone());
            if *known != window {
                *known = Window::Among(Shape::new());
            }
        }
        if aliases.is_empty() {
            return Ok(flow.written);
        }
        let end = self.proof.graph(&aliases, Flow { names, ..flow.clone() })?;
        Ok(end.unwrap_or(flow).written)
    }

    fn data(&self, node: usize) -> Option<&'a Descriptor> {
        match self.state.nodes[node].kind {
            NodeKind::Access { array, .. } => array.map(|array| &self.graph.arrays[array]),
            _ => None,
        }
    }

    /// The start or the end of an edge's path, if that is the array.
    fn access(
        &mut self,
        edge: &'a Edge,
        is_start: bool,
        names: &Names<'a>,
    ) -> Result<Option<Access<'a>>, Reason> {
        self.access_through(edge, is_start, names, 0)
    }

    fn access_through(
        &mut self,
        edge: &'a Edge,
        is_start: bool,
        names: &Names<'a>,
        views: usize,
    ) -> Result<Option<Access<'a>>, Reason> {
        let ends = [self.state.source(edge), self.state.target(edge)];
        let (node, other) = if is_start { (ends[0], ends[1]) } else { (ends[1], ends[0]) };
        let (Some(memlet), Some(data)) = (&edge.memlet, self.data(node)) else { return Ok(None) };
        let Some(window) = self.window(node, data, views)? else { return Ok(None) };
        let layout = self.proof.layout(names, data);
        let Memlet { subset, other_subset, .. } = memlet;
        let subset = match (memlet.data == data.name, self.data(other)) {
            // The file does not say which side of a copy within one array is which.
            (_, Some(other)) if other.name == data.name => &None,
            (true, _) => subset,
            (false, Some(other)) if other.name == memlet.data => other_subset,
            _ => &None,
        };
        let spans = match subset {
            None if views > 0 => all_of(&layout),
            _ => self.proof.spans(names, &layout, subset.as_deref()),
        };
        Ok(Some(Access { data, window, layout, spans }))
    }

    /// What an access node shows of the array, if anything.
    fn window(&mut self, node: usize, data: &'a Descriptor, views: usize) -> Result<Option<Window>, Reason> {
        let array = self.graph.by_name[&data.name];
        if let Some(window) = self.aliases.get(&array) {
            return Ok(Some(window.clone()));
        }
        let Some((edge, is_start)) = self.state.viewed(self.graph, node) else { return Ok(None) };
        self.proof.spend(1)?;
        let scope = self.scopes.get(&self.state.nodes[node].scope).filter(|_| views < MAX_NESTING);
        let names = scope.ok_or(Reason::Intricate)?.flow.names.clone();
        let Some(viewed) = self.access_through(edge, is_start, &names, views + 1)? else { return Ok(None) };
        if self.proof.uses[names.graph].is_named[array] {
            return Err(Reason::Named);
        }
        Ok(Some(narrow(&viewed, data, &self.proof.layout(&names, data))))
    }
}

/// The window of a view or an argument that is given `outer`.
fn narrow(outer: &Access, inner: &Descriptor, layout: &[Axis]) -> Window {
    let exact = outer.window.narrowed(&outer.layout, &outer.spans, layout);
    let exact = exact.filter(|_| inner.element_bytes == outer.data.element_bytes);
    exact.unwrap_or_else(|| Window::Among(outer.window.around(&outer.spans)))
}
