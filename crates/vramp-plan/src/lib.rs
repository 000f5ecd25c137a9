//! vramp's pure logic. It computes on integers and knows nothing of devices, threads or clocks.
//!
//! This crate is no interface: any release may change it. Programs use the `vramp` crate.
#![forbid(unsafe_code)]

pub mod collective;
mod heap;
pub mod links;
mod list;
pub mod offsets;
pub mod order;
pub mod pager;
pub mod policy;
mod predict;
pub mod replay;
pub mod size;
pub mod tasks;
pub mod trace;
pub mod usage;
