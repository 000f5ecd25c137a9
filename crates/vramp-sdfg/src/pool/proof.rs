//! What is known of one array at a point of the program, and how paths and repeats combine it.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Reason;
use super::sets::{Shape, Slack, Solver, Sum, Var, vars};
use super::terms::{Names, Terms};
use super::uses::Uses;
use super::window::Window;
use crate::Sdfg;

/// The array's names in one graph, by their index there.
pub type Aliases = FxHashMap<usize, Window>;

/// What holds whenever the program reaches a point.
#[derive(Clone)]
pub struct Flow<'a> {
    pub names: Names<'a>,
    /// Conditions that are true, each a union of cases.
    pub guards: Vec<Rc<[Shape]>>,
    /// Elements that have been written.
    pub written: Vec<Rc<Shape>>,
}

/// The proof for one array. The first variables are the array's indices.
pub struct Proof<'a> {
    pub sdfg: &'a Sdfg,
    pub uses: &'a [Uses<'a>],
    pub terms: Terms<'a>,
    pub solver: Solver,
    /// All of the array's elements.
    pub bounds: Shape,
    /// Reads that no write covers so far. A loop's earlier rounds still may.
    pub exposed: Vec<(Vec<Shape>, Reason)>,
    /// The graph whose states each start with the array unwritten.
    pub renewed_in: Option<usize>,
}

/// The members of `all` that are not in `old`.
pub fn added(all: &[Rc<Shape>], old: &[Rc<Shape>]) -> Vec<Rc<Shape>> {
    let old: FxHashSet<_> = old.iter().map(Rc::as_ptr).collect();
    all.iter().filter(|shape| !old.contains(&Rc::as_ptr(shape))).cloned().collect()
}

impl<'a> Proof<'a> {
    pub fn new(sdfg: &'a Sdfg, uses: &'a [Uses<'a>], work_left: usize) -> Self {
        let (terms, solver) = (Terms::new(sdfg, uses), Solver { work_left });
        Proof { sdfg, uses, terms, solver, bounds: Shape::new(), exposed: Vec::new(), renewed_in: None }
    }

    /// Whether every read in a run of the array's graph sees a write of the same run.
    pub fn run(&mut self, graph: usize, array: usize, is_renewed: bool) -> Result<(), Reason> {
        let data = &self.sdfg.graphs[graph].arrays[array];
        let indices: Vec<_> = data.shape.iter().map(|_| Sum::var(self.terms.fresh(true))).collect();
        let names = self.terms.enter(graph);
        let layout = self.layout(&names, data);
        for (index, axis) in indices.into_iter().zip(&layout) {
            self.bounds.extend([axis.extent.minus(&index).shifted(-1), index]);
        }
        self.renewed_in = is_renewed.then_some(graph);
        let aliases = Aliases::from_iter([(array, Window::whole(&layout))]);
        let outcome = self.graph(&aliases, Flow { names, guards: Vec::new(), written: Vec::new() });
        if self.solver.work_left == 0 {
            return Err(Reason::Intricate);
        }
        outcome?;
        self.exposed.drain(..).next().map_or(Ok(()), |(_, reason)| Err(reason))
    }

    pub fn spend(&mut self, work: usize) -> Result<(), Reason> {
        if self.solver.spend(work) { Ok(()) } else { Err(Reason::Intricate) }
    }

    /// Notes a read. It is taken to stay within the array.
    pub fn read(&mut self, flow: &Flow, elements: Shape, reason: Reason) {
        let set = self.solver.meet(&elements, &self.bounds).into_iter().collect();
        let set = self.solver.within(set, flow.guards.iter().map(|guard| &**guard));
        let set = self.solver.without(set, flow.written.iter().rev().map(|shape| &**shape));
        if !set.is_empty() {
            self.exposed.push((set, reason));
        }
    }

    /// Notes a write, unless it adds nothing.
    pub fn write(&mut self, written: &mut Vec<Rc<Shape>>, elements: Shape) {
        let set = self.solver.meet(&elements, &[]).into_iter().collect();
        if !self.solver.without(set, written.iter().rev().map(|shape| &**shape)).is_empty() {
            written.push(Rc::new(elements));
        }
    }

    /// The flow past a test of `condition`.
    pub fn assume(&mut self, mut flow: Flow<'a>, condition: &'a str, truth: bool) -> Flow<'a> {
        let cases = self.terms.cases(&flow.names, condition, truth);
        if !cases.iter().any(Vec::is_empty) {
            flow.guards.push(cases.into());
        }
        flow
    }

    /// What holds after either of two paths.
    pub fn join(&mut self, mut one: Flow<'a>, other: Flow<'a>) -> Flow<'a> {
        let shared = one.guards.iter().zip(&other.guards).take_while(|(a, b)| Rc::ptr_eq(a, b)).count();
        let (ours, theirs) = (added(&one.written, &other.written), added(&other.written, &one.written));
        self.solver.spend(one.written.len() + one.names.len());
        let mut written = added(&one.written, &ours);
        for (a, b) in ours.iter().flat_map(|a| theirs.iter().map(move |b| (a, b))) {
            if self.solver.work_left == 0 {
                break;
            } else if let Some(both) = self.solver.meet(a, b) {
                self.write(&mut written, both);
            }
        }
        // Where a condition of one path fails, the other path was taken.
        for (shapes, guards) in [(&ours, &other.guards), (&theirs, &one.guards)] {
            for guard in &guards[shared..] {
                let shapes = shapes.iter().map(|shape| shape.to_vec()).collect();
                for shape in self.solver.without(shapes, guard.iter()) {
                    self.write(&mut written, shape);
                }
            }
        }
        one.guards.truncate(shared);
        Flow { names: self.terms.join(one.names, &other.names), guards: one.guards, written }
    }

    /// What all repeats of a map or loop write, if each writes `each`. Its `counters` go through
    /// `range`. Any other variable made from `first` on may differ between repeats, and spoils a write.
    pub fn in_all_repeats(
        &mut self,
        each: &Shape,
        range: &[Sum],
        counters: &[Var],
        first: Var,
    ) -> Option<Shape> {
        let shape = [each, range].concat();
        let is_steady = vars(&shape).all(|var| counters.contains(&var) || !self.terms.is_since(var, first));
        is_steady.then(|| self.solver.hide(shape, |var| counters.contains(&var), Slack::Fewer))?
    }
}
