//! Large reductions on device memory, by vramp's own algorithms over the program's MPI.
//!
//! Which steps the ranks take depends only on arguments that MPI makes the same on all of them, and on what
//! they have agreed. How a step's bytes travel is up to its two ranks, and changes no bit of the result.

mod exchange;
mod links;
mod messages;
mod slots;
mod worker;

use vramp_device::Addr;
use vramp_device::reduce::supports;
use vramp_plan::collective::{Algorithm, Plan};

use self::exchange::Run;
use self::links::Links;
use self::messages::Channel;
use self::worker::Worker;
use crate::memory::device_of;
use crate::{Error, Mpi, Result, Word};

/// Smaller reductions are the MPI's own, on a copy in host memory. On a card that ranks share, the one wait
/// each way for that costs less than the several of any algorithm.
pub const LEAST_BYTES: u64 = 2 << 20;
/// The most scratch that a reduction takes.
const SEGMENT_BYTES: u64 = 32 << 20;

/// Who gets which part of a reduction.
#[derive(Clone, Copy)]
pub enum Kind<'a> {
    /// All ranks get all of it.
    All,
    /// This rank does.
    Rooted(usize),
    /// Each rank gets a block of this many elements.
    Scatter(&'a dyn Fn(usize) -> u64),
    /// Each gets that of the ranks up to itself.
    Scan,
    /// Each gets that of the ranks below it.
    Exscan,
}

/// Does a blocking reduction of `count` elements in all, unless it is better left to the library. Every rank
/// must call this, and all return the same.
///
/// # Safety
/// The arguments must be as MPI documents them.
#[allow(clippy::too_many_arguments)]
pub unsafe fn run(
    mpi: &Mpi,
    kind: Kind,
    send: Word,
    recv: Word,
    count: u64,
    datatype: Word,
    op: Word,
    comm: Word,
) -> Result<bool> {
    let Some((op, size)) = mpi.op(op).zip(mpi.data_bytes(datatype)) else { return Ok(false) };
    let bytes = count.saturating_mul(size);
    if !(LEAST_BYTES..1 << 62).contains(&bytes) || mpi.is_inter(comm)? {
        return Ok(false);
    }
    let (rank, ranks, is_in_place) = (mpi.rank(comm)?, mpi.size(comm)?, send == mpi.in_place);
    let has_output = match kind {
        Kind::All | Kind::Scan => true,
        Kind::Rooted(root) if root >= ranks => return Ok(false),
        Kind::Rooted(root) => rank == root,
        Kind::Scatter(count_of) => count_of(rank) > 0,
        Kind::Exscan => rank > 0,
    };
    let input = if is_in_place { recv } else { send };
    let output = if has_output { recv } else { input };
    let device = device_of(output).or_else(|| device_of(input));
    // The library says what is wrong with such buffers.
    let is_misused = [input, output].iter().any(|buffer| [0, mpi.in_place].contains(buffer))
        || (has_output && send == recv)
        || (is_in_place && !has_output && matches!(kind, Kind::Rooted(_)));
    // A type is known by its name, which a program may change on one rank.
    let ty = mpi.element(datatype).filter(|&ty| supports(op, ty) && !is_misused);
    let (Some(ty), [true, false]) = (ty, messages::any(mpi, comm, [device.is_some(), ty.is_none()])?) else {
        return Ok(false);
    };

    let (plan, segment) = (Plan::new(rank, ranks), SEGMENT_BYTES / ty.bytes());
    let plan = match kind {
        Kind::All => plan.allreduce(count, Algorithm::choose(bytes, ranks)),
        Kind::Rooted(root) => plan.reduce(count, root, segment),
        Kind::Scatter(count_of) => {
            let ends = (0..ranks).scan(0, |end, rank| {
                *end += count_of(rank);
                Some(*end)
            });
            plan.reduce_scatter(&[0].into_iter().chain(ends).collect::<Vec<_>>(), is_in_place, segment)
        }
        Kind::Scan | Kind::Exscan => plan.scan(count, matches!(kind, Kind::Scan), segment),
    };
    let (channel, mut worker) = (Channel::beside(mpi, comm)?, Worker::new(device, (op, ty)));
    let links = Links::agree(&channel, &plan.peers(), &mut worker)?;
    let buffers = [input as Addr, output as Addr, worker.scratch(plan.scratch * ty.bytes())];
    let mut run =
        Run { channel: &channel, links: &links, worker: &mut worker, buffers, rank, size: ty.bytes() };
    // SAFETY: the buffers are the call's, and the plan stays within them.
    plan.steps.iter().try_for_each(|step| unsafe { run.step(step) })?;

    // A rank that failed has gone on with its messages, so that none waits for it.
    let outcome = worker.finish();
    match messages::any(mpi, comm, [outcome.is_err()])? {
        [true] => outcome.and(Err(Error::Elsewhere)),
        [false] => Ok(true),
    }
}
