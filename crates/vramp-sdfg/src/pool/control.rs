//! Follows an array through branches, state machines and loops.

use std::collections::{BTreeMap, BTreeSet};

use super::proof::{Aliases, Flow, Proof, added};
use super::sets::{Shape, Slack, Sum, vars};
use super::terms::are_opposites;
use super::uses::{assigned, each_block, touches};
use super::{Reason, code};
use crate::model::{Block, BlockKind, Loop, Region, Transition};
use crate::outline::cycles::{Cycles, Part};

/// Where control goes from a piece of the program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Goto {
    Next,
    Block(usize),
    Break,
    Continue,
    Return,
}

type Exits<'a> = Vec<(Goto, Flow<'a>)>;

/// A region, with the transitions at each of its blocks.
struct Machine<'a> {
    region: &'a Region,
    cycles: Cycles<'a>,
}

impl<'a> Machine<'a> {
    fn leaving(&self, block: usize) -> impl Iterator<Item = &'a Transition> {
        let transitions = &self.region.transitions;
        self.cycles.outputs[block].iter().map(move |&index| &transitions[index])
    }
}

impl<'a> Proof<'a> {
    /// Runs the graph of `flow`. Gives the flow at its end, if it has one.
    pub fn graph(&mut self, aliases: &Aliases, flow: Flow<'a>) -> Result<Option<Flow<'a>>, Reason> {
        let exits = self.region(aliases, &self.sdfg.graphs[flow.names.graph].body, flow)?;
        Ok(self.gather(exits.into_iter().map(|exit| exit.1).collect()))
    }

    /// The last paths are joined first, since an `else` shares the most conditions with the branch before it.
    fn gather(&mut self, flows: Vec<Flow<'a>>) -> Option<Flow<'a>> {
        flows.into_iter().rev().reduce(|one, other| self.join(one, other))
    }

    fn region(&mut self, aliases: &Aliases, region: &'a Region, flow: Flow<'a>) -> Result<Exits<'a>, Reason> {
        if region.blocks.is_empty() {
            return Ok(vec![(Goto::Next, flow)]);
        }
        let arranged = Cycles::arrange(region).ok().filter(|(cycles, _)| !cycles.is_tangled);
        let (cycles, parts) = arranged.ok_or(Reason::Intricate)?;
        self.parts(aliases, &Machine { region, cycles }, &parts, region.start, flow)
    }

    /// Runs a region, or one round of a cycle.
    fn parts(
        &mut self,
        aliases: &Aliases,
        machine: &Machine<'a>,
        parts: &[Part],
        start: usize,
        flow: Flow<'a>,
    ) -> Result<Exits<'a>, Reason> {
        let (mut waiting, mut exits) = (BTreeMap::from([(start, vec![flow])]), Exits::new());
        self.spend(parts.len())?;
        for part in parts {
            let first = match part {
                Part::Block(block) => *block,
                Part::Cycle(members, _) => members[0],
            };
            let Some(flow) = self.gather(waiting.remove(&first).unwrap_or_default()) else { continue };
            let next = match part {
                Part::Block(_) => self.step(aliases, machine, first, flow)?,
                Part::Cycle(members, round) => self.cycle(aliases, machine, members, round, flow)?,
            };
            for (goto, flow) in next {
                match goto {
                    Goto::Block(to) => waiting.entry(to).or_default().push(flow),
                    _ => exits.push((goto, flow)),
                }
            }
        }
        for (to, flows) in waiting {
            exits.extend(flows.into_iter().map(|flow| (Goto::Block(to), flow)));
        }
        Ok(exits)
    }

