//! Serves vramp's C interface, which this library also exports, from the program's own runtimes.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use vramp_capi::host::{self, Host, Remember};
use vramp_capi::{Error, Result};
use vramp_device::Addr;
use vramp_device::cuda::CudaDevice;
use vramp_device::cuda::sys::{self, Handle};
use vramp_runtime::{Runtime, graphs};

use crate::hook::{self, Call};
use crate::hooks::graph::cached::Watcher;
use crate::{process, pytorch, tables};

struct Preload;

/// Every copy of the interface looks for this name. It and its signature must never change.
#[unsafe(no_mangle)]
extern "C" fn vramp_preload_attach() -> Remember {
    host::attach(&Preload)
}

impl Host for Preload {
    fn runtime_on(&self, ordinal: u32) -> Result<(&'static Runtime, Arc<CudaDevice>)> {
        process::started_on(ordinal as i32).map(|active| (&active.runtime, active.backend.clone()))
    }

    fn started(&self) -> Vec<(u32, &'static Runtime)> {
        process::numbered()
    }

    fn guard(&self, body: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let outcome = Cell::new(None);
        let refuse = || {
            outcome.set(Some(Err(match hook::is_inside() {
                true => Error::state("vramp cannot be called from within a driver call; call it afterwards"),
                false => Error::forked(),
            })));
            sys::NOT_SUPPORTED
        };
        Call { symbol: "vramp", per_thread: false, forward: refuse }.guard(|| {
            let result = body();
            let status = match &result {
                Err(Error::Runtime(vramp_runtime::Error::Device(vramp_device::Error::Driver {
                    code,
                    ..
                }))) => *code,
                _ => sys::SUCCESS,
            };
            outcome.set(Some(result));
            status
        });
        outcome.take().unwrap_or_else(|| Err(Error::internal()))
    }

    fn set_guarded(&self, is_guarded: bool) -> bool {
        hook::set_inside(is_guarded)
    }

    fn graph_hooks(&self) -> Option<&'static dyn graphs::Hooks> {
        Some(&Watcher)
    }

    fn instance_of(&self, stream: Handle) -> Option<u64> {
        Some(hook::instance_of(stream))
    }

    fn freeing(&self, start: Addr) {
        tables::forget_buffer(start);
        pytorch::remove_segment(start);
    }

    fn uploaded(&self, to: Addr, bytes: &[u8]) {
        if process::owner_of(to).is_some() {
            // SAFETY: the bytes are readable.
            unsafe { tables::uploads::note_copy(to, bytes.as_ptr() as Addr, bytes.len() as u64) }
        }
    }

    fn overwritten(&self, bytes: Range<Addr>) {
        tables::forget(bytes);
    }
}
