//! The queue of tasks, with the dependencies that follow from program order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use smallvec::SmallVec;

use super::Access;

/// The last task that wrote some data, and those that have read it since.
#[derive(Debug, Default)]
pub struct History {
    writer: Option<u64>,
    readers: Vec<u64>,
}

#[derive(Debug)]
struct Node<T> {
    /// Absent while it is taken out, and once it has ended.
    task: Option<T>,
    has_ended: bool,
    waits_for: u32,
    dependants: SmallVec<[u64; 2]>,
}

/// Tasks, numbered in program order, from the oldest that has not ended.
#[derive(Debug)]
pub struct Order<T> {
    first: u64,
    nodes: VecDeque<Node<T>>,
    ready: BinaryHeap<Reverse<u64>>,
    /// How many tasks the next one depends on.
    waits_for: u32,
}

impl<T> Default for Order<T> {
    fn default() -> Self {
        Order { first: 0, nodes: VecDeque::new(), ready: BinaryHeap::new(), waits_for: 0 }
    }
}

impl<T> Order<T> {
    /// The number below which all tasks have ended.
    pub fn first(&self) -> u64 {
        self.first
    }

    /// The number of the next task.
    pub fn end(&self) -> u64 {
        self.first + self.nodes.len() as u64
    }

    fn open(&mut self, number: u64) -> Option<&mut Node<T>> {
        self.nodes.get_mut(number.checked_sub(self.first)? as usize).filter(|node| !node.has_ended)
    }

    /// Declares one access of the next task, which names each data once.
    pub fn declare(&mut self, history: &mut History, access: Access) {
        let next = self.end();
        history.writer.into_iter().for_each(|writer| self.depend(next, writer));
        if access.writes() {
            history.readers.drain(..).for_each(|reader| self.depend(next, reader));
            history.writer = Some(next);
            return;
        }
        if history.readers.len() == history.readers.capacity() {
            history.readers.retain(|&reader| self.open(reader).is_some());
            history.readers.reserve(history.readers.len());
        }
        history.readers.push(next);
    }

    fn depend(&mut self, next: u64, earlier: u64) {
        if let Some(node) = self.open(earlier).filter(|node| node.dependants.last() != Some(&next)) {
            node.dependants.push(next);
            self.waits_for += 1;
        }
    }

    /// Adds the task whose accesses were just declared.
    pub fn push(&mut self, task: T) {
        let waits_for = std::mem::take(&mut self.waits_for);
        if waits_for == 0 {
            self.ready.push(Reverse(self.end()));
        }
        self.nodes.push_back(Node {
            task: Some(task),
            has_ended: false,
            waits_for,
            dependants: SmallVec::new(),
        });
    }

    /// Takes out the oldest task that is ready.
    pub fn take_ready(&mut self) -> Option<(u64, T)> {
        loop {
            let Reverse(number) = self.ready.pop()?;
            if let Some(task) = self.open(number).and_then(|node| node.task.take()) {
                return Some((number, task));
            }
        }
    }

    /// A task that is in the queue.
    pub fn get_mut(&mut self, number: u64) -> Option<&mut T> {
        self.open(number)?.task.as_mut()
    }

    /// Takes out a task that is in the queue, ready or not.
    pub fn take(&mut self, number: u64) -> T {
        self.open(number).and_then(|node| node.task.take()).expect("it is in the queue")
    }

    /// Puts a task back, until it is resumed or taken.
    pub fn put_back(&mut self, number: u64, task: T) {
        self.open(number).expect("it has not ended").task = Some(task);
    }

    /// Makes a task that was put back ready again.
    pub fn resume(&mut self, number: u64) {
        self.ready.push(Reverse(number));
    }

    /// Ends a task that is taken out.
    pub fn finish(&mut self, number: u64) {
        let node = self.open(number).expect("it ends once");
        node.has_ended = true;
        for dependant in std::mem::take(&mut node.dependants) {
            let node = self.open(dependant).expect("it has not begun");
            node.waits_for -= 1;
            if node.waits_for == 0 {
                self.ready.push(Reverse(dependant));
            }
        }
        while self.nodes.front().is_some_and(|node| node.has_ended) {
            self.nodes.pop_front();
            self.first += 1;
        }
    }

    /// The tasks that are in the queue, oldest first.
    pub fn queued(&self) -> impl Iterator<Item = &T> {
        self.nodes.iter().filter_map(|node| node.task.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_is_ready_just_when_no_earlier_open_one_conflicts() {
        for seed in 0..50 {
            let (mut rng, mut order) = (fastrand::Rng::with_seed(seed), Order::default());
            let (mut histories, mut open, mut taken) = (<[History; 4]>::default(), Vec::new(), Vec::new());
            for _ in 0..300 {
                let modes = [None, None, Some(Access::Read), Some(Access::Write), Some(Access::ReadWrite)];
                let task = [(); 4].map(|()| rng.choice(modes).unwrap());
                histories
                    .iter_mut()
                    .zip(task)
                    .for_each(|(it, mode)| mode.into_iter().for_each(|mode| order.declare(it, mode)));
                open.push((order.end(), task));
                order.push(());
                taken.extend(std::iter::from_fn(|| order.take_ready()).map(|(number, ())| number));
                for (index, (number, task)) in open.iter().enumerate() {
                    let clash = |(a, b): (&Option<Access>, &Option<Access>)| {
                        a.zip(*b).is_some_and(|(a, b)| a.writes() || b.writes())
                    };
                    let is_free =
                        open[..index].iter().all(|(_, earlier)| !earlier.iter().zip(task).any(clash));
                    assert_eq!(taken.contains(number), is_free, "seed {seed}, task {number}");
                }
                let ended = taken.swap_remove(rng.usize(..taken.len()));
                match rng.u8(..8) {
                    0 => taken.push(ended),
                    _ => {
                        order.finish(ended);
                        open.retain(|&(number, _)| number != ended);
                    }
                }
            }
        }
    }

    #[test]
    fn data_that_is_only_ever_read_remembers_few_readers() {
        let (mut order, mut history) = (Order::default(), History::default());
        for _ in 0..10_000 {
            order.declare(&mut history, Access::Read);
            order.push(());
            order.take_ready().into_iter().for_each(|(number, ())| order.finish(number));
        }
        assert!(history.readers.capacity() < 16);
    }
}
