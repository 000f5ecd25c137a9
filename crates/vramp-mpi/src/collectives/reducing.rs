//! The reductions: which go to vramp's own algorithms, and which bytes the others read and write.

use vramp_device::reduce;

use super::{Collective, Pattern, forward_with};
use crate::datatype::Datatype;
use crate::memory::{Lane, device_of};
use crate::reductions::{self, Kind, LEAST_BYTES};
use crate::shadow::{Flow, Parts, Shadow, may_need};
use crate::{Call, Error, Mpi, Result, Word};

/// No type that vramp reduces has more.
const MOST_ELEMENT_BYTES: u64 = 32;
/// Fewer elements, of any type, are left to the library.
const LEAST_COUNT: i64 = (LEAST_BYTES / MOST_ELEMENT_BYTES) as i64;

/// The count of the whole input. `count` is the argument, which for `MPI_Reduce_scatter` is an array.
///
/// # Safety
/// The arguments must be as MPI documents them.
#[inline]
unsafe fn whole_count(mpi: &Mpi, call: &Call, pattern: Pattern, count: Word, comm: Word) -> Result<i64> {
    Ok(match pattern {
        Pattern::ReduceScatter | Pattern::ReduceScatterBlock
            if count == 0 || mpi.narrow(comm) == mpi.comm_null =>
        {
            0
        }
        Pattern::ReduceScatter => {
            // SAFETY: the array has an element for each rank.
            (0..mpi.size(comm)?).fold(0, |sum, at| sum.saturating_add(unsafe { call.count_at(count, at) }))
        }
        Pattern::ReduceScatterBlock => call.count(count).saturating_mul(mpi.size(comm)? as i64),
        _ => call.count(count),
    })
}

/// Whether a reduction may be large enough for vramp's own algorithms. Every rank gives the same answer.
///
/// # Safety
/// The arguments must be as MPI documents them.
#[inline]
pub(super) unsafe fn is_worth_agreeing(
    mpi: &Mpi,
    call: &Call,
    pattern: Pattern,
    count: Word,
    comm: Word,
) -> bool {
    // SAFETY: as the caller promises.
    unsafe { whole_count(mpi, call, pattern, count, comm) }.is_ok_and(|whole| whole >= LEAST_COUNT)
}

impl Collective<'_> {
    /// How many items of the result a rank gets.
    ///
    /// # Safety
    /// The arguments must be as MPI documents them.
    unsafe fn share_of(&self, rank: usize) -> i64 {
        match (self.pattern, self.get("count")) {
            // SAFETY: the array has an element for each rank.
            (Pattern::ReduceScatter, counts @ 1..) => unsafe { self.call.count_at(counts, rank) },
            (_, count) => self.call.count(count),
        }
    }

    /// Offers a blocking reduction to vramp's own algorithms, and tells whether they have done it.
    ///
    /// # Safety
    /// The arguments must be as MPI documents them.
    unsafe fn reduce_on_devices(&self, mpi: &'static Mpi, whole: i64) -> Result<bool> {
        if whole < LEAST_COUNT || self.is_inter || self.find("request").is_some() {
            return Ok(false);
        }
        let [send, recv, datatype, op] = ["send", "recv", "datatype", "op"].map(|name| self.get(name));
        // SAFETY: as the caller promises.
        unsafe {
            let (size, root, share) =
                (mpi.size(self.comm)?, self.get("root") as u32 as usize, |rank| self.share_of(rank) as u64);
            let kind = match self.pattern {
                Pattern::Allreduce => Kind::All,
                Pattern::Reduce if root < size => Kind::Rooted(root),
                Pattern::Scan => Kind::Scan,
                Pattern::Exscan => Kind::Exscan,
                Pattern::ReduceScatter | Pattern::ReduceScatterBlock
                    if (0..size).all(|rank| self.share_of(rank) >= 0) =>
                {
                    Kind::Scatter(&share)
                }
                // The library says what is wrong.
                _ => return Ok(false),
            };
            reductions::run(mpi, kind, send, recv, whole as u64, datatype, op, self.comm)
        }
    }

    /// Does a reduction by vramp's own algorithms, or else gives the parts that its shadows need.
    ///
    /// # Safety
    /// The arguments must be as MPI documents them.
    pub(super) unsafe fn reduce(&self, mpi: &'static Mpi) -> Result<Option<[Parts; 2]>> {
        // SAFETY: as the caller promises.
        unsafe {
            let whole = whole_count(mpi, self.call, self.pattern, self.get("count"), self.comm)?;
            if self.reduce_on_devices(mpi, whole)? {
                Ok(None)
            } else if may_need(self.get("send")) || may_need(self.get("recv")) {
                self.reduced_parts(whole).map(Some)
            } else {
                Err(Error::NotOurs)
            }
        }
    }

    /// The parts of the send buffer and of the receive buffer.
    ///
    /// # Safety
    /// The arguments must be as MPI documents them.
    unsafe fn reduced_parts(&self, whole: i64) -> Result<[Parts; 2]> {
        let Collective { mpi, pattern, rank, .. } = *self;
        let (send, [mut sent, mut received]) = (self.get("send"), <[Parts; 2]>::default());
        let (gives, takes) =
            if pattern == Pattern::Reduce { (self.is_member(), self.is_root()) } else { (true, true) };
        if gives || takes {
            let datatype = &Datatype::of(mpi, self.get("datatype"))?;
            // SAFETY: as the caller promises.
            let share = unsafe { self.share_of(rank) };
            if gives {
                if send == mpi.in_place { &mut received } else { &mut sent }.add(
                    0,
                    whole,
                    datatype,
                    Flow::Send,
                )?;
            }
            if takes {
                let has_result = pattern != Pattern::Exscan || rank > 0;
                received.add(0, share, datatype, if has_result { Flow::Receive } else { Flow::Idle })?;
            }
        }
        Ok([sent, received])
    }
}

wrappers! { |mpi, call|
    fn MPI_Reduce_local | MPI_Reduce_local_c (input, output, count: Count, datatype, op) if (may_need(input) || may_need(output)) {
        let (items, devices) = (call.count(count), [output, input].map(device_of));
        let device = match devices {
            _ if items <= 0 || [0, mpi.in_place].iter().any(|odd| [input, output].contains(odd)) => None,
            [Some(a), Some(b)] if !std::ptr::eq(a, b) => None,
            [a, b] => a.or(b),
        };
        if let Some(device) = device
            && let Some((op, element)) = mpi.op(op).zip(mpi.element(datatype))
            && reduce::supports(op, element)
        {
            let lane = Lane::take(device)?;
            let queued = device.runtime.reduce(op, element, [input, output, output].map(|at| at as u64), items as u64, lane.queue);
            return lane.finish().and(queued.map_err(Into::into));
        }
        let shadow = |buffer, flow| Shadow::of(mpi, buffer, items, datatype, flow);
        let shadows = [("input", shadow(input, Flow::Send)?), ("output", shadow(output, Flow::Both)?)];
        forward_with(mpi, call, &[input, output, count, datatype, op], shadows)
    }
}
