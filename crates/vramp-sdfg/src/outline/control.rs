//! Lays out state machines, loops and branches.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::cycles::{Cycles, Part};
use super::{Binding, Counter, Exits, Outline, Place, Repeat, Source};
use crate::Result;
use crate::model::{BlockKind, Loop, Region};

/// A state machine that is being laid out.
struct Machine<'a> {
    region: &'a Region,
    cycles: Cycles<'a>,
    /// For each block, the steps after which control may come to it.
    arrivals: Vec<Vec<usize>>,
    /// The steps after which it may end.
    ends: Vec<usize>,
    /// The assignments that advance a counter: their transitions and names.
    counted: FxHashSet<(usize, &'a str)>,
}

impl<'a> Outline<'a> {
    pub(super) fn region(&mut self, region: &'a Region, place: Place<'a>, exits: &mut Exits) -> Result<()> {
        let (cycles, parts) = Cycles::arrange(region)?;
        self.is_tangled |= cycles.is_tangled && place.in_map.is_none();
        let mut arrivals = vec![Vec::new(); region.blocks.len()];
        if let Some(first) = arrivals.get_mut(region.start) {
            first.push(self.steps.len());
        }
        let mut machine =
            Machine { region, cycles, arrivals, ends: Vec::new(), counted: FxHashSet::default() };
        // Cycles are walked with a stack of their own, since they may nest deeply in each region.
        let mut open = vec![(parts.into_iter(), place)];
        while let Some((parts, place)) = open.last_mut() {
            let mut place = *place;
            match parts.next() {
                Some(Part::Block(block)) => self.block(&mut machine, block, place, exits)?,
                Some(Part::Cycle(members, parts)) => {
                    for counter in machine.counters(&members) {
                        place.scope = self.scope(place, Binding::Counter(counter));
                    }
                    self.open_loop(&mut place);
                    open.push((parts.into_iter(), place));
                }
                None => {
                    open.pop();
                    if !open.is_empty() {
                        self.close_loop(place);
                    }
                }
            }
        }
        self.skip_from(machine.ends);
        Ok(())
    }

    fn open_loop(&mut self, place: &mut Place) {
        self.loops.push(Repeat {
            graph: place.graph,
            steps: self.steps.len()..self.steps.len(),
            parent: place.in_loop,
        });
        place.in_loop = Some(self.loops.len() - 1);
    }

    fn close_loop(&mut self, place: Place) {
        self.loops[place.in_loop.expect("it was opened")].steps.end = self.steps.len();
    }

    fn block(
        &mut self,
        machine: &mut Machine<'a>,
        index: usize,
        place: Place<'a>,
        exits: &mut Exits,
    ) -> Result<()> {
        let block = &machine.region.blocks[index];
        let place = Place { block: &block.label, ..place };
        self.skip_from(std::mem::take(&mut machine.arrivals[index]));
        match &block.kind {
            BlockKind::State(state) => self.state(state, place)?,
            BlockKind::Region(body) => self.region(body, place, exits)?,
            BlockKind::Loop(repeat) => self.repeat(repeat, place, exits)?,
            BlockKind::Branches(branches) => {
                let conditions: Vec<_> = branches.iter().filter_map(|branch| branch.0.as_deref()).collect();
                self.code(place, None, &conditions)?;
                for (_, body) in branches {
                    let start = self.steps.len();
                    self.region(body, place, exits)?;
                    self.skip_from([start]);
                }
            }
            BlockKind::Break | BlockKind::Continue => exits.of_loop.push(self.steps.len()),
            BlockKind::Return => exits.of_graph.push(self.steps.len()),
        }
        self.leave(machine, index, place)
    }

