//! Memory pools. The heap serves every ordinary pool of its device, and keeps an account for each.

use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::RwLock;
use vramp_device::Result;
use vramp_device::cuda::sys::{self, Handle, Status};
use vramp_device::cuda::{Scope, check};

use super::context::devices;
use crate::abi::PoolProperties;
use crate::hook::{Call, hooks};
use crate::process::{self, Active};
use crate::report;

/// Pools have the odd accounts, and contexts the even ones.
const DEFAULT_POOL: u32 = 1;
const FIRST_CREATED_POOL: u32 = 3;
/// In place of the account of a pool that the driver serves.
const NOT_SERVED: u32 = 0;

const RESERVED_NOW: u32 = 5;
const RESERVED_PEAK: u32 = 6;
const USED_NOW: u32 = 7;
const USED_PEAK: u32 = 8;

vramp_device::driver_functions! {
    fn cuDeviceGetDefaultMemPool(pool: *mut Handle, device: i32);
    fn cuDeviceGetMemPool(pool: *mut Handle, device: i32);
}

/// The ordinary pools that the program created, and their devices. A destroyed one is 0.
static CREATED: RwLock<Vec<(Handle, i32)>> = RwLock::new(Vec::new());

/// A device's default pool, and the account of its current one.
pub struct DevicePools {
    device: i32,
    default: Handle,
    current: AtomicU32,
}

impl DevicePools {
    /// Asks the driver.
    pub fn of(device: i32) -> Result<DevicePools> {
        let pools =
            DevicePools { device, default: default_pool(device)?, current: AtomicU32::new(NOT_SERVED) };
        pools.note_current().map(|()| pools)
    }

    fn note_current(&self) -> Result<()> {
        let current = ask_pool("cuDeviceGetMemPool", cuDeviceGetMemPool, self.device)?;
        self.current.store(self.account_of(current).unwrap_or(NOT_SERVED), Ordering::Release);
        Ok(())
    }

    fn account_of(&self, pool: Handle) -> Option<u32> {
        let created = || CREATED.read().iter().position(|&created| created == (pool, self.device));
        match pool {
            0 => None,
            _ if pool == self.default => Some(DEFAULT_POOL),
            _ => Some(FIRST_CREATED_POOL + 2 * created()? as u32),
        }
    }

    /// The pool that an account stands for, or 0.
    pub fn pool_of(&self, account: u32) -> Handle {
        match account {
            _ if !is_pool(account) => 0,
            DEFAULT_POOL => self.default,
            _ => CREATED.read()[(account - FIRST_CREATED_POOL) as usize / 2].0,
        }
    }
}

/// One of a device's pools, or 0 if it has none. To take any other failure for that would leave all
/// stream-ordered allocations unpaged.
fn ask_pool(call: &'static str, ask: unsafe fn(*mut Handle, i32) -> Status, device: i32) -> Result<Handle> {
    // SAFETY: 0 stays in the current context.
    let (_scope, mut pool) = (unsafe { Scope::enter(0) }?, 0);
    // SAFETY: both calls only write their result.
    match unsafe { ask(&mut pool, device) } {
        sys::NOT_SUPPORTED | sys::NOT_FOUND => Ok(0),
        status => check(call, status).map(|()| pool),
    }
}

fn default_pool(device: i32) -> Result<Handle> {
    ask_pool("cuDeviceGetDefaultMemPool", cuDeviceGetDefaultMemPool, device)
}

/// Whether an account is a pool's.
pub fn is_pool(account: u32) -> bool {
    account % 2 == 1
}

/// The account of `pool`, or of the device's current pool, if a runtime's heap serves it.
#[inline]
pub fn account_in(active: &Active, pool: Option<Handle>) -> Option<u32> {
    match pool {
        Some(pool) => active.pools.account_of(pool),
        None => Some(active.pools.current.load(Ordering::Acquire)).filter(|&account| account != NOT_SERVED),
    }
}

/// The runtime that serves a pool, if it has started, and the pool's account.
fn server_of(pool: Handle) -> Option<(&'static Active, u32)> {
    process::all().iter().find_map(|&active| Some((active, active.pools.account_of(pool)?)))
}

/// The device of an ordinary pool.
pub fn device_of(pool: Handle) -> Option<i32> {
    let created = || CREATED.read().iter().find(|created| created.0 == pool).map(|created| created.1);
    let among_defaults = || devices().find(|&device| default_pool(device) == Ok(pool));
    (pool != 0).then_some(())?;
    server_of(pool).map(|(active, _)| active.device).or_else(created).or_else(among_defaults)
}

fn change_current_pool(call: &Call<impl Fn() -> Status>) -> Status {
    let status = call.forward();
    let noted = process::all().iter().try_for_each(|active| active.pools.note_current());
    noted.map_or_else(|error| report::failure(error.into()), |()| status)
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
            CREATED.write().push((*out, (*properties).location.id));
        }
        status
    }
    "cuMemPoolDestroy" 11020 fn cuMemPoolDestroy(pool: Handle) {
        CREATED.write().iter_mut().filter(|created| created.0 == pool).for_each(|created| created.0 = 0);
        change_current_pool(&call)
    }
    "cuDeviceSetMemPool" 11020 fn cuDeviceSetMemPool(device: i32, pool: Handle) {
        change_current_pool(&call)
    }
    "cuMemSetMemPool" 13000 fn cuMemSetMemPool(location: usize, kind: u32, pool: Handle) {
        change_current_pool(&call)
    }
    "cuMemPoolTrimTo" 11020 fn cuMemPoolTrimTo(pool: Handle, keep: u64) {
        if let Some((active, _)) = server_of(pool) {
            active.runtime.trim(keep);
        }
        call.forward()
    }
    "cuMemPoolGetAttribute" 11020 fn cuMemPoolGetAttribute(pool: Handle, attribute: u32, value: *mut c_void) {
        // The driver's own figure covers whatever it served from the pool itself.
        let status = call.forward();
        if let (sys::SUCCESS, Some((active, account))) = (status, server_of(pool)) {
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
        if let (sys::SUCCESS, Some((active, account))) = (status, server_of(pool)) {
            active.runtime.with_account(account, |account| match attribute {
                RESERVED_PEAK => account.reserved.peak = account.reserved.now,
                USED_PEAK => account.used.peak = account.used.now,
                _ => {}
            });
        }
        status
    }
}
