//! The runtime on the CPU back end, with real threads and real page faults.

mod budget;
mod disk;
mod dormant;
mod failures;
mod filed;
mod files;
mod heap;
mod host;
mod paging;
mod reduce;
mod repeating;
mod rig;
mod spy;
mod upkeep;
