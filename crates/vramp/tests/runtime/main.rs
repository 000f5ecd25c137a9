//! The runtime on the CPU back end, with real threads and real page faults.

mod failures;
mod heap;
mod paging;
mod rig;
mod spy;
mod upkeep;
