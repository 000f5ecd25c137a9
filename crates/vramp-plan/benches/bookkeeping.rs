//! The pager's own CPU time for each launch of a repeating job that pages, at three scales.
//! Steps and kernels end at once, so all of the time is bookkeeping.

use std::time::Instant;

use vramp_plan::order::{Mark, Marks, StreamId};
use vramp_plan::pager::{Ask, Claim, Effort, Geometry, Outcome, Pager, Progress, RequestId};
use vramp_plan::policy::Policy;

const GIB: u64 = 1 << 30;
const WARM_UP_ROUNDS: usize = 3;
const TIMED_ROUNDS: usize = 9;

/// A pager's driver that does nothing else.
struct Driver {
    pager: Pager,
    stream: StreamId,
    steps: u64,
}

impl Driver {
    fn run_steps(&mut self, request: Option<RequestId>) {
        if let Some(request) = request {
            while self.pager.progress(request) != Progress::Ready {
                assert!(self.run_step(), "a request is stuck");
            }
            self.pager.grant(request);
        }
        while self.pager.is_paging() && self.run_step() {}
    }

    fn run_step(&mut self) -> bool {
        let Some(step) = self.pager.next_step() else { return false };
        self.steps += 1;
        // Every page looks changed, which takes the most steps.
        self.pager.finish(&step, Outcome::Done(Some([self.steps, 0])));
        true
    }

    fn allocate(&mut self, bytes: u64) -> u64 {
        let ask = Ask { bytes, align: 1, stream: Some(self.stream), tag: 0 };
        let found =
            self.pager.allocate(ask, Effort::Quick).or_else(|_| self.pager.allocate(ask, Effort::Full));
        let allocation = found.expect("host memory has room");
        self.run_steps(allocation.request);
        allocation.start
    }

    fn free(&mut self, start: u64) {
        self.pager.free(start, Some(self.stream), &Marks::default()).expect("it is live");
    }

    fn launch(&mut self, operation: u64, starts: &[u64]) {
        let mut claim = Claim::default();
        for &start in starts {
            let buffer = self.pager.find(start).expect("it is live");
            self.pager.name(&mut claim, buffer, start..start + buffer.bytes);
        }
        let request = self.pager.hold(&mut claim, Some(operation));
        self.run_steps(request);
        let mark = Mark { stream: self.stream, ticket: self.pager.clocks.now(self.stream).ticket + 1 };
        self.pager.clocks.submit(mark);
        self.pager.release(&claim, Some(mark));
        self.pager.clocks.pass(mark);
    }

    /// A step of training. Each layer has a weight, a moment, and an activation or a gradient.
    fn train(&mut self, layers: &[[u64; 2]], bytes: u64) {
        let mut values = vec![self.allocate(bytes)];
        for (index, &[weight, _]) in layers.iter().enumerate() {
            let [product, output] = [(); 2].map(|()| self.allocate(bytes));
            self.launch(0, &[values[index], weight, product]);
            self.launch(1, &[product, output]);
            self.free(product);
            values.push(output);
        }
        for (index, &[weight, _]) in layers.iter().enumerate().rev() {
            let gradient = self.allocate(bytes);
            self.launch(2, &[values[index + 1], values[index], weight, gradient]);
            self.free(std::mem::replace(&mut values[index + 1], gradient));
        }
        for (&[weight, moment], &gradient) in layers.iter().zip(&values[1..]) {
            self.launch(3, &[weight, moment, gradient]);
        }
        values.into_iter().for_each(|start| self.free(start));
    }
}

/// Prints the fastest round of a job whose `buffers` take one and a half times `budget`.
fn measure(buffers: u64, budget: u64, policy: Policy) {
    let mut pager = Pager::new(Geometry::new(budget, 4 * budget, 2 << 20), policy);
    let stream = pager.clocks.add_stream();
    let (mut driver, bytes) = (Driver { pager, stream, steps: 0 }, budget * 3 / 2 / buffers);
    let layers: Vec<_> = (0..buffers / 3).map(|_| [(); 2].map(|()| driver.allocate(bytes))).collect();
    (0..WARM_UP_ROUNDS).for_each(|_| driver.train(&layers, bytes));
    let round = |_| {
        let (launches, steps, start) = (driver.pager.counters().launches, driver.steps, Instant::now());
        driver.train(&layers, bytes);
        let (time, launches) = (start.elapsed(), (driver.pager.counters().launches - launches) as f64);
        (time.as_secs_f64() * 1e6 / launches, (driver.steps - steps) as f64 / launches)
    };
    let (micros, steps) =
        (0..TIMED_ROUNDS).map(round).min_by(|a, b| a.0.total_cmp(&b.0)).expect("rounds ran");
    assert!(steps > 0.0, "it did not page");
    println!("{policy:>8}{buffers:>14}{:>13}{micros:>14.2}{steps:>17.2}", budget / GIB);
}

fn main() {
    println!("  Policy  Live buffers  Budget, GiB  us a launch   Steps a launch");
    for policy in [Policy::Predict, Policy::Lru] {
        for (buffers, gib) in [(1500, 16), (15_000, 16), (15_000, 160)] {
            measure(buffers, gib * GIB, policy);
        }
    }
}
