//! Tables that a copy writes: uploaded from the host, or carried over from another table.

use vramp_device::Addr;

use super::{TABLES, buffer_at, change, exist, forget};
use crate::abi::items;
use crate::hooks::capture;
use crate::pointers::{Memory, memory_at};
use crate::{process, scan};

/// An upload is read to its end only if its first this many bytes hold a pointer.
const FIRST_LOOK: usize = 16 << 10;

/// One address in each live buffer that `bytes` point to.
fn targets_in(bytes: &[u8]) -> Vec<Addr> {
    let (Some(heaps), mut targets, mut latest) = (process::heaps(), Vec::new(), 0..0) else {
        return Vec::new();
    };
    scan::find_pointers(bytes, &heaps, |_, address| {
        if !latest.contains(&address)
            && let Some(buffer) = buffer_at(address)
        {
            targets.push(address);
            latest = buffer;
        }
    });
    targets
}

/// Notes a copy that the driver has accepted.
///
/// # Safety
/// If `from` is host memory, `len` bytes of it must be readable.
pub unsafe fn note_copy(to: Addr, from: Addr, len: u64) {
    if process::all().is_empty() || len < size_of::<Addr>() as u64 {
        return;
    }
    let targets = match memory_at(from) {
        Memory::Pageable | Memory::Pinned => {
            // SAFETY: as the caller promises.
            let bytes = unsafe { items(from as *const u8, len as usize) };
            let first = targets_in(&bytes[..bytes.len().min(FIRST_LOOK)]);
            if first.is_empty() || bytes.len() <= FIRST_LOOK { first } else { targets_in(bytes) }
        }
        Memory::Device if exist() => {
            let (first, tables) = (buffer_at(from).map_or(from, |buffer| buffer.start), TABLES.read());
            [&tables.in_heaps, &tables.outside]
                .iter()
                .flat_map(|links| links.targets(first..from + len, from))
                .collect()
        }
        _ => return,
    };
    // A copy that is only being captured overwrites nothing yet.
    if !capture::is_any_open() {
        forget(to..to + len);
    }
    if !targets.is_empty() && memory_at(to) == Memory::Device {
        change(to, |links| links.add(to..to + len, &targets));
    }
}
