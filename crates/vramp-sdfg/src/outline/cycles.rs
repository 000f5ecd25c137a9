//! Orders a state machine's blocks so that each cycle is a run of them, and only its first is jumped back to.

use crate::limits::MAX_NESTING;
use crate::model::Region;
use crate::{Error, Result};

pub enum Part {
    Block(usize),
    /// Its blocks, from the one that it starts at, and the same in order.
    Cycle(Vec<usize>, Vec<Part>),
}

pub struct Cycles<'a> {
    region: &'a Region,
    /// The transitions that enter each block.
    pub inputs: Vec<Vec<usize>>,
    /// The transitions that leave each block.
    pub outputs: Vec<Vec<usize>>,
    /// Whether a cycle is entered at a block other than its first.
    pub is_tangled: bool,
    /// How many cycles each block is known to be in, plus one once it has been placed among those.
    levels: Vec<usize>,
}

impl<'a> Cycles<'a> {
    pub fn arrange(region: &'a Region) -> Result<(Self, Vec<Part>)> {
        let count = region.blocks.len();
        let (mut inputs, mut outputs) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        for (index, transition) in region.transitions.iter().enumerate() {
            inputs[transition.dst].push(index);
            outputs[transition.src].push(index);
        }
        let mut cycles = Cycles { region, inputs, outputs, is_tangled: false, levels: vec![0; count] };
        let parts = cycles.split(&cycles.reverse_postorder(), 0)?;
        Ok((cycles, parts))
    }

    fn reverse_postorder(&self) -> Vec<usize> {
        let count = self.region.blocks.len();
        let (mut order, mut is_seen) = (Vec::new(), vec![false; count]);
        let roots = (0..count).rev().chain((count > 0).then_some(self.region.start));
        let mut pending: Vec<_> = roots.map(|block| (block, false)).collect();
        while let Some((block, is_done)) = pending.pop() {
            if is_done {
                order.push(block);
            } else if !std::mem::replace(&mut is_seen[block], true) {
                pending.push((block, true));
                pending.extend(self.outputs[block].iter().map(|&t| (self.region.transitions[t].dst, false)));
            }
        }
        order.reverse();
        order
    }

    /// Kosaraju's algorithm, and again within each component without its first block.
    fn split(&mut self, blocks: &[usize], level: usize) -> Result<Vec<Part>> {
        if level > MAX_NESTING {
            return Err(Error::Limit {
                what: "the nesting of state cycles".into(),
                limit: MAX_NESTING as u64,
            });
        }
        let rank: rustc_hash::FxHashMap<_, _> =
            blocks.iter().enumerate().map(|(i, &block)| (block, i)).collect();
        let region = self.region;
        let source = |transition: &usize| region.transitions[*transition].src;
        let mut parts = Vec::new();
        for &head in blocks {
            if self.levels[head] > level {
                continue;
            }
            self.levels[head] += 1;
            let (mut members, mut done) = (vec![head], 0);
            while let Some(&block) = members.get(done) {
                for before in self.inputs[block].iter().map(source) {
                    if rank.contains_key(&before) && self.levels[before] == level {
                        self.levels[before] += 1;
                        members.push(before);
                    }
                    self.is_tangled |= block != head && rank.get(&before).is_none_or(|&r| r < rank[&head]);
                }
                done += 1;
            }
            if members.len() == 1 && !self.inputs[head].iter().any(|t| source(t) == head) {
                parts.push(Part::Block(head));
                continue;
            }
            members.sort_by_key(|block| rank[block]);
            let mut inner = self.split(&members[1..], level + 1)?;
            inner.insert(0, Part::Block(head));
            parts.push(Part::Cycle(members, inner));
        }
        Ok(parts)
    }
}
