//! Which bytes the collectives that only move data read and write.

use super::{Collective, Pattern};
use crate::Result;
use crate::datatype::{Datatype, View, scaled, transfer};
use crate::shadow::{Flow, Parts, may_need};

/// From this size, a rank's block for itself is worth a copy of its own that stays on the device.
const LEAST_DIRECT_BYTES: u64 = 256 << 10;

/// The arguments that describe one buffer. A call has some of them.
struct Names([&'static str; 6]);

const SEND: Names = Names(["send", "sendcount", "sendcounts", "senddispls", "sendtype", "sendtypes"]);
const RECV: Names = Names(["recv", "recvcount", "recvcounts", "recvdispls", "recvtype", "recvtypes"]);

/// Some items at an offset in bytes.
#[derive(Clone)]
struct Block {
    offset: i64,
    count: i64,
    datatype: Datatype,
    flow: Flow,
}

impl Collective<'_> {
    /// The first `n` blocks of a buffer, or none if it cannot be device memory.
    ///
    /// # Safety
    /// The call must read that many.
    unsafe fn blocks(&self, names: &Names, n: usize, flow: Flow) -> Result<Vec<Block>> {
        let ([buffer, count, counts, displacements, datatype, types], Collective { mpi, call, .. }) =
            (names.0.map(|name| self.find(name)), self);
        // The library refuses a missing array.
        if n == 0 || !buffer.is_some_and(may_need) || [counts, displacements, types].contains(&Some(0)) {
            return Ok(Vec::new());
        }
        let common = Datatype::of(mpi, datatype.unwrap_or(0))?;
        // SAFETY: each array has `n` elements.
        let block = |at: usize| unsafe {
            let count =
                counts.map_or_else(|| call.count(count.unwrap_or(0)), |counts| call.count_at(counts, at));
            let (offset, datatype) = match (displacements, types.filter(|_| count > 0)) {
                (Some(bytes), Some(types)) => {
                    let is_wide = self.pattern == Pattern::NeighbourAlltoall;
                    let offset =
                        if is_wide { *(bytes as *const i64).add(at) } else { call.count_at(bytes, at) };
                    (offset, Datatype::of(mpi, mpi.handle_at(types, at))?)
                }
                _ if count <= 0 => (0, common.clone()),
                (Some(items), _) => (scaled(call.count_at(items, at), common.extent)?, common.clone()),
                _ => (scaled(at as i64, scaled(count, common.extent)?)?, common.clone()),
            };
            Ok(Block { offset, count, datatype, flow })
        };
        (0..n).map(block).collect()
    }

    /// The ranks that this one receives from, and those that it sends to.
    fn neighbours(&self) -> Result<[Vec<i32>; 2]> {
        let (&Collective { mpi, comm, .. }, (sources, targets)) = (self, self.mpi.neighbours(self.comm)?);
        let ([mut from, mut to, mut weights], mut kind) =
            ([sources, targets, sources + targets].map(|n| vec![0i32; n]), 0i32);
        // SAFETY: each array has the length that the library gave.
        unsafe {
            native!(PMPI_Topo_test(comm, &raw mut kind))?;
            let (a, b, w) = (from.as_mut_ptr(), to.as_mut_ptr(), weights.as_mut_ptr());
            if kind == mpi.cart {
                for axis in 0..sources / 2 {
                    native!(PMPI_Cart_shift(comm, axis, 1, a.add(2 * axis), a.add(2 * axis + 1)))?;
                }
                to.clone_from(&from);
            } else if kind != mpi.graph && sources + targets > 0 {
                native!(PMPI_Dist_graph_neighbors(comm, sources, a, w, targets, b, w.add(sources)))?;
            }
        }
        Ok([from, to])
    }

    /// Copies this rank's block for itself without leaving the device, if that pays. Tells whether it did.
    ///
    /// # Safety
    /// The blocks must be the call's.
    unsafe fn copy_directly(&self, to: &Block, from: &Block) -> Result<bool> {
        let layout = |block: &Block| block.datatype.times(block.count).map(|it| it.shifted(block.offset));
        let (target, source) = (layout(to)?, layout(from)?);
        let (to, from) = (View::of(self.get("recv"), &target), View::of(self.get("send"), &source));
        let is_direct = !self.is_persistent()
            && source.bytes() >= LEAST_DIRECT_BYTES
            && source.bytes() == target.bytes()
            && to.device.zip(from.device).is_some_and(|(a, b)| std::ptr::eq(a, b));
        if is_direct {
            // SAFETY: both are the program's, and equally long.
            unsafe { transfer(to, from, source.bytes()) }?;
        }
        Ok(is_direct)
    }

    /// The parts of the send buffer and of the receive buffer.
    ///
    /// # Safety
    /// The arguments must be as MPI documents them.
    pub(super) unsafe fn exchanged_parts(&self) -> Result<[Parts; 2]> {
        use Pattern::*;
        let Collective { mpi, pattern, rank, .. } = *self;
        let is_local = matches!(pattern, NeighbourAllgather | NeighbourAlltoall);
        let [sources, targets] = if is_local { self.neighbours()? } else { Default::default() };
        let (peers, is_root, member) = (mpi.peers(self.comm)?, self.is_root(), usize::from(self.is_member()));
        let (sends, receives) = match pattern {
            Bcast => (0, member.max(is_root.into())),
            Gather => (member, if is_root { peers } else { 0 }),
            Scatter => (if is_root { peers } else { 0 }, member),
            Allgather => (1, peers),
            NeighbourAllgather => (targets.len().min(1), sources.len()),
            NeighbourAlltoall => (targets.len(), sources.len()),
            _ => (peers, peers),
        };
        let is_in_place = [self.get("send"), self.get("recv")].contains(&mpi.in_place);
        let flow = match pattern {
            Bcast if is_root => Flow::Send,
            Alltoall if is_in_place => Flow::Both,
            _ => Flow::Receive,
        };
        // SAFETY: as the caller promises.
        let (mut sent, mut received) =
            unsafe { (self.blocks(&SEND, sends, Flow::Send)?, self.blocks(&RECV, receives, flow)?) };

        let skip_absent = |blocks: &mut [Block], ranks: &[i32]| {
            blocks
                .iter_mut()
                .zip(ranks)
                .filter(|it| *it.1 == mpi.proc_null)
                .for_each(|it| it.0.flow = Flow::Idle)
        };
        skip_absent(&mut received, &sources);
        if pattern == NeighbourAlltoall {
            skip_absent(&mut sent, &targets);
        }
        if !is_local && !self.is_inter {
            // SAFETY: the blocks are the call's.
            let is_direct = |to: &Block, from: &Block| unsafe { self.copy_directly(to, from) };
            let from = sent.get_mut(if matches!(pattern, Scatter | Alltoall) { rank } else { 0 });
            match (pattern, received.get_mut(if pattern == Scatter { 0 } else { rank }), from) {
                (Gather, Some(own), _) | (Scatter, _, Some(own)) if is_in_place => own.flow = Flow::Idle,
                (Allgather, Some(own), _) if is_in_place => own.flow = Flow::Send,
                (_, Some(to), Some(from)) if is_direct(to, from)? => {
                    (to.flow, from.flow) =
                        (Flow::Idle, if pattern == Allgather { Flow::Send } else { Flow::Idle });
                }
                _ => {}
            }
        }
        Ok([
            parts_of(&sent, self.find("sendtypes").is_none())?,
            parts_of(&received, self.find("recvtypes").is_none())?,
        ])
    }
}

/// Joins the blocks that follow each other, since each part costs a copy.
fn parts_of(blocks: &[Block], is_one_type: bool) -> Result<Parts> {
    let follows = |a: &Block, b: &Block| {
        let end = a.count.checked_mul(a.datatype.extent).map(|bytes| a.offset.wrapping_add(bytes));
        is_one_type && a.flow == b.flow && a.count.min(b.count) > 0 && end == Some(b.offset)
    };
    let mut parts = Parts::default();
    for row in blocks.chunk_by(follows) {
        let count = row.iter().fold(0i64, |sum, block| sum.saturating_add(block.count));
        parts.add(row[0].offset, count, &row[0].datatype, row[0].flow)?;
    }
    Ok(parts)
}
