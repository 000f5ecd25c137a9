//! Lays a program out as a line of steps, and notes where it binds symbols and uses arrays.
//!
//! Control only ever goes to the next step, over a range in `skips`, or back to the start of a loop.

mod aliases;
mod control;
pub mod cycles;
mod dataflow;
mod overlap;

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::limits::MAX_USES;
use crate::model::{self, Map, Sdfg, State};
use crate::symbolic::words;
use crate::{Error, Result};

/// The indices of a graph and of an array in it.
pub type ArrayId = (usize, usize);

pub struct Outline<'a> {
    pub sdfg: &'a Sdfg,
    pub steps: Vec<Step<'a>>,
    pub loops: Vec<Repeat>,
    pub skips: Vec<Range<usize>>,
    /// Whether some cycle can be entered at more than one block, so that no step is sure to precede another.
    pub is_tangled: bool,
    pub operations: Vec<Operation>,
    /// The steps of each state.
    pub states: Vec<Range<usize>>,
    pub graphs: Vec<Placed>,
    pub scopes: Vec<Scope<'a>>,
    /// What each graph sets each symbol to.
    pub sources: FxHashMap<(usize, &'a str), Vec<Source<'a>>>,
    pub kernels: Vec<KernelSite<'a>>,
    pub subsets: Vec<(&'a [model::Range], usize)>,
    uses: usize,
}

pub struct Step<'a> {
    pub graph: usize,
    pub block: &'a str,
    pub label: &'a str,
    /// The innermost loop around it.
    pub in_loop: Option<usize>,
}

/// A loop of either form.
pub struct Repeat {
    pub graph: usize,
    pub steps: Range<usize>,
    /// The loop around it.
    pub parent: Option<usize>,
}

/// A map, tasklet, copy or nested graph at the top of a state.
pub struct Operation {
    pub graph: usize,
    pub reach: Reach,
    /// Whether it may run on a thread of its own, so that even a nested graph's transients overlap the others'.
    pub is_threaded: bool,
    /// The operation that its graph is nested in.
    pub parent: Option<usize>,
}

/// How far beyond its own steps an operation holds its arrays, since others may run beside it.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub from: Option<usize>,
    pub until: Option<usize>,
}

#[derive(Default)]
pub struct Placed {
    pub steps: Range<usize>,
    pub scope: usize,
    pub arrays: Vec<Usage>,
    /// The arrays that each array stands for, and whether it indexes them as they do themselves.
    targets: Vec<Vec<(ArrayId, bool)>>,
}

/// Where an array appears.
#[derive(Default)]
pub struct Usage {
    /// Its access nodes.
    pub sites: Vec<Site>,
    /// Whether control flow or code names it.
    pub is_named: bool,
    pub is_zeroed: bool,
    /// Its reads and writes, under any name.
    pub uses: Vec<Use>,
}

pub struct Site {
    pub state: usize,
    pub scope: usize,
    /// The step of the outermost map around it, and the state of that map.
    pub in_map: Option<(usize, usize)>,
    pub on_gpu: bool,
    /// Whether it is read, and by GPU kernels alone.
    pub feeds_kernels: bool,
}

pub struct Use {
    pub step: usize,
    pub operation: Option<usize>,
    pub is_read: bool,
    /// A subset and its scope, in [`Outline::subsets`]. A read without one may be of anything, and a write of nothing.
    pub subset: Option<usize>,
}

pub struct Scope<'a> {
    pub graph: usize,
    pub parent: usize,
    pub binding: Binding<'a>,
}

pub enum Binding<'a> {
    /// A graph, with its symbol mapping if it is nested.
    Graph(Option<&'a BTreeMap<String, String>>),
    Map(&'a Map),
    Counter(Counter<'a>),
}

/// A loop's variable, and the expressions that drive it.
pub struct Counter<'a> {
    pub name: &'a str,
    pub start: &'a str,
    pub condition: &'a str,
    pub next: &'a str,
}

pub enum Source<'a> {
    /// An expression in a scope.
    Assigned(&'a str, usize),
    /// The variable of a map's or a loop's scope.
    Bound(usize),
}

pub struct KernelSite<'a> {
    pub state: &'a State,
    pub entry: usize,
    pub scope: usize,
    pub on_gpu: bool,
}

/// Where the walk stands.
#[derive(Clone, Copy, Default)]
struct Place<'a> {
    graph: usize,
    scope: usize,
    block: &'a str,
    in_loop: Option<usize>,
    operation: Option<usize>,
    /// The step that all inside a map shares, and the state of that map.
    in_map: Option<(usize, usize)>,
    on_gpu: bool,
}

/// The steps after which control may leave for the end of a loop or of the graph.
#[derive(Default)]
struct Exits {
    of_loop: Vec<usize>,
    of_graph: Vec<usize>,
}

