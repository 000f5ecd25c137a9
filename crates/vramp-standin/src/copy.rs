//! Copies of one to three dimensions. Each returns as early as the driver's may: a copy from pageable
//! memory once its source is staged, and one between device buffers at once.

use std::sync::Arc;

use vramp_device::Addr;

use crate::abi::memory_type::{DEVICE, HOST, UNIFIED};
use crate::abi::{Copy2D, Copy3D, CopyAttributes, End2D, End3D, Handle, In, Out};
use crate::driver::{Driver, lock};
use crate::pointer::Space;
use crate::status::{Result, require};
use crate::stream;
use crate::work::Work;

/// A checked copy.
#[derive(Clone)]
pub struct Transfer {
    pub shape: Copy3D,
    /// The source's rows, if they were read during the call.
    staged: Option<Arc<Vec<u8>>>,
}

impl End3D {
    /// The address of a row, wrapped if it overflows.
    fn row(&self, y: u64, z: u64) -> Addr {
        let base = if self.memory_type == HOST { self.host } else { self.device };
        let row = self.z.wrapping_add(z).wrapping_mul(self.height).wrapping_add(self.y).wrapping_add(y);
        base.wrapping_add(row.wrapping_mul(self.pitch)).wrapping_add(self.x)
    }

    fn rows(self, shape: Copy3D) -> impl Iterator<Item = Addr> {
        (0..shape.depth).flat_map(move |z| (0..shape.height).map(move |y| self.row(y, z)))
    }

    fn check(&self, shape: &Copy3D, driver: &Driver) -> Result<Space> {
        require(matches!(self.memory_type, HOST | DEVICE | UNIFIED))?;
        require((shape.height == 1 && shape.depth == 1) || self.x.saturating_add(shape.width) <= self.pitch)?;
        require(shape.depth == 1 || self.y.saturating_add(shape.height) <= self.height)?;
        let (first, last) = (self.row(0, 0), self.row(shape.height - 1, shape.depth - 1));
        // The driver finds the memory by the address itself, wherever the corner is.
        driver.space(End3D { x: 0, y: 0, z: 0, ..*self }.row(0, 0), 1)?;
        let space = driver.space(first, last.wrapping_sub(first).saturating_add(shape.width))?;
        require(self.memory_type != DEVICE || space != Space::Pageable)?;
        Ok(space)
    }
}

impl Transfer {
    pub fn unstaged(shape: Copy3D) -> Transfer {
        Transfer { shape, staged: None }
    }

    /// Checks both ends, and gives where each starts.
    pub fn check(&self, driver: &Driver) -> Result<[Addr; 2]> {
        let ends = [self.shape.to, self.shape.from];
        ends.iter().try_for_each(|end| end.check(&self.shape, driver).map(drop))?;
        Ok(ends.map(|end| end.row(0, 0)))
    }

    pub fn run(&self) {
        let (shape, width) = (self.shape, self.shape.width as usize);
        for (index, (to, from)) in shape.to.rows(shape).zip(shape.from.rows(shape)).enumerate() {
            let from = self.staged.as_ref().map_or(from as *const u8, |rows| rows[index * width..].as_ptr());
            // SAFETY: both rows were valid at submission. If one is gone, the fault is the point.
            unsafe { std::ptr::copy(from, to as *mut u8, width) };
        }
    }
}

fn stage(shape: Copy3D) -> Arc<Vec<u8>> {
    let mut bytes = Vec::new();
    for row in shape.from.rows(shape) {
        // SAFETY: the caller vouches for its host memory during the call.
        bytes
            .extend_from_slice(unsafe { std::slice::from_raw_parts(row as *const u8, shape.width as usize) });
    }
    Arc::new(bytes)
}

/// When a copy reads its source, and whether the call waits.
#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Synchronous,
    Asynchronous,
    /// An entry of a batch, whose source is read in stream order wherever it is.
    InStreamOrder,
}

fn copy(shape: Copy3D, handle: Handle, timing: Timing) -> Result {
    copy_between([0; 2], shape, handle, timing)
}

