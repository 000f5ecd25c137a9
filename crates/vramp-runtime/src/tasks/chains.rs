//! Running a chain of tasks on the same data as one piece of work.
//!
//! An event after a kernel can cost as much as its launch. A task needs none if all that waits for it waits for
//! the next task too, so no overlap is lost.

use super::dispatch::Dispatcher;
use super::job::{Accesses, Job, Work, call, failure};
use super::run::addresses;
use super::streams::Lane;
use super::{Access, Frame};
use crate::{Error, Operation, Use};

/// The most tasks that follow a chain's first.
const LONGEST: u64 = 63;

/// How far a chain came.
pub(super) struct Ran {
    /// The number of its last task whose body ran.
    pub last: u64,
    /// Why that one failed, if it did.
    pub failure: Option<Error>,
}

impl Dispatcher {
    /// The number of the last task that can run with `first`, and what they all do to their data.
    pub(super) fn chain_from(&mut self, number: u64, first: &Job) -> (u64, Accesses) {
        let (mut last, mut all) = (number, first.accesses.clone());
        while last - number < LONGEST && matches!(first.work, Work::Task(..)) {
            let Some(next) = self.order.get_mut(last + 1) else { break };
            let is_alike = matches!(next.work, Work::Task(..))
                && next.site == first.site
                && next.accesses.len() == all.len();
            let mut conflicts = false;
            let follows = |&(id, _): &(_, Access)| {
                // The chain's uses of the data come first, so no earlier task can be holding the next one back.
                let mut uses = self.data[&id].uses.range((last - number) as usize..);
                let (Some(&(a, _, earlier)), Some(&(b, _, later))) = (uses.next(), uses.next()) else {
                    return false;
                };
                conflicts |= earlier.writes() || later.writes();
                let is_overwritten =
                    later.writes() || uses.next().is_some_and(|(_, _, third)| third.writes());
                (a, b) == (last, last + 1) && (is_overwritten || !earlier.writes())
            };
            if !(is_alike && all.iter().all(follows) && conflicts) {
                break;
            }
            all.iter_mut().zip(&next.accesses).for_each(|((_, all), (_, later))| *all = all.then(*later));
            last += 1;
        }
        (last, all)
    }

    /// Runs the bodies of `first` and of the tasks after it up to `last`, until one fails.
    pub(super) fn run_chain(
        &mut self,
        (number, first): (u64, &mut Job),
        last: u64,
        lane: Lane,
        uses: &[Use],
    ) -> Ran {
        let (site, mut ran) = (first.site, Ran { last: number, failure: None });
        let Dispatcher { order, data, streams, .. } = self;
        let submitted = streams.submit((site, lane), Operation::keyed(0, "task"), uses, |stream| {
            for link in number..=last {
                let job =
                    if link == number { &mut *first } else { order.get_mut(link).expect("it is queued") };
                let Work::Task(Some(body), declared) = &mut job.work else {
                    unreachable!("a chain has only tasks")
                };
                let frame = Frame {
                    member: Some(site),
                    stream: Some(stream),
                    addresses: &addresses(data, declared, site),
                };
                let current =
                    streams.runtime(site).device().make_current().map_err(|error| error.to_string());
                let outcome = current.and_then(|()| call(body, &frame));
                ran = Ran { last: link, failure: outcome.err().map(|cause| failure(&job.name, cause)) };
                if ran.failure.is_some() {
                    break;
                }
            }
        });
        Ran { failure: ran.failure.or(submitted.err()), ..ran }
    }
}
