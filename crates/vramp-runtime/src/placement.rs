//! Where a reduction runs, from the kinds of memory that its operands are in. Both places give the same bits.

use vramp_device::Memory;

/// Below this, the host is done before a kernel would have started.
const TOO_SMALL_TO_LAUNCH: u64 = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Device,
    Host,
}

/// Measured seconds: for one byte of one operand in host memory, and for a kernel that does next to nothing.
#[derive(Clone, Copy, Debug)]
pub struct Speeds {
    pub host_byte: f64,
    pub link_byte: f64,
    pub launch: f64,
}

/// Whether a kernel can use such memory where it is. The rest is staged.
pub fn is_in_reach(memory: Memory) -> bool {
    !matches!(memory, Memory::Pageable | Memory::OtherDevice)
}

/// Chooses for operands of `bytes` each. It calls `speeds` only if the choice depends on them.
pub fn place<E>(
    operands: [Memory; 3],
    bytes: u64,
    speeds: impl FnOnce() -> Result<Speeds, E>,
) -> Result<Place, E> {
    if operands.iter().any(|memory| matches!(memory, Memory::Device | Memory::OtherDevice)) {
        return Ok(Place::Device);
    }
    let pageable = operands.iter().filter(|&&memory| memory == Memory::Pageable).count();
    if pageable == operands.len() || bytes < TOO_SMALL_TO_LAUNCH {
        return Ok(Place::Host);
    }
    // Managed memory may have to cross the link too. The driver reads and writes pageable bytes once more.
    let (Speeds { host_byte, link_byte, launch }, bytes) = (speeds()?, bytes as f64);
    let on_device = launch + bytes * (3.0 * link_byte + 2.0 * pageable as f64 * host_byte);
    Ok(if on_device < bytes * 3.0 * host_byte { Place::Device } else { Place::Host })
}

#[cfg(test)]
mod tests {
    use Memory::*;

    use super::*;

    const FAST_LINK: Speeds = Speeds { host_byte: 1.0 / 20e9, link_byte: 1.0 / 70e9, launch: 10e-6 };
    const SLOW_LINK: Speeds = Speeds { link_byte: 1.0 / 12e9, ..FAST_LINK };

    #[test]
    fn plain_cases_need_no_measurement() {
        let unmeasured = |operands, bytes| place(operands, bytes, || Err("measured"));
        for other in [Device, OtherDevice, Pinned, Pageable, Managed] {
            assert_eq!(unmeasured([other, Device, other], 1), Ok(Place::Device));
            assert_eq!(unmeasured([other, other, OtherDevice], 1 << 40), Ok(Place::Device));
        }
        assert_eq!(unmeasured([Pageable; 3], 1 << 40), Ok(Place::Host));
        assert_eq!(unmeasured([Managed, Pinned, Managed], 4096), Ok(Place::Host));
        assert_eq!(unmeasured([Managed; 3], 1 << 20), Err("measured"));
    }

    #[test]
    fn memory_that_both_reach_goes_to_the_faster() {
        let with = |speeds, operands, bytes| place::<()>(operands, bytes, || Ok(speeds)).unwrap();
        for memory in [Pinned, Managed] {
            assert_eq!(with(FAST_LINK, [memory; 3], 32 << 10), Place::Host);
            assert_eq!(with(FAST_LINK, [memory; 3], 1 << 20), Place::Device);
            assert_eq!(with(SLOW_LINK, [memory; 3], 1 << 30), Place::Host);
            assert_eq!(with(FAST_LINK, [Pageable, memory, Pageable], 1 << 30), Place::Host);
        }
    }
}
