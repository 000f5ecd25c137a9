//! The one place that builds the pager and tells it of buffers and work, as the runtime would.

use std::ops::Range;

use vramp_plan::order::{Mark, Marks, StreamId};
use vramp_plan::pager::{Allocation, Ask, Claim, Effort, Geometry, Pager, Refusal, RequestId};
use vramp_plan::policy::Policy;

pub fn new_pager(geometry: Geometry, policy: Policy) -> Pager {
    Pager::new(geometry, policy)
}

pub fn allocate(
    pager: &mut Pager,
    bytes: u64,
    align: u64,
    stream: Option<StreamId>,
) -> Result<Allocation, Refusal> {
    let ask = Ask { bytes, align, stream, tag: 0 };
    pager.allocate(ask, Effort::Quick).or_else(|_| pager.allocate(ask, Effort::Full))
}

/// Frees after the work on `stream`, or after all work if there is none.
pub fn free(pager: &mut Pager, start: u64, stream: Option<StreamId>) {
    let also_after = if stream.is_some() { Marks::default() } else { pager.clocks.unfinished() };
    assert_eq!(pager.free(start, stream, &also_after).expect("the buffer is live").start, start);
    assert!(pager.free(start, stream, &also_after).is_err(), "a double free went through");
}

/// Claims `ranges`, each of which lies in a live buffer.
pub fn hold(pager: &mut Pager, ranges: &[Range<u64>]) -> (Claim, Option<RequestId>) {
    let mut claim = Claim::default();
    for range in ranges {
        let buffer = pager.find(range.start).expect("an interior pointer names its buffer");
        assert_eq!(pager.find(buffer.start + buffer.bytes), Some(buffer), "one past the end");
        pager.name(&mut claim, buffer, range.clone());
    }
    let request = pager.hold(&mut claim, Some(0));
    (claim, request)
}

pub fn release(pager: &mut Pager, claim: &Claim, until: Option<Mark>) {
    until.into_iter().for_each(|mark| pager.clocks.submit(mark));
    pager.release(claim, until);
}
