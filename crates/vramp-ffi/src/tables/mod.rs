//! Pointer tables: pointers that a kernel finds in memory, not in its parameters. Those that can be
//! seen on their way in are followed, so that work which names a table names its targets too.

pub mod built;
pub mod host;
pub mod survey;
pub mod uploads;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use vramp_device::Addr;
use vramp_plan::links::Links;
use vramp_runtime::Use;

use crate::process;
use crate::scan::Uses;

struct Tables {
    in_heaps: Links,
    /// In variables of modules and other memory that is not vramp's. Any kernel may read these.
    outside: Links,
}

static TABLES: RwLock<Tables> = RwLock::new(Tables { in_heaps: Links::new(), outside: Links::new() });
static EXIST: AtomicBool = AtomicBool::new(false);

/// Whether there is any table. Most programs never make one.
#[inline]
pub fn exist() -> bool {
    EXIST.load(Ordering::Acquire)
}

/// The bytes of the live buffer that an address names.
fn buffer_at(address: Addr) -> Option<Range<Addr>> {
    process::owner_of(address)?.runtime.named_by(address)
}

/// One address in each live buffer that `bytes` point to, if they lie at `start`. Only aligned words
/// count: two halves of neighbouring 64-bit integers, such as tokens, often read as an address.
fn targets_in(bytes: &[u8], start: Addr) -> Vec<Addr> {
    let (Some(heaps), mut targets, mut latest) = (process::heaps(), Vec::new(), 0..0) else {
        return Vec::new();
    };
    let aligned = bytes.get((start.wrapping_neg() % 8) as usize..).unwrap_or_default();
    for address in aligned.as_chunks().0.iter().copied().map(Addr::from_ne_bytes) {
        if heaps.contains(&address)
            && !latest.contains(&address)
            && let Some(buffer) = buffer_at(address)
        {
            targets.push(address);
            latest = buffer;
        }
    }
    targets
}

/// Changes the tables of the memory that `address` is in.
fn change(address: Addr, change: impl FnOnce(&mut Links)) {
    let tables = &mut *TABLES.write();
    change(if process::owner_of(address).is_some() { &mut tables.in_heaps } else { &mut tables.outside });
    EXIST.store(!(tables.in_heaps.is_empty() && tables.outside.is_empty()), Ordering::Release);
}

/// Whether a table starts in `bytes`, which are in a heap.
pub fn start_in(bytes: &Range<Addr>) -> bool {
    TABLES.read().in_heaps.targets(bytes.clone(), 0).next().is_some()
}

/// Forgets the tables in bytes that are dead or overwritten.
#[inline]
pub fn forget(bytes: Range<Addr>) {
    if exist() {
        change(bytes.start, |links| links.forget(bytes));
    }
}

/// Forgets the tables in a buffer that is about to be freed.
#[inline]
pub fn forget_buffer(start: Addr) {
    if let Some(buffer) = exist().then(|| buffer_at(start)).flatten().filter(|buffer| buffer.start == start) {
        TABLES.write().outside.forget(buffer.clone());
        forget(buffer);
    }
}

/// Makes every kernel name the buffer at `target`, for as long as it lives.
pub fn name_always(target: Addr) {
    if let Some(buffer) = buffer_at(target) {
        TABLES.write().outside.add(buffer.start..buffer.start + 1, &[buffer.start]);
        EXIST.store(true, Ordering::Release);
    }
}

/// The starts of the buffers that tables lead to from `addresses`, but for their own.
fn reach(addresses: impl IntoIterator<Item = Addr>) -> Vec<Addr> {
    TABLES.read().in_heaps.reach(addresses, buffer_at)
}

/// All that a kernel which is given `uses` may reach.
#[cold]
pub fn follow(uses: &[Use]) -> Uses {
    let everywhere: Vec<_> = TABLES.read().outside.targets(0..Addr::MAX, 0).collect();
    let named = uses.iter().filter_map(|used| match used {
        Use::Buffer(start) | Use::Bytes(Range { start, .. }) => Some(*start),
        _ => None,
    });
    let reached = reach(named.chain(everywhere.iter().copied()));
    uses.iter().cloned().chain(everywhere.into_iter().chain(reached).map(Use::Buffer)).collect()
}
