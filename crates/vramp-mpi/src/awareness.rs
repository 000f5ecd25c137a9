//! Answers programs that ask whether their MPI takes CUDA or HIP memory.

use vramp_capi::setup;
use vramp_device::Backend;

use crate::abi::symbols::{self, Symbol};
use crate::export::invoke;
use crate::{Word, mpi};

/// MPICH's `MPIX_GPU_SUPPORT_CUDA` and `MPIX_GPU_SUPPORT_HIP`.
const CUDA: i32 = 0;
const HIP: i32 = 2;

/// A program may ask before it has loaded an MPI, which must not settle that it has none.
fn is_served(kind: i32) -> bool {
    let own = || if matches!(setup::backend(), Ok(Backend::Hip)) { HIP } else { CUDA };
    symbols::next(c"PMPI_Init").is_some() && mpi().is_some() && kind == own()
}

macro_rules! query {
    ($prefix:literal, $name:literal, $kind:ident) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $name))]
            extern "C" fn has() -> i32 {
                static NEXT: Symbol = Symbol::new(concat!($prefix, $name, "\0"));
                // SAFETY: it takes no arguments.
                let ask = |next| unsafe { invoke(next, &[]) };
                if is_served($kind) { 1 } else { NEXT.address().map_or(0, ask) }
            }
        };
    };
}

macro_rules! queries {
    ($prefix:literal) => {
        query!($prefix, "MPIX_Query_cuda_support", CUDA);
        query!($prefix, "MPIX_Query_hip_support", HIP);
        query!($prefix, "MPIX_Query_rocm_support", HIP);

        const _: () = {
            #[unsafe(export_name = concat!($prefix, "MPIX_GPU_query_support"))]
            unsafe extern "C" fn has_gpu(kind: i32, answer: *mut i32) -> i32 {
                static NEXT: Symbol = Symbol::new(concat!($prefix, "MPIX_GPU_query_support\0"));
                let is_ours = !answer.is_null() && is_served(kind);
                // SAFETY: these are the program's own arguments.
                unsafe {
                    if let Some(next) = NEXT.address().filter(|_| !is_ours) {
                        return invoke(next, &[kind as Word, answer as Word]);
                    }
                    answer.as_mut().into_iter().for_each(|answer| *answer = is_ours.into());
                }
                0
            }
        };
    };
}

queries!("");
queries!("P");