    /// Runs one block, and takes each of its transitions.
    fn step(
        &mut self,
        aliases: &Aliases,
        machine: &Machine<'a>,
        at: usize,
        flow: Flow<'a>,
    ) -> Result<Exits<'a>, Reason> {
        let exits = self.block(aliases, &machine.region.blocks[at], flow)?;
        let (ends, mut exits) = split(exits, Goto::Next);
        let Some(flow) = self.gather(ends) else { return Ok(exits) };
        let conditions: Option<Vec<_>> = machine.leaving(at).map(|edge| edge.condition.as_deref()).collect();
        if let Some(conditions) = conditions.filter(|all| !are_opposites(all)) {
            let stuck =
                conditions.into_iter().fold(flow.clone(), |flow, text| self.assume(flow, text, false));
            exits.push((Goto::Next, stuck));
        }
        for transition in machine.leaving(at) {
            self.spend(1 + flow.written.len() + flow.names.len() * transition.assignments.len().min(1))?;
            let mut flow =
                transition.condition.iter().fold(flow.clone(), |flow, text| self.assume(flow, text, true));
            self.terms.assign_all(&mut flow.names, &transition.assignments);
            exits.push((Goto::Block(transition.dst), flow));
        }
        Ok(exits)
    }

    fn block(
        &mut self,
        aliases: &Aliases,
        block: &'a Block,
        mut flow: Flow<'a>,
    ) -> Result<Exits<'a>, Reason> {
        let (mut size, mut jumps) = (0, false);
        each_block(block, &mut |block| {
            size += 1;
            jumps |= matches!(block.kind, BlockKind::Break | BlockKind::Continue | BlockKind::Return);
        });
        self.spend(size)?;
        if !jumps && !touches(block, |array| aliases.contains_key(&array)) {
            assigned(block).into_iter().for_each(|name| self.terms.forget(&mut flow.names, name));
            return Ok(vec![(Goto::Next, flow)]);
        }
        Ok(match &block.kind {
            BlockKind::State(state) => {
                let written = self.state(aliases, state, &block.label, &flow)?;
                if self.renewed_in != Some(flow.names.graph) {
                    flow.written = written;
                }
                vec![(Goto::Next, flow)]
            }
            BlockKind::Region(region) => self.region(aliases, region, flow)?,
            BlockKind::Loop(it) => self.loop_region(aliases, it, assigned(block), flow)?,
            BlockKind::Branches(branches) => {
                let mut exits = Exits::new();
                for (condition, region) in branches {
                    let Some(condition) = condition else {
                        exits.extend(self.region(aliases, region, flow)?);
                        return Ok(exits);
                    };
                    let taken = self.assume(flow.clone(), condition, true);
                    exits.extend(self.region(aliases, region, taken)?);
                    flow = self.assume(flow, condition, false);
                }
                exits.push((Goto::Next, flow));
                exits
            }
            BlockKind::Break => vec![(Goto::Break, flow)],
            BlockKind::Continue => vec![(Goto::Continue, flow)],
            BlockKind::Return => vec![(Goto::Return, flow)],
        })
    }

    fn cycle(
        &mut self,
        aliases: &Aliases,
        machine: &Machine<'a>,
        members: &[usize],
        round: &[Part],
        flow: Flow<'a>,
    ) -> Result<Exits<'a>, Reason> {
        let (head, is_member) = (members[0], BTreeSet::from_iter(members));
        let edges = members.iter().flat_map(|&block| machine.leaving(block));
        let edges: Vec<_> = edges.filter(|edge| is_member.contains(&edge.dst)).collect();
        let mut changed: Vec<_> =
            members.iter().flat_map(|&block| assigned(&machine.region.blocks[block])).collect();
        changed.extend(edges.iter().flat_map(|edge| edge.assignments.keys().map(String::as_str)));
        // A counter is set in the same way by each transition that starts a new round, and nowhere else.
        let closing: Vec<_> = edges.into_iter().filter(|edge| edge.dst == head).collect();
        let updates = closing.iter().take(1).flat_map(|edge| &edge.assignments).filter(|&(name, value)| {
            closing.iter().all(|edge| edge.assignments.get(name) == Some(value))
                && changed.iter().filter(|&other| other == name).count() == closing.len()
        });
        let updates: Vec<_> = updates.map(|(name, value)| (&**name, &**value)).collect();
        self.repeat(flow, &changed, &updates, Goto::Block(head), |proof, flow| {
            proof.parts(aliases, machine, round, head, flow)
        })
    }

    fn loop_region(
        &mut self,
        aliases: &Aliases,
        it: &'a Loop,
        mut changed: Vec<&'a str>,
        mut flow: Flow<'a>,
    ) -> Result<Exits<'a>, Reason> {
        for init in it.init.iter() {
            let value =
                code::assignment(init).map(|(name, text)| (name, self.terms.value(&flow.names, text)));
            for name in code::targets(init) {
                self.terms.forget(&mut flow.names, name);
                changed.iter().position(|&other| other == name).map(|at| changed.remove(at));
            }
            value.into_iter().for_each(|(name, value)| self.terms.assign(&mut flow.names, name, value));
        }
        let update = it.update.as_deref().and_then(code::assignment);
        let update = update.filter(|(name, _)| changed.iter().filter(|&other| other == name).count() == 1);
        let exits = self.repeat(flow, &changed, update.as_slice(), Goto::Continue, |proof, mut flow| {
            let mut exits = Exits::new();
            if let (false, Some(condition)) = (it.inverted, &it.condition) {
                exits.push((Goto::Break, proof.assume(flow.clone(), condition, false)));
                flow = proof.assume(flow, condition, true);
            }
            for (goto, flow) in proof.region(aliases, &it.body, flow)? {
                let goto = if goto == Goto::Next { Goto::Continue } else { goto };
                if goto == Goto::Continue && it.inverted {
                    let mut last = flow.clone();
                    changed.iter().for_each(|name| proof.terms.forget(&mut last.names, name));
                    exits.push((Goto::Break, last));
                }
                exits.push((goto, flow));
            }
            Ok(exits)
        })?;
        Ok(exits
            .into_iter()
            .map(|(to, flow)| (if to == Goto::Break { Goto::Next } else { to }, flow))
            .collect())
    }

    /// Runs a loop by running one `round` whose number is unknown. It goes on at `again`.
    fn repeat(
        &mut self,
        before: Flow<'a>,
        changed: &[&'a str],
        updates: &[(&'a str, &'a str)],
        again: Goto,
        round: impl FnOnce(&mut Self, Flow<'a>) -> Result<Exits<'a>, Reason>,
    ) -> Result<Exits<'a>, Reason> {
        let (now, mut flow, reads) = (self.terms.fresh(true), before.clone(), self.exposed.len());
        changed.iter().for_each(|name| self.terms.forget(&mut flow.names, name));
        self.terms.count(&before.names, &mut flow.names, updates, now);
        flow.guards.push([vec![Sum::var(now)]].into());
        let (ends, mut exits) = split(round(self, flow)?, again);
        let each = self.gather(ends).map(|end| added(&end.written, &before.written)).unwrap_or_default();

        let then = self.terms.fresh(true);
        let each: Vec<Shape> =
            each.iter().map(|all| all.iter().map(|sum| sum.renamed(now, then)).collect()).collect();
        let since = Sum::var(now).minus(&Sum::var(then));
        let mut earlier = Vec::new();
        for shape in &each {
            if vars(shape).all(|var| var == then || !self.terms.is_since(var, now)) {
                let rounds = [Sum::var(then), since.clone().shifted(-1)];
                earlier.extend(self.solver.hide(
                    [&shape[..], &rounds].concat(),
                    |var| var == then,
                    Slack::Fewer,
                ));
            }
        }
        for (set, reason) in self.exposed.split_off(reads) {
            let set = self.solver.without(set, &earlier);
            self.exposed.extend((!set.is_empty()).then_some((set, reason)));
        }

        // A round has surely run if no exit can be taken in it or before it.
        let mut rounds = vec![vec![Sum::var(then)]];
        for (_, exit) in &exits {
            let guards = exit.guards[before.guards.len()..].iter().map(|guard| &**guard);
            for left in self.solver.within(vec![vec![since.times(-1)]], guards) {
                let left =
                    self.solver.hide(left, |var| var != then && self.terms.is_since(var, now), Slack::More);
                rounds = self.solver.without(rounds, &left);
            }
        }
        let mut written = before.written.clone();
        for (shape, range) in each.iter().flat_map(|shape| rounds.iter().map(move |range| (shape, range))) {
            self.spend(1)?;
            if let Some(shape) = self.in_all_repeats(shape, range, &[then], now) {
                self.write(&mut written, shape);
            }
        }
        for (_, exit) in &mut exits {
            let mut own = added(&exit.written, &before.written);
            own.retain(|shape| !vars(shape).any(|var| self.terms.is_since(var, now)));
            exit.written = [&written[..], &own].concat();
            exit.guards.truncate(before.guards.len());
        }
        Ok(exits)
    }
}

/// The flows that go to `goto`, and the other exits.
fn split(exits: Exits<'_>, goto: Goto) -> (Vec<Flow<'_>>, Exits<'_>) {
    let (there, others): (Exits, Exits) = exits.into_iter().partition(|exit| exit.0 == goto);
    (there.into_iter().map(|exit| exit.1).collect(), others)
}
