//! `cuGetProcAddress`: picks an entry point by base name, version and flags.

use crate::abi::{Out, Text};
use crate::export::Entry;
use crate::status::{Result, Status, require};
use crate::{alloc, capture, context, copy, device, event, graph, kernel, memset, pointer, pool};
use crate::{status, stream, vmm};

const PER_THREAD_FLAG: u64 = 2;
/// No call had a per-thread form before this version.
const PER_THREAD_SINCE: i32 = 7000;

const MODULES: &[&[Entry]] = &[
    ENTRIES,
    alloc::ENTRIES,
    capture::ENTRIES,
    context::ENTRIES,
    copy::ENTRIES,
    device::ENTRIES,
    event::ENTRIES,
    crate::fault::ENTRIES,
    crate::future::ENTRIES,
    graph::ENTRIES,
    graph::executable::ENTRIES,
    graph::memory::ENTRIES,
    graph::nodes::ENTRIES,
    crate::ipc::ENTRIES,
    kernel::ENTRIES,
    memset::ENTRIES,
    crate::peer::ENTRIES,
    pointer::ENTRIES,
    pool::ENTRIES,
    crate::crowd::ENTRIES,
    crate::special::ENTRIES,
    crate::registered::ENTRIES,
    status::ENTRIES,
    stream::ENTRIES,
    crate::tensor_map::ENTRIES,
    vmm::ENTRIES,
];

/// A `CUdriverProcAddressQueryResult`.
#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
enum Outcome {
    Found = 0,
    NoSuchName = 1,
    VersionTooOld = 2,
}

fn base_name(symbol: &str) -> &str {
    symbol.split_once('_').map_or(symbol, |(base, _suffixes)| base)
}

fn find(name: &str, version: i32, flags: u64) -> Result<(*const (), Outcome)> {
    require(version <= device::DRIVER_VERSION && flags <= PER_THREAD_FLAG)?;
    let per_thread = flags == PER_THREAD_FLAG && version >= PER_THREAD_SINCE;
    let forms = || MODULES.iter().copied().flatten().filter(|entry| base_name(entry.symbol) == name);
    let usable = forms().filter(|entry| entry.since <= version && (per_thread || !entry.per_thread));
    Ok(match usable.max_by_key(|entry| (entry.since, entry.per_thread)) {
        Some(entry) => (entry.address, Outcome::Found),
        None if forms().next().is_some() => (std::ptr::null(), Outcome::VersionTooOld),
        None => (std::ptr::null(), Outcome::NoSuchName),
    })
}

entry_points! {
    #[since(11030)]
    fn cuGetProcAddress(name: Text, function: Out<*const ()>, version: i32, flags: u64) {
        let (address, outcome) = find(name.get()?, version, flags)?;
        function.set(address)?;
        if outcome == Outcome::Found { Ok(()) } else { Err(Status::NotFound) }
    }

    #[since(12000)]
    fn cuGetProcAddress_v2(name: Text, function: Out<*const ()>, version: i32, flags: u64, why: Out<Outcome>) {
        let (address, outcome) = find(name.get()?, version, flags)?;
        why.set_if_wanted(outcome);
        function.set(address)
    }
}
