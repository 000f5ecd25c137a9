//! The steps in which a transient holds a value that may still be read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::successors;
use std::ops::Range;

use super::{holds, hull};
use crate::outline::{Outline, Reach, Use};
use crate::symbolic::{Cuboid, Evaluator};
use crate::{Array, Lifetime};

/// How many earlier writes a read is compared with, and into how many pieces they may cut it.
const MAX_PIECES: usize = 64;

/// For each step, the first later one that control may reach without it.
pub fn sure_until(outline: &Outline) -> Vec<usize> {
    let mut skips = outline.skips.clone();
    skips.sort_by_key(|skip| Reverse(skip.start));
    let mut ends = BinaryHeap::from([Reverse(usize::MAX)]);
    let until = |step| {
        while let Some(skip) = skips.pop_if(|skip| skip.start <= step) {
            ends.push(Reverse(skip.end));
        }
        while ends.peek().is_some_and(|end| end.0 <= step) {
            ends.pop();
        }
        ends.peek().filter(|_| !outline.is_tangled).map_or(0, |end| end.0)
    };
    (0..outline.steps.len()).map(until).collect()
}

/// For a transient that is used, and whose lifetime is `Scope`, `State` or `SDFG`.
pub fn steps<'a>(
    outline: &Outline<'a>,
    evaluator: &mut Evaluator<'a>,
    sure_until: &[usize],
    array: &Array,
    allocated: &Range<usize>,
) -> Range<usize> {
    let placed = &outline.graphs[array.index.0];
    let usage = &placed.arrays[array.index.1];
    let (Some(first), Some(last)) = (usage.uses.first(), usage.uses.last()) else {
        return allocated.start..allocated.start + 1;
    };
    let used = first.step..last.step + 1;
    let mut live = used.clone();
    for access in &usage.uses {
        let operations = successors(access.operation, |&inner| outline.operations[inner].parent);
        for operation in operations.map(|operation| &outline.operations[operation]) {
            // A graph's parents come before it.
            if operation.graph >= array.index.0 || operation.is_threaded {
                let Reach { from, until } = operation.reach;
                live = hull(&live, &(from.unwrap_or(live.start)..until.unwrap_or(live.end)));
            }
        }
    }
    if usage.is_zeroed {
        live.start = live.start.min(allocated.start);
    }
    // The array is made anew each time that its graph runs, or its state if it has only one.
    let state = usage.sites.first().map(|site| &outline.states[site.state]);
    let is_fresh =
        |state: &&Range<usize>| holds(state, &used) && array.lifetime != Lifetime::Sdfg && !first.is_read;
    let home = state.filter(is_fresh).filter(|state| holds(state, allocated));
    let mut is_carried = None;
    for step in [first.step, last.step] {
        for repeat in successors(outline.steps[step].in_loop, |&inner| outline.loops[inner].parent) {
            let repeat = &outline.loops[repeat];
            if repeat.graph < array.index.0 || outline.sdfg.graphs[array.index.0].in_map {
                break;
            }
            let carries = || carries(outline, evaluator, sure_until, array, &usage.uses);
            let is_remade = home.is_some() && repeat.graph == array.index.0;
            if !holds(&repeat.steps, &used) || !is_remade && *is_carried.get_or_insert_with(carries) {
                live = hull(&live, &repeat.steps);
            }
        }
    }
    live
}

/// Whether some read may be of a value from an earlier round: one that no sure write before it has replaced.
fn carries<'a>(
    outline: &Outline<'a>,
    evaluator: &mut Evaluator<'a>,
    sure_until: &[usize],
    array: &Array,
    uses: &[Use],
) -> bool {
    let descriptor = &outline.sdfg.graphs[array.index.0].arrays[array.index.1];
    if descriptor.kind == "Stream" || !descriptor.members.is_empty() {
        return true;
    }
    let scope = outline.graphs[array.index.0].scope;
    let is_from_zero = descriptor.offset.iter().all(|offset| offset == "0");
    let whole = descriptor.shape.iter().map(|extent| Some((0, evaluator.bounds(extent, scope)?.1 - 1)));
    let whole = whole.collect::<Option<Cuboid>>().filter(|_| is_from_zero);
    let mut written: Vec<(usize, Cuboid)> = Vec::new();
    for access in uses {
        written.retain(|&(step, _)| access.step < sure_until[step]);
        let subset = access.subset.map(|subset| outline.subsets[subset]);
        if !access.is_read {
            if written.len() == MAX_PIECES {
                written.remove(0);
            }
            written.extend(
                subset.and_then(|(subset, scope)| Some((access.step, evaluator.filled(subset, scope)?))),
            );
            continue;
        }
        let read =
            subset.and_then(|(subset, scope)| evaluator.around(subset, scope)).or_else(|| whole.clone());
        let Some(read) = read else { return true };
        let mut rest = vec![read];
        for (_, cuboid) in written.iter().rev().filter(|&&(step, _)| step < access.step) {
            rest = rest.into_iter().flat_map(|piece| without(piece, cuboid)).collect();
            if rest.len() > MAX_PIECES {
                return true;
            }
        }
        if !rest.is_empty() {
            return true;
        }
    }
    false
}

/// The pieces of `whole` that lie outside `hole`.
fn without(mut whole: Cuboid, hole: &Cuboid) -> Vec<Cuboid> {
    let is_apart = whole.iter().zip(hole).any(|(a, b)| a.1 < b.0 || b.1 < a.0);
    if is_apart || whole.len() != hole.len() || whole.len() > MAX_PIECES {
        return vec![whole];
    }
    let mut pieces = Vec::new();
    for (axis, &(low, high)) in hole.iter().enumerate() {
        let (start, end) = whole[axis];
        for side in [(start, low - 1), (high + 1, end)].into_iter().filter(|side| side.0 <= side.1) {
            whole[axis] = side;
            pieces.push(whole.clone());
        }
        whole[axis] = (start.max(low), end.min(high));
    }
    pieces
}
