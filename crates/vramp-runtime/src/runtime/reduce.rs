//! Element-wise reductions of operands in any kind of memory, paged and staged in windows.

use std::time::Instant;

use vramp_device::reduce::{self, Op, Type};
use vramp_device::{Addr, Memory};

use super::{Awaited, Queue, Runtime, Use};
use crate::placement::{self, Place, Speeds};
use crate::{Blocks, Error, Operation, Result};

/// One operand's window is at most this share of the budget.
const WINDOWS_PER_BUDGET: u64 = 16;
/// Staging takes at most two windows of this size.
const LONGEST_STAGED: u64 = 16 << 20;
/// The size of each of the two operands that speeds are measured on.
const SAMPLE_BYTES: u64 = 4 << 20;

const REDUCE: Operation = Operation::named("reduce");

/// A reduction that has been checked.
#[derive(Clone, Copy)]
struct Reduction {
    what: (Op, Type),
    operands: [Addr; 3],
    memory: [Memory; 3],
    bytes: u64,
}

impl Runtime {
    /// The bytes of each operand of a reduction, if it makes sense and fits those buffers that are this heap's.
    pub fn check_reduction(&self, op: Op, ty: Type, operands: [Addr; 3], count: u64) -> Result<u64> {
        let refuse = |text: String| Err(Error::BadReduction(text));
        if !reduce::supports(op, ty) {
            let others = Op::ALL.iter().filter(|&&other| reduce::supports(other, ty));
            let others = others.map(|other| other.name()).collect::<Vec<_>>().join(", ");
            return refuse(format!("{} is not defined for {}, which takes {others}", op.name(), ty.name()));
        }
        let fits = |bytes: &u64| operands.iter().all(|at| at.checked_add(*bytes).is_some());
        let Some(bytes) = count.checked_mul(ty.bytes()).filter(fits) else {
            return refuse(format!("{count} elements of {} fit in no memory; check the count", ty.name()));
        };
        for address in operands.into_iter().filter(|_| bytes > 0) {
            if address == 0 {
                return refuse("an operand of a reduction is NULL; pass a valid pointer".into());
            }
            if (1..bytes).contains(&address.abs_diff(operands[2])) {
                return refuse(format!(
                    "the result at {:#x} overlaps the operand at {address:#x}; make them the same, or keep them apart",
                    operands[2]
                ));
            }
            if self.heap().contains(&address)
                && self.find(address).is_none_or(|found| address + bytes > found.start + found.bytes)
            {
                return Err(Error::OutOfBounds { address, bytes });
            }
        }
        Ok(bytes)
    }

    /// The most bytes of each operand that a reduction pages in at a time, a power of two.
    pub fn reduction_window(&self) -> u64 {
        reduce::MOST_BYTES.min(1 << (self.shared.lock().budget / WINDOWS_PER_BUDGET).ilog2())
    }

    /// Sets `out[i] = a[i] op b[i]` in the order of `queue`. `out` may be `a` or `b`. The call waits for
    /// the queue only if an operand is in pageable memory, or if all are where the host can use them.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing. Operands outside this heap must hold `count` elements,
    /// and stay mapped until the work has run.
    pub unsafe fn reduce(
        &self,
        op: Op,
        ty: Type,
        operands: [Addr; 3],
        count: u64,
        queue: Queue,
    ) -> Result<()> {
        let bytes = self.check_reduction(op, ty, operands, count)?;
        if bytes == 0 {
            return Ok(());
        }
        let [a, b, out] = operands.map(|at| self.memory_of(at, bytes));
        let job = Reduction { what: (op, ty), operands, memory: [a?, b?, out?], bytes };
        // SAFETY: as the caller promises, and the host runs it only on memory that it can use.
        unsafe {
            let place = placement::place(job.memory, bytes, || self.speeds(queue))?;
            // The driver may read pageable memory ahead of the stream.
            if place == Place::Host || job.memory.contains(&Memory::Pageable) {
                self.drain(queue)?;
            }
            if place == Place::Host {
                reduce::on_host(op, ty, operands, count);
                return Ok(());
            }
            self.shared.device.load(reduce::kernel(ty))?;
            if job.memory.into_iter().all(placement::is_in_reach) {
                return self.reduce_in_windows(job, self.reduction_window(), None, queue);
            }
            let window = self.reduction_window().min(LONGEST_STAGED).min(bytes.next_multiple_of(16));
            let allocate = || self.allocate((2 * window).into(), Some(queue));
            let scratch = allocate().or_else(|error| self.borrow_host(error, allocate))?;
            let reduced = self.reduce_in_windows(job, window, Some(scratch), queue);
            reduced.and(self.free(scratch, Some(queue)))
        }
    }

