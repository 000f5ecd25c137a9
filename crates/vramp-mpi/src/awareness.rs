//! Answers programs that ask whether their MPI takes CUDA memory.

use crate::abi::symbols::{self, Symbol};
use crate::export::invoke;
use crate::{Word, mpi};

/// MPICH's `MPIX_GPU_SUPPORT_CUDA`.
const CUDA: i32 = 0;

/// A program may ask before it has loaded an MPI, which must not settle that it has none.
fn is_served() -> bool {
    symbols::next(c"PMPI_Init").is_some() && mpi().is_some()
}

macro_rules! queries {
    ($prefix:literal) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, "MPIX_Query_cuda_support"))]
            extern "C" fn has_cuda() -> i32 {
                static NEXT: Symbol = Symbol::new(concat!($prefix, "MPIX_Query_cuda_support\0"));
                // SAFETY: it takes no arguments.
                if is_served() { 1 } else { NEXT.address().map_or(0, |next| unsafe { invoke(next, &[]) }) }
            }

            #[unsafe(export_name = concat!($prefix, "MPIX_GPU_query_support"))]
            unsafe extern "C" fn has_gpu(kind: i32, answer: *mut i32) -> i32 {
                static NEXT: Symbol = Symbol::new(concat!($prefix, "MPIX_GPU_query_support\0"));
                let is_ours = kind == CUDA && !answer.is_null() && is_served();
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
