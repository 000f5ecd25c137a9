//! The program's own virtual memory. A block is charged until its last handle and its last mapping
//! have both gone, which is when the driver frees it.
//!
//! A record leaves its table before the call that ends it, since another thread may be given the
//! same handle or address at once. It returns if the call fails.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_device::cuda::sys::{self, Access, AllocationProperties};

use super::{peers, regions};
use crate::abi::items;
use crate::hook::hooks;
use crate::ledger::{self, Charge};
use crate::{ipc, process};

/// Each handle, with one entry for each release that it is due.
static HANDLES: Mutex<BTreeMap<u64, Vec<Arc<Charge>>>> = Mutex::new(BTreeMap::new());
static MAPPINGS: Mutex<BTreeMap<Addr, (u64, Arc<Charge>)>> = Mutex::new(BTreeMap::new());

fn add_handle(handle: u64, charge: Arc<Charge>) {
    HANDLES.lock().entry(handle).or_default().push(charge);
}

fn take_handle(handle: u64) -> Option<Arc<Charge>> {
    let mut handles = HANDLES.lock();
    let charge = handles.get_mut(&handle)?.pop();
    if handles[&handle].is_empty() {
        handles.remove(&handle);
    }
    charge
}

fn mapped_at(address: Addr) -> Option<Arc<Charge>> {
    let mappings = MAPPINGS.lock();
    let (start, (len, charge)) = mappings.range(..=address).next_back()?;
    (address - start < *len).then(|| charge.clone())
}

/// Whether the tables can be empty, or locked for good as in the child of a fork.
fn is_unused() -> bool {
    process::all().is_empty()
}

hooks! { |call, real|
    "cuMemCreate" 10020 fn cuMemCreate(out: *mut u64, bytes: u64, properties: *const AllocationProperties, flags: u64) {
        let location = properties.as_ref().map(|it| it.location).filter(|it| it.kind == sys::LOCATION_DEVICE);
        let Some(active) = location.and_then(|it| ledger::runtime_on(it.id)) else { return call.forward() };
        if let Some(status) = out.as_mut().and_then(|out| regions::create(active, out, bytes, &*properties)) {
            return status;
        }
        let status = ledger::with_room_for(Some(active), bytes, || call.forward());
        if status == sys::SUCCESS {
            add_handle(*out, Arc::new(Charge::new(active, bytes)));
        }
        status
    }
    "cuMemRelease" 10020 fn cuMemRelease(handle: u64) {
        if regions::is_handle(handle) {
            return sys::SUCCESS;
        }
        let charge = if is_unused() { None } else { take_handle(handle) };
        let status = call.forward();
        charge.filter(|_| status != sys::SUCCESS).into_iter().for_each(|charge| add_handle(handle, charge));
        status
    }
    "cuMemRetainAllocationHandle" 11000 fn cuMemRetainAllocationHandle(out: *mut u64, address: Addr) {
        // The driver says the same of its own plain and pooled memory, and libraries ask to find out.
        if process::owner_of(address).is_some() || ipc::imported(address).is_some() {
            return sys::INVALID_VALUE;
        }
        let status = call.forward();
        if status == sys::SUCCESS && !is_unused() {
            mapped_at(address).into_iter().for_each(|charge| add_handle(*out, charge));
        }
        status
    }
    "cuMemMap" 10020 fn cuMemMap(start: Addr, len: u64, offset: u64, handle: u64, flags: u64) {
        if regions::is_handle(handle) {
            return regions::map(start, len, offset, handle);
        }
        let status = ledger::with_room(|| call.forward());
        if status == sys::SUCCESS {
            vramp_capi::seen::note_outside(start, len);
        }
        if status == sys::SUCCESS && !is_unused() {
            let charge = HANDLES.lock().get(&handle).and_then(|charges| charges.first().cloned());
            MAPPINGS.lock().extend(charge.map(|charge| (start, (len, charge))));
        }
        status
    }
    "cuMemSetAccess" 10020 fn cuMemSetAccess(start: Addr, len: u64, access: *const Access, count: usize) {
        match process::owner_of(start) {
            Some(active) if regions::is_region(start, len) => peers::grant_all(active.device, items(access, count)),
            Some(_) => sys::INVALID_VALUE,
            None => ledger::with_room(|| call.forward()),
        }
    }
    "cuMemUnmap" 10020 fn cuMemUnmap(start: Addr, len: u64) {
        if is_unused() {
            return call.forward();
        }
        if process::owner_of(start).is_some() {
            return if regions::is_region(start, len) { sys::SUCCESS } else { sys::INVALID_VALUE };
        }
        let mut mappings = MAPPINGS.lock();
        let starts: Vec<_> = mappings.range(start..start.saturating_add(len)).map(|(&at, _)| at).collect();
        let taken: Vec<_> = starts.iter().filter_map(|at| mappings.remove_entry(at)).collect();
        drop(mappings);
        let status = call.forward();
        if status != sys::SUCCESS {
            MAPPINGS.lock().extend(taken);
        }
        status
    }
}
