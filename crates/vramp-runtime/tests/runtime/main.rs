//! The runtime on the CPU back end, with real threads and real page faults.

mod dormant;
mod failures;
mod heap;
mod paging;
mod repeating;
mod rig;
mod spy;
mod upkeep;
