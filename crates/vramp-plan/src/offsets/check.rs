//! Checks a plan. It shares no code with the search, so that a mistake there cannot hide itself.

use std::collections::BTreeMap;

use super::Problem;
use crate::trace::quoted;

/// What is wrong with a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum Fault {
    #[error("{buffers} buffers have {offsets} offsets")]
    Count { buffers: usize, offsets: usize },
    #[error("the offset of {}, {offset}, is no multiple of its alignment, {alignment}", quoted(.id))]
    Misaligned { id: String, offset: u64, alignment: u64 },
    #[error("{} at offset {offset} ends past byte {capacity}", quoted(.id))]
    Outside { id: String, offset: u64, capacity: u64 },
    #[error("{} and {} overlap: both hold byte {byte} at time {time}", quoted(.first), quoted(.second))]
    Overlap { first: String, second: String, byte: u64, time: i64 },
}

/// Gives the size of the block, if every buffer is aligned, ends within `capacity`, and shares no byte
/// with another while both are live. It takes O(n log n) time.
pub fn check(problem: &Problem, offsets: &[u64], capacity: u64) -> Result<u64, Fault> {
    let (buffers, id) = (problem.lifetimes(), |index: usize| problem.ids()[index].clone());
    if buffers.len() != offsets.len() {
        return Err(Fault::Count { buffers: buffers.len(), offsets: offsets.len() });
    }
    let (mut peak, mut changes) = (0, Vec::new());
    for (index, (buffer, &offset)) in buffers.iter().zip(offsets).enumerate() {
        if !offset.is_multiple_of(buffer.alignment) {
            return Err(Fault::Misaligned { id: id(index), offset, alignment: buffer.alignment });
        }
        let end = offset.checked_add(buffer.size).filter(|&end| end <= capacity);
        peak = peak.max(end.ok_or_else(|| Fault::Outside { id: id(index), offset, capacity })?);
        if buffer.size > 0 && buffer.lower < buffer.upper {
            changes.extend([(buffer.lower, true, index), (buffer.upper, false, index)]);
        }
    }
    // At each time, ends come before starts.
    changes.sort_unstable();
    let mut live = BTreeMap::<u64, usize>::new();
    for (time, starts, index) in changes {
        let offset = offsets[index];
        if !starts {
            live.remove(&offset);
            continue;
        }
        // Live buffers are disjoint, so of those that start below this one's end, the last ends highest.
        if let Some((&start, &other)) = live.range(..offset + buffers[index].size).next_back()
            && start + buffers[other].size > offset
        {
            return Err(Fault::Overlap {
                first: id(other),
                second: id(index),
                byte: start.max(offset),
                time,
            });
        }
        live.insert(offset, index);
    }
    Ok(peak)
}
