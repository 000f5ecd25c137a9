//! Memory pools. The heap serves every ordinary pool of its device, and keeps an account for each.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;
use vramp_device::cuda::sys::{self, Handle, Status};

use crate::abi::PoolProperties;
use crate::hook::{Call, hooks};
use crate::process;

/// The account of allocations that come from no pool.
pub const NO_POOL: u32 = 0;
const DEFAULT_POOL: u32 = 1;
const FIRST_CREATED_POOL: u32 = 2;

const RESERVED_NOW: u32 = 5;
const RESERVED_PEAK: u32 = 6;
const USED_NOW: u32 = 7;
const USED_PEAK: u32 = 8;

vramp_device::driver_functions! {
    fn cuDeviceGetDefaultMemPool(pool: *mut Handle, device: i32);
    fn cuDeviceGetMemPool(pool: *mut Handle, device: i32);
}

struct Pools {
    default: Handle,
    /// The ordinary pools that the program created, and their devices. A destroyed one is 0.
    created: Vec<(Handle, i32)>,
}

static POOLS: RwLock<Pools> = RwLock::new(Pools { default: 0, created: Vec::new() });
/// The account of the device's current pool, or `NO_POOL` if the driver serves that pool.
static CURRENT: AtomicU32 = AtomicU32::new(NO_POOL);

/// The account of a pool that the heap serves.
pub fn account_of(pool: Handle) -> Option<u32> {
    account_on(process::active()?.device, pool)
}

fn account_on(device: i32, pool: Handle) -> Option<u32> {
    let pools = (pool != 0).then(|| POOLS.read())?;
    let created = || pools.created.iter().position(|&created| created == (pool, device));
    if pool == pools.default { Some(DEFAULT_POOL) } else { Some(FIRST_CREATED_POOL + created()? as u32) }
}

/// The pool that an account stands for, or 0.
pub fn pool_of(account: u32) -> Handle {
    match account {
        NO_POOL => 0,
        DEFAULT_POOL => POOLS.read().default,
        _ => POOLS.read().created[(account - FIRST_CREATED_POOL) as usize].0,
    }
}

/// The account of the device's current pool, if the heap serves it.
#[inline]
pub fn current_account() -> Option<u32> {
    Some(CURRENT.load(Ordering::Acquire)).filter(|&account| account != NO_POOL)
}

/// Asks the driver which pools are the default and the current one.
pub fn note_current_pool(device: i32) {
    let (mut default, mut current) = (0, 0);
    // SAFETY: the calls only write their results. A device without pools leaves them 0.
    unsafe {
        cuDeviceGetDefaultMemPool(&mut default, device);
        cuDeviceGetMemPool(&mut current, device);
    }
    POOLS.write().default = default;
    CURRENT.store(account_on(device, current).unwrap_or(NO_POOL), Ordering::Release);
}

fn change_current_pool(call: &Call<impl Fn() -> Status>) -> Status {
    let status = call.forward();
    process::active().into_iter().for_each(|active| note_current_pool(active.device));
    status
}

impl PoolProperties {
    fn is_ordinary(&self) -> bool {
        (self.kind, self.location.kind) == (sys::ALLOCATION_PINNED, sys::LOCATION_DEVICE)
            && (self.handle_types, self.max_size, self.usage, self.rdma) == (0, 0, 0, 0)
    }
}

hooks! { |call, real|
    "cuMemPoolCreate" 11020 fn cuMemPoolCreate(out: *mut Handle, properties: *const PoolProperties) {
        let status = call.forward();
        if status == sys::SUCCESS && (*properties).is_ordinary() {
            POOLS.write().created.push((*out, (*properties).location.id));
        }
        status
    }
    "cuMemPoolDestroy" 11020 fn cuMemPoolDestroy(pool: Handle) {
        POOLS.write().created.iter_mut().filter(|created| created.0 == pool).for_each(|created| created.0 = 0);
        change_current_pool(&call)
    }
    "cuDeviceSetMemPool" 11020 fn cuDeviceSetMemPool(device: i32, pool: Handle) {
        change_current_pool(&call)
    }
    "cuMemSetMemPool" 13000 fn cuMemSetMemPool(location: usize, kind: u32, pool: Handle) {
        change_current_pool(&call)
    }
    "cuMemPoolTrimTo" 11020 fn cuMemPoolTrimTo(pool: Handle, keep: u64) {
        if let Some(active) = account_of(pool).and(process::active()) {
            active.runtime.trim(keep);
        }
        call.forward()
    }
    "cuMemPoolGetAttribute" 11020 fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: *mut c_void) {
        // The driver's own figure covers whatever it served from the pool itself.
        let status = call.forward();
        if let (sys::SUCCESS, Some((active, account))) = (status, process::active().zip(account_of(pool))) {
            let account = active.runtime.with_account(account, |account| *account);
            let figure = match attribute {
                RESERVED_NOW => account.reserved.now,
                RESERVED_PEAK => account.reserved.peak,
                USED_NOW => account.used.now,
                USED_PEAK => account.used.peak,
                _ => return status,
            };
            *value.cast::<u64>() += figure;
        }
        status
    }
    "cuMemPoolSetAttribute" 11020 fn cuMemPoolSetAttribute(pool: Handle, attribute: u32, value: *mut c_void) {
        let status = call.forward();
        if let (sys::SUCCESS, Some((active, account))) = (status, process::active().zip(account_of(pool))) {
            active.runtime.with_account(account, |account| match attribute {
                RESERVED_PEAK => account.reserved.peak = account.reserved.now,
                USED_PEAK => account.used.peak = account.used.now,
                _ => {}
            });
        }
        status
    }
}