    fn memory_of(&self, at: Addr, bytes: u64) -> Result<Memory> {
        if self.heap().contains(&at) {
            return Ok(Memory::Device);
        }
        // A program may have pinned only the start.
        Ok(match self.shared.device.memory_at(at)? {
            Memory::Pinned => self.shared.device.memory_at(at + bytes - 1)?,
            memory => memory,
        })
    }

    /// # Safety
    /// The queue must be valid.
    unsafe fn drain(&self, queue: Queue) -> Result<()> {
        let mut waited = Ok(());
        // SAFETY: as the caller promises.
        unsafe {
            self.host_wait(Awaited::Queue(queue), || {
                waited = self.shared.device.synchronize(queue.stream);
                waited.is_ok()
            });
        }
        Ok(waited?)
    }

    /// Operands that kernels cannot reach pass through the two windows at `scratch`.
    ///
    /// # Safety
    /// As for [`reduce`](Self::reduce).
    unsafe fn reduce_in_windows(
        &self,
        job: Reduction,
        window: u64,
        scratch: Option<Addr>,
        queue: Queue,
    ) -> Result<()> {
        let (device, stream) = (&*self.shared.device, queue.stream);
        let operation = REDUCE.blocking(if scratch.is_some() { Blocks::Sometimes } else { Blocks::Never });
        for start in (0..job.bytes).step_by(window as usize) {
            let (len, homes) = (window.min(job.bytes - start), job.operands.map(|at| at + start));
            let places: [Addr; 3] = std::array::from_fn(|n| match scratch {
                Some(scratch) if !placement::is_in_reach(job.memory[n]) => scratch + n as u64 % 2 * window,
                _ => homes[n],
            });
            // SAFETY: the heap's windows are in place while this runs, and the caller keeps the others.
            let enqueue = || unsafe {
                for n in (0..2).filter(|&n| places[n] != homes[n]) {
                    device.copy(places[n], homes[n], len, stream)?;
                }
                reduce::launch(device, job.what, places, len, stream)?;
                if places[2] == homes[2] { Ok(()) } else { device.copy(homes[2], places[2], len, stream) }
            };
            // SAFETY: as the caller promises.
            unsafe { self.submit(queue, operation, &places.map(|at| Use::Bytes(at..at + len)), enqueue) }??;
        }
        Ok(())
    }

    /// Measures once, in a few milliseconds.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    unsafe fn speeds(&self, queue: Queue) -> Result<Speeds> {
        if let Some(&speeds) = self.shared.speeds.get() {
            return Ok(speeds);
        }
        let (device, (op, ty)) = (&*self.shared.device, (Op::Sum, Type::F32));
        let sample = device.create_mailbox(2 * SAMPLE_BYTES)?;
        let operands = [sample, sample + SAMPLE_BYTES, sample];
        let quickest = |work: &dyn Fn() -> vramp_device::Result<()>| {
            (0..3).try_fold(f64::MAX, |least, _| {
                let start = Instant::now();
                work().map(|()| least.min(start.elapsed().as_secs_f64()))
            })
        };
        // SAFETY: the host and kernels can both use the sample, and no work is left on it at its end.
        let speeds = unsafe {
            (sample as *mut u8).write_bytes(0, 2 * SAMPLE_BYTES as usize);
            let on_device = |bytes| {
                reduce::launch(device, (op, ty), operands, bytes, queue.stream)?;
                device.synchronize(queue.stream)
            };
            let on_host = || {
                reduce::on_host(op, ty, operands, SAMPLE_BYTES / ty.bytes());
                Ok(())
            };
            let speeds = self.drain(queue).and_then(|()| {
                let (launch, moved) = (quickest(&|| on_device(ty.bytes()))?, 3.0 * SAMPLE_BYTES as f64);
                let link_byte = (quickest(&|| on_device(SAMPLE_BYTES))? - launch).max(0.0) / moved;
                Ok(Speeds { host_byte: quickest(&on_host)? / moved, link_byte, launch })
            });
            device.destroy_mailbox(sample, 2 * SAMPLE_BYTES)?;
            speeds?
        };
        Ok(*self.shared.speeds.get_or_init(|| speeds))
    }
}