/// Looks at the destination and at the source from a context each. Null is the current one.
fn copy_between(contexts: [Handle; 2], shape: Copy3D, handle: Handle, timing: Timing) -> Result {
    let mut driver = lock()?;
    for (context, end) in contexts.into_iter().zip([shape.to, shape.from]) {
        driver.require_access(driver.device_of(context)?, end.row(0, 0))?;
    }
    if shape.width == 0 || shape.height == 0 || shape.depth == 0 {
        return Ok(());
    }
    let (to, from) = (shape.to.check(&shape, &driver)?, shape.from.check(&shape, &driver)?);
    let resolved = driver.resolve(handle)?;
    if timing == Timing::Synchronous {
        driver.refuse_if_capturing(resolved)?;
    }
    let deferred = driver.capture_of(resolved)?.is_some() || timing == Timing::InStreamOrder;
    let stages = !deferred && from == Space::Pageable && to == Space::Device;
    let waits = !deferred
        && !stages
        && match timing {
            Timing::Synchronous => to != Space::Device || from != Space::Device,
            _ => to == Space::Pageable || from == Space::Pageable,
        };
    if stages && timing == Timing::Synchronous {
        stream::synchronize(driver, resolved)?;
        driver = lock()?;
    }
    driver
        .submit(resolved, Work::Copy(Box::new(Transfer { shape, staged: stages.then(|| stage(shape)) })))?;
    if waits { stream::synchronize(driver, resolved) } else { Ok(()) }
}

fn now(shape: Copy3D) -> Result {
    copy(shape, 0, Timing::Synchronous)
}

fn later(shape: Copy3D, stream: Handle) -> Result {
    copy(shape, stream, Timing::Asynchronous)
}

/// Each end is a memory type and an address.
fn linear(to: (u32, Addr), from: (u32, Addr), len: u64) -> Copy3D {
    let end = |(memory_type, at)| match memory_type {
        HOST => End3D { memory_type, host: at, ..End3D::default() },
        _ => End3D { memory_type, device: at, ..End3D::default() },
    };
    Copy3D { from: end(from), to: end(to), width: len, height: 1, depth: 1 }
}

fn planar(Copy2D { from, to, width, height }: Copy2D) -> Copy3D {
    let end = |End2D { x, y, memory_type, host, device, array, pitch }| End3D {
        x,
        y,
        memory_type,
        host,
        device,
        array,
        pitch,
        ..End3D::default()
    };
    Copy3D { from: end(from), to: end(to), width, height, depth: 1 }
}

/// A batch's arguments. `firsts` gives the first copy that each of `attributes` applies to.
struct Batch {
    to: In<Addr>,
    from: In<Addr>,
    lens: In<u64>,
    count: usize,
    attributes: Vec<CopyAttributes>,
    firsts: Vec<usize>,
}

impl Batch {
    fn submit(&self, stream: Handle, failed: impl Fn(usize)) -> Result {
        const IN_STREAM_ORDER: u32 = 1;
        failed(usize::MAX);
        require(self.count > 0 && self.firsts.first() == Some(&0) && self.firsts.len() <= self.count)?;
        require(self.firsts.is_sorted_by(|a, b| a < b) && self.firsts.iter().all(|&at| at < self.count))?;
        require(self.attributes.iter().all(|attributes| (1..=3).contains(&attributes.source_order)))?;
        let mut driver = lock()?;
        let stream = driver.resolve(stream)?;
        require(driver.streams[&stream].kind != stream::Kind::Legacy)?;
        driver.refuse_if_capturing(stream)?;
        drop(driver);
        (0..self.count).try_for_each(|index| {
            let order =
                self.attributes[self.firsts.partition_point(|&first| first <= index) - 1].source_order;
            let timing = if order == IN_STREAM_ORDER { Timing::InStreamOrder } else { Timing::Asynchronous };
            let shape =
                linear((UNIFIED, self.to.at(index)?), (UNIFIED, self.from.at(index)?), self.lens.at(index)?);
            copy(shape, stream, timing).inspect_err(|_| failed(index))
        })
    }
}

