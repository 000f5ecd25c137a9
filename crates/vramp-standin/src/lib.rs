//! A test-only `libcuda` over the CPU back end, strict where the driver is strict or undefined.
//!
//! Load it as `libcuda.so.1`. `STANDIN_VRAM_BYTES` lists the sizes of its devices, with commas
//! between (one of 1 GiB by default). They can be peers unless `STANDIN_NO_PEERS` is set. With
//! `STANDIN_LEAST_ALIGNMENT`, allocations of VRAM are aligned to 256 bytes and no more. With
//! `STANDIN_QUERIES_WAIT`, a query gives its event time to complete, so that a loop polls it only once.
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
mod crowd;
mod device;
mod driver;
mod event;
mod fault;
mod future;
mod graph;
mod ipc;
mod kernel;
mod lookup;
mod machine;
mod memset;
mod peer;
mod pointer;
mod pool;
mod registered;
mod special;
mod status;
mod stream;
mod tensor_map;
mod vmm;
mod work;