impl<'a> Outline<'a> {
    pub fn new(sdfg: &'a Sdfg) -> Result<Self> {
        let (steps, loops, skips, operations, states, scopes, sources, kernels, subsets) = Default::default();
        let graphs = sdfg.graphs.iter().map(|_| Placed::default()).collect();
        let (is_tangled, uses) = (false, 0);
        #[rustfmt::skip]
        let mut outline = Outline {
            sdfg, steps, loops, skips, is_tangled, operations, states, graphs, scopes, sources, kernels, subsets, uses,
        };
        outline.graph(Place::default(), None, Vec::new())?;
        if outline.steps.is_empty() {
            outline.step(Place::default(), &sdfg.graphs[0].name);
        }
        Ok(outline)
    }

    /// `arguments` pairs the graph's arrays with what they stand for.
    fn graph(
        &mut self,
        mut place: Place<'a>,
        mapping: Option<&'a BTreeMap<String, String>>,
        arguments: Vec<(usize, (ArrayId, bool))>,
    ) -> Result<()> {
        let (graph, start) = (&self.sdfg.graphs[place.graph], self.steps.len());
        place.scope = self.scope(place, Binding::Graph(mapping));
        self.graphs[place.graph].arrays = graph.arrays.iter().map(|_| Usage::default()).collect();
        self.graphs[place.graph].scope = place.scope;
        self.graphs[place.graph].targets = self.targets(place.graph, arguments)?;
        let mut exits = Exits::default();
        self.region(&graph.body, place, &mut exits)?;
        self.skip_from(exits.of_graph.into_iter().chain(exits.of_loop));
        self.graphs[place.graph].steps = self.steps_since(start, place);
        Ok(())
    }

    fn scope(&mut self, place: Place<'a>, binding: Binding<'a>) -> usize {
        let scope = self.scopes.len();
        let mut bind = |name| self.sources.entry((place.graph, name)).or_default().push(Source::Bound(scope));
        match &binding {
            Binding::Graph(_) => {}
            Binding::Map(map) => map.params.iter().for_each(|param| bind(param.as_str())),
            Binding::Counter(counter) => bind(counter.name),
        }
        self.scopes.push(Scope { graph: place.graph, parent: place.scope, binding });
        scope
    }

    fn step(&mut self, place: Place<'a>, label: &'a str) -> usize {
        if let Some((step, _)) = place.in_map {
            return step;
        }
        self.steps.push(Step { graph: place.graph, block: place.block, label, in_loop: place.in_loop });
        self.steps.len() - 1
    }

    fn steps_since(&self, start: usize, place: Place) -> Range<usize> {
        place.in_map.map_or(start..self.steps.len(), |(step, _)| step..step + 1)
    }

    /// Notes that control may come here from before each of `steps`.
    fn skip_from(&mut self, steps: impl IntoIterator<Item = usize>) {
        let end = self.steps.len();
        self.skips.extend(steps.into_iter().filter(|&start| start < end).map(|start| start..end));
    }

    fn spend(&mut self, uses: usize) -> Result<()> {
        self.uses += uses;
        match self.uses > MAX_USES {
            true => Err(Error::Limit { what: "the number of uses of arrays".into(), limit: MAX_USES as u64 }),
            false => Ok(()),
        }
    }

    /// Notes a read or a write of all that `array` stands for.
    fn access(
        &mut self,
        place: Place,
        array: usize,
        step: usize,
        is_read: bool,
        subset: Option<(&'a [model::Range], usize)>,
    ) -> Result<()> {
        self.spend(self.graphs[place.graph].targets[array].len())?;
        self.subsets.extend(subset);
        for target in 0..self.graphs[place.graph].targets[array].len() {
            let ((graph, owner), is_alike) = self.graphs[place.graph].targets[array][target];
            let subset = subset.filter(|_| is_alike).map(|_| self.subsets.len() - 1);
            self.graphs[graph].arrays[owner].uses.push(Use {
                step,
                operation: place.operation,
                is_read,
                subset,
            });
        }
        Ok(())
    }

    /// Notes reads of the arrays that `texts` name, in `step` or else in a step of their own.
    fn code(&mut self, place: Place<'a>, mut step: Option<usize>, texts: &[&str]) -> Result<()> {
        let graph = &self.sdfg.graphs[place.graph];
        for &array in texts.iter().flat_map(|text| words(text)).filter_map(|word| graph.by_name.get(word)) {
            let step = *step.get_or_insert_with(|| self.step(place, "control flow"));
            self.graphs[place.graph].arrays[array].is_named = true;
            self.access(place, array, step, true, None)?;
        }
        Ok(())
    }
}
