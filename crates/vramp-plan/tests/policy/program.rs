//! Writes a trace call by call, and replays it.

use vramp_plan::policy::Policy;
use vramp_plan::replay::{Replay, Setup, replay};
use vramp_plan::trace::{Event, Trace, Used};

pub const MIB: u64 = 1 << 20;

/// Kernels get through their buffers at this speed, which is about nine times the link's.
const BYTES_PER_NANOSECOND: u64 = 500;

/// A program on one stream.
#[derive(Default)]
pub struct Program {
    pub trace: Trace,
    /// How many launches had been made when each step ended.
    pub step_ends: Vec<u64>,
    sizes: Vec<u64>,
}

impl Program {
    pub fn allocate(&mut self, bytes: u64) -> u32 {
        self.trace.events.push(Event::Allocate { bytes, stream: 0 });
        self.sizes.push(bytes);
        self.sizes.len() as u32 - 1
    }

    pub fn free(&mut self, buffer: u32) {
        self.trace.events.push(Event::Free { buffer, stream: 0 });
    }

    pub fn launch(&mut self, operation: &str, buffers: &[u32]) {
        let names = &mut self.trace.operations;
        let operation = names.iter().position(|name| name == operation).unwrap_or_else(|| {
            names.push(operation.to_owned());
            names.len() - 1
        }) as u32;
        let nanos = buffers.iter().map(|&it| self.sizes[it as usize]).sum::<u64>() / BYTES_PER_NANOSECOND;
        let uses = buffers.iter().map(|&buffer| Used { buffer, part: None }).collect();
        self.trace.events.push(Event::Think { nanos: 10_000 });
        self.trace.events.push(Event::Launch { operation, stream: 0, uses, nanos });
    }

    /// Launches a kernel from `inputs` to a new buffer.
    pub fn compute(&mut self, operation: &str, inputs: &[u32], bytes: u64) -> u32 {
        let output = self.allocate(bytes);
        self.launch(operation, &[inputs, &[output]].concat());
        output
    }

    pub fn filled(&mut self, count: usize, bytes: u64) -> Vec<u32> {
        (0..count).map(|_| self.compute("fill", &[], bytes)).collect()
    }

    pub fn end_step(&mut self) {
        self.trace.events.push(Event::Sync { stream: None });
        self.step_ends.push(self.trace.launches());
    }
}

pub fn run(trace: &Trace, budget: u64, policy: Policy) -> Replay {
    replay(trace, Setup { vram: Some(budget), policy, ..Setup::default() }).unwrap()
}
