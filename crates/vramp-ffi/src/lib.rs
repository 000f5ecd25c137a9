//! The library that `vramp run` preloads: it stands between a program and the CUDA driver.
//!
//! It does nothing until the program allocates device memory. From then on it serves allocations
//! from the runtime, and has the buffers that each launch, copy and memset names in place first.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.

mod abi;
mod absent;
#[cfg(test)]
mod against_headers;
mod exit;
mod fault;
mod harmless;
mod hip;
mod hook;
mod hooks;
mod imports;
mod ipc;
mod ledger;
mod library;
mod lookup;
mod pointers;
mod process;
mod pytorch;
mod report;
mod scan;
mod tables;
mod unknown;
