//! A complete search for a plan within a given size.
//!
//! If there is a plan, there is one in which no block can sink: each rests on the ground or on another. The
//! search builds those from the ground up. It takes a block that could go lowest, and either puts it there or
//! notes that it must rest on one that is still open. Open blocks that no longer overlap are solved apart.
//!
//! An early mistake can take very long to refute, so runs are short and start anew with other preferences.
//! What they keep is the states that have failed, and the sections that were to blame.

mod bounds;

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::part::{Part, overlapping_runs};
use bounds::Bounds;

/// About 32 MiB of them.
const MOST_FAILURES: usize = 900_000;
const STEPS_PER_POLL: u64 = 32;

/// A block that has no offset yet.
#[derive(Clone, Copy, Debug)]
struct Open {
    /// Its offset if it rested on the blocks that are placed.
    support: i64,
    /// Its offset is at least this. Above `support`, it *floats*: it must rest on a block that is still open.
    least: i64,
    size: i64,
    block: u32,
    start: u32,
    end: u32,
}

impl Open {
    fn sections(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    fn floats(&self) -> bool {
        self.least > self.support
    }
}

/// The open block to place next.
#[derive(Clone, Copy, Default)]
struct Choice {
    at: usize,
    /// Whether there is a plan with it elsewhere, if there is none with it there.
    has_alternative: bool,
}

/// Open blocks that overlap, sorted by start, and the choice that is being tried among them.
#[derive(Default)]
struct Node {
    open: Vec<Open>,
    key: u128,
    choice: Choice,
    /// What that choice leaves to be solved.
    rest: Vec<Vec<Open>>,
}

/// How a run ended.
pub enum Answer {
    Plan(Vec<i64>),
    Impossible,
    Unknown,
}

/// One thread's search of a part.
pub struct Exact<'a> {
    part: &'a Part,
    bounds: Bounds,
    /// The largest size in which each state has no plan.
    failures: FxHashMap<u128, u64>,
}

/// What one run prefers among the blocks that can go lowest.
struct Taste {
    blocks: Vec<f32>,
    /// For each end that touches the side of its valley, and for each that is level with it on top.
    flush: f32,
    level: f32,
}

impl<'a> Exact<'a> {
    /// Whether a part is small enough. Memory goes with the square of its blocks, and a step with its cells.
    pub fn suits(part: &Part) -> bool {
        part.blocks.len() <= 2048
    }

    pub fn new(part: &'a Part) -> Self {
        Exact { part, bounds: Bounds::new(part.sections), failures: FxHashMap::default() }
    }

    /// Looks for a plan of at most `bytes`, for so many `steps` or until it should `stop`.
    pub fn run(
        &mut self,
        bytes: u64,
        steps: u64,
        rng: &mut fastrand::Rng,
        stop: &dyn Fn() -> bool,
    ) -> Answer {
        let blocks = &self.part.blocks;
        self.bounds.start(self.part, bytes, rng);
        let preferences = self.part.preferences(rng.f32().powi(3), rng.f32().powi(2) / 2.0, rng);
        let taste = Taste { blocks: preferences, flush: rng.f32(), level: 2.0 * rng.f32() };
        let all = (0..).zip(blocks).map(|(block, one)| Open {
            support: 0,
            least: 0,
            size: one.size,
            block,
            start: one.start,
            end: one.end,
        });
        let mut path = vec![Node { rest: vec![all.collect()], ..Node::default() }];
        let (mut offsets, mut has_failed) = (vec![0; blocks.len()], false);
        for step in 1..=steps {
            if step % STEPS_PER_POLL == 0 && stop() {
                break;
            }
            if has_failed {
                if !self.back_up(&mut path, bytes) {
                    return Answer::Impossible;
                }
            } else if !descend(&mut path) {
                return Answer::Plan(offsets);
            }
            let node = path.last_mut().expect("both ways end at a node");
            let is_known = self.failures.get(&node.key).is_some_and(|&failed| failed >= bytes);
            has_failed = is_known || !self.bounds.tighten(blocks, &mut node.open);
            if !has_failed {
                node.choice = self.choose(&node.open, &taste);
                let one = node.open[node.choice.at];
                offsets[one.block as usize] = one.least;
                node.rest = self.place(&node.open, node.choice.at);
            }
        }
        Answer::Unknown
    }

