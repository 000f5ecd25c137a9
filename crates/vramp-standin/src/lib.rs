//! A test-only `libcuda` over the CPU back end, strict where the driver is strict or undefined.
//!
//! Load it as `libcuda.so.1`. It has one device of `STANDIN_VRAM_BYTES` bytes (1 GiB by default).
//! Kernels are host functions, made known through `standinRegisterKernel`. A kernel that touches an
//! unmapped page ends the process with `SIGSEGV`. Misuse that might crash the real driver is also
//! reported on stderr, in a line that starts with `stand-in:`.

#[macro_use]
mod export;

mod abi;
mod alloc;
mod capture;
mod context;
mod copy;
mod device;
mod driver;
mod event;
mod graph;
mod kernel;
mod lookup;
mod memset;
mod pointer;
mod pool;
mod status;
mod stream;
mod vmm;
mod work;