entry_points! {
    #[since(4000, cuMemcpy_ptds)]
    fn cuMemcpy(to: Addr, from: Addr, len: u64) {
        now(linear((UNIFIED, to), (UNIFIED, from), len))
    }

    #[since(4000, cuMemcpyAsync_ptsz)]
    fn cuMemcpyAsync(to: Addr, from: Addr, len: u64, stream: Handle) {
        later(linear((UNIFIED, to), (UNIFIED, from), len), stream)
    }

    #[since(3020, cuMemcpyHtoD_v2_ptds)]
    fn cuMemcpyHtoD_v2(to: Addr, from: Addr, len: u64) {
        now(linear((DEVICE, to), (HOST, from), len))
    }

    #[since(3020, cuMemcpyHtoDAsync_v2_ptsz)]
    fn cuMemcpyHtoDAsync_v2(to: Addr, from: Addr, len: u64, stream: Handle) {
        later(linear((DEVICE, to), (HOST, from), len), stream)
    }

    #[since(3020, cuMemcpyDtoH_v2_ptds)]
    fn cuMemcpyDtoH_v2(to: Addr, from: Addr, len: u64) {
        now(linear((HOST, to), (DEVICE, from), len))
    }

    #[since(3020, cuMemcpyDtoHAsync_v2_ptsz)]
    fn cuMemcpyDtoHAsync_v2(to: Addr, from: Addr, len: u64, stream: Handle) {
        later(linear((HOST, to), (DEVICE, from), len), stream)
    }

    #[since(3020, cuMemcpyDtoD_v2_ptds)]
    fn cuMemcpyDtoD_v2(to: Addr, from: Addr, len: u64) {
        now(linear((DEVICE, to), (DEVICE, from), len))
    }

    #[since(3020, cuMemcpyDtoDAsync_v2_ptsz)]
    fn cuMemcpyDtoDAsync_v2(to: Addr, from: Addr, len: u64, stream: Handle) {
        later(linear((DEVICE, to), (DEVICE, from), len), stream)
    }

    #[since(4000, cuMemcpyPeer_ptds)]
    fn cuMemcpyPeer(to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64) {
        copy_between([to_context, from_context], linear((DEVICE, to), (DEVICE, from), len), 0, Timing::Synchronous)
    }

    #[since(4000, cuMemcpyPeerAsync_ptsz)]
    fn cuMemcpyPeerAsync(to: Addr, to_context: Handle, from: Addr, from_context: Handle, len: u64, stream: Handle) {
        copy_between([to_context, from_context], linear((DEVICE, to), (DEVICE, from), len), stream, Timing::Asynchronous)
    }

    #[since(3020, cuMemcpy2D_v2_ptds)]
    fn cuMemcpy2D_v2(shape: In<Copy2D>) {
        now(planar(shape.get()?))
    }

    #[since(3020, cuMemcpy2DUnaligned_v2_ptds)]
    fn cuMemcpy2DUnaligned_v2(shape: In<Copy2D>) {
        now(planar(shape.get()?))
    }

    #[since(3020, cuMemcpy2DAsync_v2_ptsz)]
    fn cuMemcpy2DAsync_v2(shape: In<Copy2D>, stream: Handle) {
        later(planar(shape.get()?), stream)
    }

    #[since(3020, cuMemcpy3D_v2_ptds)]
    fn cuMemcpy3D_v2(shape: In<Copy3D>) {
        now(shape.get()?)
    }

    #[since(3020, cuMemcpy3DAsync_v2_ptsz)]
    fn cuMemcpy3DAsync_v2(shape: In<Copy3D>, stream: Handle) {
        later(shape.get()?, stream)
    }

    #[since(12080, cuMemcpyBatchAsync_ptsz)]
    fn cuMemcpyBatchAsync(
        to: In<Addr>, from: In<Addr>, lens: In<u64>, count: usize, attributes: In<CopyAttributes>,
        firsts: In<usize>, groups: usize, failed: Out<usize>, stream: Handle,
    ) {
        let (attributes, firsts) = (attributes.to_vec(groups)?, firsts.to_vec(groups)?);
        Batch { to, from, lens, count, attributes, firsts }.submit(stream, |index| failed.set_if_wanted(index))
    }

    #[since(13000, cuMemcpyBatchAsync_v2_ptsz)]
    fn cuMemcpyBatchAsync_v2(
        to: In<Addr>, from: In<Addr>, lens: In<u64>, count: usize, attributes: In<CopyAttributes>,
        firsts: In<usize>, groups: usize, stream: Handle,
    ) {
        let (attributes, firsts) = (attributes.to_vec(groups)?, firsts.to_vec(groups)?);
        Batch { to, from, lens, count, attributes, firsts }.submit(stream, drop)
    }
}
