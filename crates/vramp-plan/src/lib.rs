//! vramp's pure logic. It computes on integers and knows nothing of devices, threads or clocks.
#![forbid(unsafe_code)]

pub mod size;
pub mod trace;
