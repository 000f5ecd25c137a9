//! When each array holds a value, and when DaCe's code has it allocated.

mod allocated;
mod live;

use std::ops::Range;

use serde::Serialize;

use crate::outline::Outline;
use crate::symbolic::Evaluator;
use crate::{Array, Result, Sdfg, Symbols};

/// A program's memory over time.
#[derive(Clone, Debug)]
pub struct Liveness {
    /// The names of its steps in program order: kernels, copies, tasklets and conditions. Never empty.
    pub steps: Vec<String>,
    /// The arrays that own memory. Left out are views, transients that nothing uses, and a kernel's
    /// registers and shared memory.
    pub buffers: Vec<Buffer>,
}

/// An array that owns memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Its name, graph and bytes.
    pub array: Array,
    /// Where it lies.
    pub memory: Memory,
    /// The steps in which it holds a value. Arrays whose ranges are disjoint may share memory.
    pub live: Range<usize>,
    /// The steps in which the code that DaCe generates holds its memory. They include `live`.
    pub allocated: Range<usize>,
}

/// Where an array lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Memory {
    /// Storage `GPU_Global`.
    Gpu,
    /// Any other.
    Host,
}

/// Which of a buffer's two ranges counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// [`Buffer::live`].
    Live,
    /// [`Buffer::allocated`].
    Allocated,
}

/// The step with the most bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peak {
    /// How many.
    pub bytes: u64,
    /// The first step that has them.
    pub step: usize,
    /// The indices of the buffers there, largest first.
    pub buffers: Vec<usize>,
}

impl Buffer {
    /// The steps in which it counts.
    pub(crate) fn steps(&self, measure: Measure) -> Range<usize> {
        match measure {
            Measure::Live => self.live.clone(),
            Measure::Allocated => self.allocated.clone(),
        }
    }

    fn is_in(&self, memory: Option<Memory>) -> bool {
        memory.is_none_or(|memory| memory == self.memory)
    }
}

impl Liveness {
    /// The bytes at each step, in one memory or in both.
    pub fn timeline(&self, measure: Measure, memory: Option<Memory>) -> Vec<u64> {
        let mut changes = vec![0; self.steps.len() + 1];
        for buffer in self.buffers.iter().filter(|buffer| buffer.is_in(memory)) {
            changes[buffer.steps(measure).start] += buffer.array.bytes as i64;
            changes[buffer.steps(measure).end] -= buffer.array.bytes as i64;
        }
        let sums = changes[..self.steps.len()].iter().scan(0, |sum, change| {
            *sum += change;
            Some(*sum as u64)
        });
        sums.collect()
    }

    /// The peak of one memory, or of both together.
    pub fn peak(&self, measure: Measure, memory: Option<Memory>) -> Peak {
        let timeline = self.timeline(measure, memory).into_iter().enumerate();
        let (step, bytes) = timeline.rev().max_by_key(|&(_, bytes)| bytes).unwrap_or_default();
        let is_there = |buffer: &Buffer| buffer.is_in(memory) && buffer.steps(measure).contains(&step);
        let mut buffers: Vec<_> = (0..self.buffers.len()).filter(|&i| is_there(&self.buffers[i])).collect();
        buffers.sort_by_key(|&i| std::cmp::Reverse(self.buffers[i].array.bytes));
        Peak { bytes, step, buffers }
    }
}

/// Works out when each array is live and when it is allocated.
pub fn liveness(sdfg: &Sdfg, symbols: &Symbols) -> Result<Liveness> {
    let outline = Outline::new(sdfg)?;
    let mut evaluator = Evaluator::for_indices(&outline, symbols);
    let (sure_until, mut buffers) = (live::sure_until(&outline), Vec::new());
    for array in crate::arrays::count(&outline, symbols)? {
        let usage = &outline.graphs[array.index.0].arrays[array.index.1];
        let is_used = array.referenced || usage.is_named;
        let is_constant = sdfg.graphs[array.index.0].constants.contains_key(&array.name);
        let is_on_chip = match array.storage.as_str() {
            "GPU_Shared" => true,
            "Default" | "Register" => array.referenced && usage.sites.iter().all(|site| site.on_gpu),
            _ => false,
        };
        if array.view || array.transient && (!is_used || is_constant || is_on_chip) {
            continue;
        }
        let (mut live, mut allocated) = (0..outline.steps.len(), 0..outline.steps.len());
        if array.transient && !array.lifetime.is_whole_program() {
            allocated = allocated::steps(&outline, &array);
            live = live::steps(&outline, &mut evaluator, &sure_until, &array, &allocated);
            allocated = hull(&allocated, &live);
        }
        let memory = if array.storage == "GPU_Global" { Memory::Gpu } else { Memory::Host };
        buffers.push(Buffer { array, memory, live, allocated });
    }
    let name = |step: &crate::outline::Step| {
        let graph = if step.graph == 0 { "" } else { &sdfg.graphs[step.graph].name };
        Vec::from_iter([graph, step.block, step.label].into_iter().filter(|part| !part.is_empty()))
            .join(" / ")
    };
    Ok(Liveness { steps: outline.steps.iter().map(name).collect(), buffers })
}

fn hull(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}

fn holds(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}