    #[inline(never)]
    fn leave(&mut self, machine: &mut Machine<'a>, block: usize, place: Place<'a>) -> Result<()> {
        let outputs = machine.cycles.outputs[block].iter().map(|&t| (t, &machine.region.transitions[t]));
        let mut texts = Vec::new();
        for (index, transition) in outputs.clone() {
            texts.extend(transition.condition.as_deref());
            for (name, text) in &transition.assignments {
                texts.push(text);
                if !machine.counted.contains(&(index, name.as_str())) {
                    self.assign(place, name, text);
                }
            }
        }
        self.code(place, None, &texts)?;
        outputs.clone().for_each(|(_, transition)| machine.arrivals[transition.dst].push(self.steps.len()));
        if outputs.clone().all(|(_, transition)| transition.condition.is_some()) {
            machine.ends.push(self.steps.len());
        }
        Ok(())
    }

    fn assign(&mut self, place: Place, name: &'a str, text: &'a str) {
        self.sources.entry((place.graph, name)).or_default().push(Source::Assigned(text, place.scope));
    }

    fn repeat(&mut self, repeat: &'a Loop, mut place: Place<'a>, exits: &mut Exits) -> Result<()> {
        let [init, condition, update] =
            [&repeat.init, &repeat.condition, &repeat.update].map(|code| code.as_deref().unwrap_or(""));
        self.code(place, None, &[init])?;
        let assigned = |statement: &'a str| statement.split_once('=').map(|(name, text)| (name.trim(), text));
        match (assigned(init), assigned(update)) {
            (Some((name, start)), Some((same, next))) if name == same && !assigns(&repeat.body, name) => {
                place.scope = self.scope(place, Binding::Counter(Counter { name, start, condition, next }));
            }
            (init, update) => {
                init.into_iter().chain(update).for_each(|(name, text)| self.assign(place, name, text));
                // Its variable changes in some other way, which no expression gives.
                if let Some(name) = repeat.variable.as_deref() {
                    self.assign(place, name, "?");
                }
            }
        }
        self.open_loop(&mut place);
        let start = self.steps.len();
        self.code(place, None, &[condition])?;
        let outer = std::mem::take(&mut exits.of_loop);
        self.region(&repeat.body, place, exits)?;
        self.skip_from(std::mem::replace(&mut exits.of_loop, outer));
        self.code(place, None, &[update])?;
        self.skip_from([start]);
        self.close_loop(place);
        Ok(())
    }
}

fn assigns(body: &Region, name: &str) -> bool {
    let mut found = false;
    body.each_region(&mut |region| {
        found |= region.transitions.iter().any(|t| t.assignments.contains_key(name))
    });
    found
}

impl<'a> Machine<'a> {
    /// The symbols that are set on the one way into a cycle, tested on the one way on from its first block,
    /// and changed only on the way back to that block.
    fn counters(&mut self, members: &[usize]) -> Vec<Counter<'a>> {
        let (transitions, head) = (&self.region.transitions, members[0]);
        let inside: FxHashSet<_> = members.iter().collect();
        let entries = self.cycles.inputs[head].iter().map(|&t| &transitions[t]);
        let entries: Vec<_> = entries.filter(|t| !inside.contains(&t.src)).collect();
        let onward = self.cycles.outputs[head].iter().map(|&t| &transitions[t]);
        let onward: Vec<_> = onward.filter(|t| inside.contains(&t.dst)).collect();
        let ([entry], [onward], false) = (&entries[..], &onward[..], self.cycles.is_tangled) else {
            return Vec::new();
        };
        let condition = onward.condition.as_deref().unwrap_or("");
        let mut changes = BTreeMap::<&str, Vec<usize>>::new();
        for &index in members.iter().flat_map(|&block| &self.cycles.outputs[block]) {
            for name in
                transitions[index].assignments.keys().filter(|_| inside.contains(&transitions[index].dst))
            {
                changes.entry(name).or_default().push(index);
            }
        }
        let counter = |name: &'a str| {
            let changes = changes.remove(name)?;
            let (start, next) = (entry.assignments.get(name)?, &transitions[changes[0]].assignments[name]);
            let is_update =
                |&t: &usize| transitions[t].dst == head && transitions[t].assignments[name] == *next;
            changes.iter().all(is_update).then(|| {
                self.counted.extend(changes.iter().map(|&t| (t, name)));
                Counter { name, start, condition, next }
            })
        };
        crate::symbolic::words(condition).filter_map(counter).take(4).collect()
    }
}
