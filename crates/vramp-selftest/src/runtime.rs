//! The runtime over the device: the heap, the tiers, files, reductions and the graph cache.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use vramp_device::Addr;
use vramp_device::reduce::{Op, Type};
use vramp_io::{Access, File};
use vramp_runtime::graphs::Capture;
use vramp_runtime::{Config, Disk, Error, Part, Use};

use crate::bench::{Bench, add, add_on_host, noise, same};
use crate::rig::{Array, BUDGET, Rig};

pub fn heap(bench: &Bench) -> Result<()> {
    let (rig, mut rng) = (Rig::new(bench, 4 * BUDGET, BUDGET)?, fastrand::Rng::with_seed(1));
    let mut arrays = Vec::new();
    for seed in 0..120 {
        if arrays.len() == 12 {
            let array: Array = arrays.swap_remove(rng.usize(..12));
            rig.check([&array])?;
            rig.free(array)?;
        }
        let most = (2 * bench.unit) >> rng.u32(..16);
        arrays.push(rig.array(seed, rng.u64(1..=most))?);
    }
    rig.check(&arrays)?;
    arrays.into_iter().try_for_each(|array| rig.free(array))?;
    let stats = rig.finish()?;
    ensure!(stats.live_bytes == 0, "{} bytes are live after the last free", stats.live_bytes);
    ensure!(stats.bytes_out == 0, "a job that fits paged {} bytes out", stats.bytes_out);
    Ok(())
}

/// Sweeps twice the budget, twice.
fn page(rig: &Rig) -> Result<()> {
    let mut arrays = rig.arrays(2 * BUDGET)?;
    (0..2).try_for_each(|_| rig.sweep(&mut arrays))?;
    rig.check(&arrays)
}

pub fn host_paging(bench: &Bench) -> Result<()> {
    let rig = Rig::new(bench, BUDGET, 3 * BUDGET)?;
    page(&rig)?;
    ensure!(rig.finish()?.bytes_in > 0, "nothing was paged in");
    Ok(())
}

pub fn disk_paging(bench: &Bench) -> Result<()> {
    let mut config = Config::new(BUDGET * bench.unit, BUDGET / 2 * bench.unit);
    let size = Some((3 * BUDGET * bench.unit).to_string().parse()?);
    config.disk = Some(Disk { dir: bench.folder.clone(), size });
    let rig = Rig::with(bench, config)?;
    page(&rig)?;
    ensure!(rig.finish()?.disk_read_bytes > 0, "nothing was read from disk");
    Ok(())
}

pub fn oversize(bench: &Bench) -> Result<()> {
    bench.need_host_mappings()?;
    let (rig, len) = (Rig::new(bench, BUDGET, 3 * BUDGET)?, BUDGET * bench.unit * 5 / 8);
    let (mut to, from) = (rig.array(1, len)?, rig.array(2, len)?);
    (0..2).try_for_each(|_| rig.add(&mut to, &from, bench.stream))?;
    rig.check([&to, &from])?;
    ensure!(rig.finish()?.launches_from_host > 0, "no launch ran from host memory");
    Ok(())
}

pub fn full_tiers(bench: &Bench) -> Result<()> {
    let (rig, len) = (Rig::new(bench, BUDGET, BUDGET / 2)?, 3 * bench.unit);
    let mut arrays = Vec::new();
    while arrays.len() < BUDGET as usize {
        match rig.array(arrays.len() as u64, len) {
            Ok(array) => arrays.push(array),
            Err(error) if matches!(error.downcast_ref(), Some(Error::OutOfMemory { .. })) => {
                rig.check(&arrays)?;
                arrays.split_off(arrays.len() / 2).into_iter().try_for_each(|array| rig.free(array))?;
                arrays.push(rig.array(99, len)?);
                return rig.check(&arrays).and_then(|()| rig.finish().map(drop));
            }
            Err(error) => return Err(error),
        }
    }
    bail!("twice what the tiers hold was allocated")
}

