//! Collectives through shadows. Every rank makes the program's own call, wherever its buffers are.

mod calls;
mod exchanges;
mod reducing;

use reducing::is_worth_agreeing;

use crate::shadow::{Parts, Shadow};
use crate::{Call, Error, Mpi, Result, Word, requests};

/// Who sends what to whom. The `v` and `w` calls differ only in where their blocks lie.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    NeighbourAllgather,
    NeighbourAlltoall,
    Allreduce,
    Reduce,
    Scan,
    Exscan,
    ReduceScatterBlock,
    ReduceScatter,
}

/// One rank's call.
struct Collective<'a> {
    mpi: &'a Mpi,
    call: &'a Call,
    pattern: Pattern,
    arguments: &'a [Word],
    comm: Word,
    rank: usize,
    is_inter: bool,
}

impl Collective<'_> {
    fn find(&self, name: &str) -> Option<Word> {
        self.call.named(name, self.arguments)
    }

    /// An argument, or 0 if the call has none of this name.
    fn get(&self, name: &str) -> Word {
        self.find(name).unwrap_or(0)
    }

    fn is_root(&self) -> bool {
        self.get("root") as i32 == if self.is_inter { self.mpi.root } else { self.rank as i32 }
    }

    /// Whether it exchanges data with the root. Of the root's own group, on an inter-communicator none does.
    fn is_member(&self) -> bool {
        self.get("root") as i32 >= 0
    }

    fn is_persistent(&self) -> bool {
        self.find("info").is_some()
    }
}

/// Makes a call with a shadow for each of its buffers that needs one. If it gives a request, that
/// request gets the shadows. If none needs one, the call goes straight on.
///
/// # Safety
/// The arguments must be as MPI documents them, and the shadows those of the arguments so named.
pub(crate) unsafe fn forward_with<const N: usize>(
    mpi: &Mpi,
    call: &Call,
    arguments: &[Word],
    shadows: [(&str, Option<Shadow>); N],
) -> Result<()> {
    let replaced = |(&word, (name, _)): (&Word, &(&str, _))| match shadows.iter().find(|(of, _)| of == name) {
        Some((_, Some(shadow))) => shadow.address(),
        _ => word,
    };
    let replaced: smallvec::SmallVec<[Word; 14]> =
        arguments.iter().zip(call.arguments).map(replaced).collect();
    let shadows: Vec<_> = shadows.into_iter().filter_map(|(_, shadow)| shadow).collect();
    if shadows.is_empty() {
        return Err(Error::NotOurs);
    }
    let is_persistent = call.named("info", arguments).is_some();
    // SAFETY: as the caller promises. The library uses the shadows only during the call or its request.
    unsafe {
        if !is_persistent {
            shadows.iter().try_for_each(|shadow| shadow.load())?;
        }
        call.forward(&replaced)?;
        match call.named("request", arguments) {
            Some(request) => requests::track(mpi.handle_at(request, 0), shadows, is_persistent),
            None => shadows.iter().try_for_each(|shadow| shadow.store(u64::MAX)),
        }
    }
}

/// # Safety
/// The arguments must be as MPI documents them.
unsafe fn carry_out(mpi: &'static Mpi, call: &Call, pattern: Pattern, arguments: &[Word]) -> Result<()> {
    let comm = call.named("comm", arguments).expect("every collective has a communicator");
    // SAFETY: as the caller promises.
    unsafe {
        if mpi.narrow(comm) == mpi.comm_null {
            return Err(Error::NotOurs);
        }
        let (rank, is_inter) = (mpi.rank(comm)?, mpi.is_inter(comm)?);
        let this = Collective { mpi, call, pattern, arguments, comm, rank, is_inter };
        let [sent, received]: [Parts; 2] = match this.find("op") {
            Some(_) => match this.reduce(mpi)? {
                Some(parts) => parts,
                None => return Ok(()),
            },
            None => this.exchanged_parts()?,
        };
        let [send, recv] =
            [("send", sent), ("recv", received)].map(|(name, parts)| Shadow::of_parts(this.get(name), parts));
        forward_with(mpi, call, arguments, [("send", send?), ("recv", recv?)])
    }
}
