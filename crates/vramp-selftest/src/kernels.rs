//! Each built-in kernel against its host form.

use anyhow::{Result, ensure};
use fastrand::Rng;
use vramp_device::reduce::{self, Op, Type};
use vramp_device::strided::{self, LOOPS, Side};
use vramp_device::{Addr, BLOCK_THREADS, hash};

use crate::bench::Bench;
use crate::memory::on_host;

pub fn hash(bench: &Bench) -> Result<()> {
    const MOST_BLOCKS: u32 = 64;
    let ((start, bytes), key) = (bench.filled(1)?, [0x0123_4567_89ab_cdef, u64::MAX - 5]);
    let cells: Vec<[u64; 2]> = bytes.chunks(16).map(bytemuck::pod_read_unaligned).collect();
    let (sums, sums_len) = (bench.mailbox(16 * u64::from(MOST_BLOCKS))?, 16 * u64::from(MOST_BLOCKS));
    for (first, count, blocks) in [(0, cells.len(), MOST_BLOCKS), (1, 3, 3), (77, 33, 1), (5, 10_001, 7)] {
        let args = [start, first as u64, count as u64, key[0], key[1], sums];
        // SAFETY: the cells are mapped, each block has a pair, and the host uses those while nothing runs.
        let pairs = unsafe {
            on_host(sums, sums_len).fill(0);
            bench.device.launch(&hash::KERNEL, blocks, &args, bench.stream)?;
            bench.drain()?;
            on_host(sums, sums_len).chunks(16).map(bytemuck::pod_read_unaligned::<[u64; 2]>)
        };
        let got = pairs.fold([0u64; 2], |sum, pair| [0, 1].map(|at| sum[at].wrapping_add(pair[at])));
        let wanted = hash::of_cells(&cells[first..][..count], first as u64, key);
        ensure!(got == wanted, "{count} cells on {blocks} blocks hash to {got:x?}, not {wanted:x?}");
    }
    Ok(())
}

pub fn strided(bench: &Bench) -> Result<()> {
    let ((from, source), (to, mut wanted), mailbox) =
        (bench.filled(1)?, bench.filled(2)?, bench.mailbox(48)?);
    for (width, gathers) in [1u64, 2, 4, 8, 16].into_iter().flat_map(|width| [(width, true), (width, false)])
    {
        // SAFETY: a mailbox is aligned, and the last kernel has run.
        let table: &mut [[u64; 2]] = bytemuck::cast_slice_mut(unsafe { on_host(mailbox, 48) });
        table.copy_from_slice(&[[0, 6], [2, 0], [3, 2]].map(|run| run.map(|units| units * width)));
        let loops = [[7, 9], [5, -70i64 as u64], [3, 400], [4, 1300]];
        let loops = loops.map(|[count, stride]| [count, stride.wrapping_mul(width)]);
        let (table, len) = (&*table, 5 * 7 * 5 * 3 * 4 * width);
        let sides = |to: Addr, from: Addr| {
            let spread = |base| Side { base: base + 280 * width, table, size: 5 * width, loops };
            let packed = |base| Side { base, table: &[], size: len, loops: [[1, 0]; LOOPS] };
            if gathers { (packed(to), spread(from)) } else { (spread(to), packed(from)) }
        };
        let (there, here) = (sides(to, from), sides(wanted.as_mut_ptr() as Addr, source.as_ptr() as Addr));
        let positions = width..len - width;
        let bits = there.0.bits() | there.1.bits();
        let (args, threads) = strided::arguments(&there.0, &there.1, positions.clone(), bits);
        // SAFETY: each side lies in its unit, and the table is in a mailbox.
        unsafe {
            bench.device.launch(
                &strided::KERNEL,
                (threads as u32).div_ceil(BLOCK_THREADS),
                &args,
                bench.stream,
            )?;
            strided::on_host(here.0, here.1, positions);
        }
        let kind = if gathers { "gather" } else { "scatter" };
        bench.expect(format_args!("a {kind} of {width} bytes at a time"), to, &wanted)?;
    }
    Ok(())
}

/// Words in which numbers of every width are often zeros, infinities, NaNs, subnormals or near one.
fn awkward(rng: &mut Rng, len: usize) -> Vec<u8> {
    const TOPS: [u64; 9] = [0, 0, 0x7fff, 0x7c00, 0x7f80, 0x7ff0, 0x3c00, 0x3f80, 0x3ff0];
    let mut word = || {
        let bits = 16 << rng.u32(..3);
        (0..64 / bits).fold(0, |word: u64, _| {
            let any = rng.u64(..) >> (64 - bits);
            let top = (TOPS[rng.usize(..TOPS.len())] | rng.u64(..) & 0x8000) << (bits - 16);
            word.rotate_left(bits) | [any, top, top | 1, top | any >> 12][rng.usize(..4)]
        })
    };
    (0..len / 8).flat_map(|_| word().to_ne_bytes()).collect()
}

pub fn reductions(bench: &Bench) -> Result<()> {
    /// For each operand: more than two blocks' work, and a margin that must not change.
    const ROOM: usize = 20 << 10;
    let (start, rng) = (bench.filled(1)?.0, &mut Rng::with_seed(1));
    let before = awkward(rng, 3 * ROOM);
    let pairs = Type::ALL.iter().flat_map(|&ty| Op::ALL.iter().map(move |&op| (op, ty)));
    for (op, ty) in pairs.filter(|&(op, ty)| reduce::supports(op, ty)) {
        for (out, count, is_aligned) in [(2, 1100, true), (0, 1027, true), (2, 1027, false), (1, 3, false)] {
            let bytes = if count > 1000 { count * 16 + ty.bytes() } else { count * ty.bytes() };
            let skew = |rng: &mut Rng| if is_aligned { 0 } else { rng.u64(..16) };
            let at = [0, 1, 2].map(|operand| (operand * ROOM + 256) as u64 + skew(rng));
            let (operands, mut wanted) = (|base: Addr| [0, 1, out].map(|n| base + at[n]), before.clone());
            bench.write(start, &before)?;
            // SAFETY: the type supports the operation, and each operand lies in its room.
            unsafe {
                reduce::launch(&*bench.device, (op, ty), operands(start), bytes, bench.stream)?;
                reduce::on_host(op, ty, operands(wanted.as_mut_ptr() as Addr), bytes / ty.bytes());
            }
            let (op, ty) = (op.name(), ty.name());
            bench.expect(format_args!("{op} of {ty}, {bytes} bytes at {:?}", operands(0)), start, &wanted)?;
        }
    }
    Ok(())
}
