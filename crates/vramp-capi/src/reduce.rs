//! Element-wise reductions, of operands that may be in the heaps of several devices.

use std::ffi::{c_int, c_void};

use vramp_device::Addr;
pub use vramp_device::reduce::{Op, Type};
use vramp_runtime::{Operation, Queue, Use};

use crate::abi::RawStream;
use crate::devices::{self, Device};
use crate::{Error, Result, host};

fn numbered<T: Copy>(all: &[T], number: c_int, what: &str) -> Result<T> {
    let found = usize::try_from(number).ok().and_then(|number| all.get(number));
    found
        .copied()
        .ok_or_else(|| Error::invalid(format!("{number} is no VRAMP_{what} value; pass one from vramp.h")))
}

/// The other devices whose heaps hold some of the operands, in order, once `device` can reach them.
fn lenders(device: &Device, operands: [Addr; 3]) -> Result<Vec<&'static Device>> {
    let mut lenders = Vec::new();
    for at in operands.into_iter().filter(|at| !device.runtime.heap().contains(at)) {
        lenders.extend(devices::owner_of(at)?);
    }
    lenders.sort_by_key(|lender| lender.number);
    lenders.dedup_by_key(|lender| lender.number);
    for lender in &lenders {
        // A page that is mapped from host memory looks like pinned memory, but is closed to the host.
        let is_at_home = operands.iter().any(|at| device.runtime.heap().contains(at));
        if !is_at_home || !device.connect(lender)? {
            return Err(Error::invalid(format!(
                "an operand is a buffer of device {}, {} device {}; reduce on the buffers' own device",
                lender.number,
                if is_at_home { "which is out of the reach of" } else { "and none is of" },
                device.number
            )));
        }
    }
    Ok(lenders)
}

/// Runs `work` with `uses` in place in the heap of each of `lenders`.
///
/// # Safety
/// The queue must be valid, and not capturing.
unsafe fn holding(
    lenders: &[&Device],
    uses: &[Use],
    queue: Queue,
    work: &dyn Fn() -> Result<()>,
) -> Result<()> {
    const LEND: Operation = Operation::named("reduce on another device");
    let [first, rest @ ..] = lenders else { return work() };
    // SAFETY: as the caller promises.
    unsafe { first.runtime.submit(queue, LEND, uses, || holding(rest, uses, queue, work)) }?
}

exports! {
    /// Combines two arrays, element by element, in stream order.
    fn vramp_reduce(
        device: c_int, op: c_int, ty: c_int, a: *const c_void, b: *const c_void, out: *mut c_void, count: u64,
        stream: RawStream,
    ) {
        let (op, ty) = (numbered(Op::ALL, op, "OP")?, numbered(Type::ALL, ty, "TYPE")?);
        let (device, operands) = (devices::get(device)?, [a as Addr, b as Addr, out as Addr]);
        let (bytes, entered) = (device.runtime.check_reduction(op, ty, operands, count)?, device.enter(stream)?);
        let (lenders, mut window) = (if bytes > 0 { lenders(device, operands)? } else { Vec::new() }, u64::MAX);
        for lender in &lenders {
            lender.runtime.check_reduction(op, ty, operands, count)?;
            window = window.min(lender.runtime.reduction_window());
        }
        for start in (0..bytes).step_by(window as usize) {
            let (len, part) = (window.min(bytes - start), operands.map(|at| at + start));
            host::get().overwritten(part[2]..part[2] + len);
            let work = || Ok(device.runtime.reduce(op, ty, part, len / ty.bytes(), entered.queue)?);
            holding(&lenders, &part.map(|at| Use::Bytes(at..at + len)), entered.queue, &work)?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_numbers_each_operation_and_type() {
        let ops = Op::ALL.iter().map(|&op| format!("VRAMP_OP_{} = {}", op.name().to_uppercase(), op as u8));
        let types =
            Type::ALL.iter().map(|&ty| format!("VRAMP_TYPE_{} = {}", ty.name().to_uppercase(), ty as u8));
        let lines =
            include_str!("../include/vramp.h").lines().filter_map(|line| line.trim().split(',').next());
        let declared = lines.filter(|line| line.starts_with("VRAMP_OP_") || line.starts_with("VRAMP_TYPE_"));
        assert_eq!(declared.collect::<Vec<_>>(), ops.chain(types).collect::<Vec<_>>());
    }
}