pub fn files(bench: &Bench) -> Result<()> {
    const OFFSET: u64 = 4099;
    let (rig, len, queue) =
        (Rig::new(bench, BUDGET, 3 * BUDGET)?, 5 * bench.unit / 2 + 8, bench.stream.into());
    let ([input, output], bytes) =
        (["in", "out"].map(|name| bench.folder.join(name)), noise(1, OFFSET + len));
    std::fs::write(&input, &bytes)?;
    let (file, bytes) = (Arc::new(File::open(input, Access::Read)?), bytes[OFFSET as usize..].to_vec());
    let mapped = Array { start: rig.runtime.map_file(&file, OFFSET, len, 0)?, bytes: bytes.clone() };
    let mut read = Array { start: rig.allocate(len)?, bytes };
    let part = |offset| [Part { address: read.start, offset, bytes: len }];
    let (from, to) = (part(OFFSET), part(0));
    // SAFETY: the queue is the bench's, and the parts are in the heap.
    unsafe {
        rig.runtime.read_file(&file, &from, queue)?;
        rig.add(&mut read, &mapped, bench.stream)?;
        let others = rig.arrays(3 * BUDGET / 2)?;
        rig.runtime.write_file(&File::open(&output, Access::Create)?, &to, queue)?;
        rig.check(others.iter().chain([&mapped]))?;
    }
    same("a file that was read, changed, evicted and written", &std::fs::read(output)?, &read.bytes)?;
    rig.finish().map(drop)
}

pub fn reductions(bench: &Bench) -> Result<()> {
    let (rig, len) = (Rig::new(bench, BUDGET, 3 * BUDGET)?, BUDGET * bench.unit * 5 / 8 + 24);
    let (mut a, b, mut pageable) = (rig.array(1, len)?, rig.array(2, len)?, noise(3, len));
    let (host, mut wanted) = (pageable.as_mut_ptr() as Addr, noise(3, len));
    let queued = [[a.start, b.start, a.start], [host, a.start, host]].into_iter().try_for_each(|operands| {
        // SAFETY: the queue is the bench's, and the operands stay until it has drained.
        unsafe { rig.runtime.reduce(Op::Sum, Type::U64, operands, len / 8, bench.stream.into()) }
    });
    bench.drain()?;
    queued?;
    add_on_host(&mut a.bytes, &b.bytes);
    add_on_host(&mut wanted, &a.bytes);
    same("a sum into the program's own memory", &pageable, &wanted)?;
    rig.check([&a, &b])?;
    rig.finish().map(drop)
}

/// Captures and launches a graph for each array, which adds the first to it.
fn through_graphs(bench: &Bench, rig: &Rig, arrays: &mut [Array]) -> Result<()> {
    let [from, others @ ..] = arrays else { return Ok(()) };
    for to in others {
        let (starts, len) = ([to.start, from.start], to.len());
        // SAFETY: the streams are the bench's, and each launch names what its kernel touches.
        unsafe {
            let record = |_: &mut Capture<'_>| Ok(add(&*bench.device, starts, len, bench.other)?);
            let graph = rig.runtime.capture(&[bench.other], record)?;
            for _ in 0..2 {
                rig.runtime.launch_graph(&graph, bench.stream.into(), &starts.map(Use::Buffer))?;
                add_on_host(&mut to.bytes, &from.bytes);
            }
        }
    }
    rig.check(&*arrays)
}

pub fn graph_cache(bench: &Bench) -> Result<()> {
    bench.graphs()?;
    let roomy = Rig::new(bench, 16 * BUDGET, BUDGET)?;
    through_graphs(bench, &roomy, &mut roomy.arrays(BUDGET)?)?;
    ensure!(roomy.finish()?.graph_hits > 0, "no executable was used twice");
    let tight = Rig::new(bench, BUDGET, 3 * BUDGET)?;
    through_graphs(bench, &tight, &mut tight.arrays(3 * BUDGET / 2)?)?;
    ensure!(tight.finish()?.bytes_in > 0, "no graph's memory was paged in");
    Ok(())
}