    /// Drops the failed node, and those above it that have no alternative. The next one's choice is ruled out.
    fn back_up(&mut self, path: &mut Vec<Node>, bytes: u64) -> bool {
        if self.failures.len() > MOST_FAILURES {
            self.failures.clear();
        }
        while let Some(failed) = path.pop() {
            let Some(Node { open, choice, .. }) = path.last_mut() else { break };
            self.failures.entry(failed.key).and_modify(|most| *most = bytes.max(*most)).or_insert(bytes);
            if choice.has_alternative {
                // Its twins would fail there too.
                let blocks = &self.part.blocks;
                let shape = |one: &Open| {
                    let block = &blocks[one.block as usize];
                    (one.start, one.end, one.least, block.bytes, block.alignment)
                };
                let chosen = shape(&open[choice.at]);
                open.iter_mut().filter(|one| shape(one) == chosen).for_each(|twin| twin.least += 1);
                return true;
            }
        }
        false
    }

    /// Works on the lowest section. Among equals it takes one that has often failed and has few candidates.
    fn choose(&mut self, open: &[Open], taste: &Taste) -> Choice {
        let lowest = open.iter().map(|one| one.least).min().unwrap_or(0);
        let candidates = || open.iter().enumerate().filter(move |(_, one)| one.least == lowest);
        let span = self.bounds.span.clone();
        // On level ground, a block that spans all the others can always move beneath them.
        if self.bounds.can_shift
            && candidates().count() == open.len()
            && let Some(at) = open.iter().position(|one| one.sections() == span)
        {
            return Choice { at, has_alternative: false };
        }
        let section = self.bounds.hardest(candidates().map(|(_, one)| one.sections()));
        let worth = |one: &Open| {
            let sides = [one.sections().start.wrapping_sub(1), one.sections().end];
            let side_worth = |side| match self.bounds.floor(side) {
                Some(floor) if floor == lowest => 0.0,
                Some(floor) if floor == lowest + one.size => taste.flush + taste.level,
                _ => taste.flush,
            };
            taste.blocks[one.block as usize] + sides.map(side_worth).iter().sum::<f32>()
        };
        let there = candidates().filter(|(_, one)| one.sections().contains(&section));
        let (at, _) = there.max_by(|a, b| worth(a.1).total_cmp(&worth(b.1))).expect("it has a candidate");
        Choice { at, has_alternative: true }
    }

    /// The groups that are left open when one block is placed. The smallest is last, and is solved first.
    fn place(&self, open: &[Open], at: usize) -> Vec<Vec<Open>> {
        let (one, mut rest) = (open[at], [&open[..at], &open[at + 1..]].concat());
        for other in rest.iter_mut().filter(|other| other.start < one.end && one.start < other.end) {
            let top = self.part.blocks[other.block as usize].aligned(one.least + one.size);
            (other.support, other.least) = (other.support.max(top), other.least.max(top));
        }
        let mut runs = overlapping_runs(rest.iter().map(Open::sections));
        if runs.len() == 1 {
            return vec![rest];
        }
        runs.sort_by_key(|run| usize::MAX - run.len());
        runs.into_iter().map(|run| rest[run].to_vec()).collect()
    }
}

/// Goes on to the next group that is left to be solved, if there is one.
fn descend(path: &mut Vec<Node>) -> bool {
    while let Some(node) = path.last_mut() {
        if let Some(open) = node.rest.pop() {
            path.push(Node { key: key(&open), open, ..Node::default() });
            return true;
        }
        path.pop();
    }
    false
}

/// Wide enough that two states never share one in practice, since "cannot fit" rests on it.
fn key(open: &[Open]) -> u128 {
    let words = open.iter().flat_map(|one| [one.block.into(), one.support, one.least]);
    words.fold(1, |key: u128, word: i64| {
        (key ^ word as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).rotate_left(61)
    })
}
