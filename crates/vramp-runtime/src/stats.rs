//! A runtime's figures, as `vramp run --stats` writes them.

use serde::Serialize;

/// What a runtime holds and has done. Sizes are in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The VRAM budget.
    pub budget_bytes: u64,
    /// The cap on pinned host memory.
    pub host_limit_bytes: u64,
    /// The number of allocations.
    pub allocations: u64,
    /// The number of launches, copies and memsets that named a buffer, and of launches that went by
    /// unread while the runtime was dormant, whatever they named.
    pub launches: u64,
    /// The number of those that ran with some pages mapped from host memory.
    pub launches_from_host: u64,
    /// The sizes that live buffers asked for.
    pub live_bytes: u64,
    /// The most that was live at once.
    pub peak_live_bytes: u64,
    /// The VRAM held.
    pub held_bytes: u64,
    /// The most VRAM held at once.
    pub peak_held_bytes: u64,
    /// The pinned host memory held.
    pub host_bytes: u64,
    /// The most pinned host memory held at once.
    pub peak_host_bytes: u64,
    /// The cap on the spill file.
    pub disk_limit_bytes: u64,
    /// The disk space that it takes.
    pub disk_bytes: u64,
    /// The most that it took at once.
    pub peak_disk_bytes: u64,
    /// Live buffers that cannot be paged, since a texture, a stream or another process addresses them.
    pub pinned_bytes: u64,
    /// The most that was pinned at once.
    pub peak_pinned_bytes: u64,
    /// The VRAM that the driver holds for the program, which counts against the budget.
    pub unpaged_bytes: u64,
    /// The most of that at once.
    pub peak_unpaged_bytes: u64,
    /// Managed memory, which the driver pages itself.
    pub managed_bytes: u64,
    /// The most managed memory at once.
    pub peak_managed_bytes: u64,
    /// The most of the budget that went unused because the card was full.
    pub peak_withheld_bytes: u64,
    /// Copied into VRAM by the pager.
    pub bytes_in: u64,
    /// Copied out of VRAM by the pager.
    pub bytes_out: u64,
    /// Read from the spill file.
    pub disk_read_bytes: u64,
    /// Written to the spill file.
    pub disk_written_bytes: u64,
    /// Read from the program's files, on request or for file-backed buffers.
    pub file_read_bytes: u64,
    /// Written to the program's files.
    pub file_written_bytes: u64,
    /// Of the bytes read from files, those that the page cache had.
    pub file_cached_bytes: u64,
    /// Of the bytes read from files, those that went through cuFile.
    pub gds_read_bytes: u64,
    /// Of the bytes written to files, those that went through cuFile.
    pub gds_written_bytes: u64,
    /// The number of times that a page was mapped.
    pub page_maps: u64,
    /// The time that the program's threads spent waiting for pages, added up.
    pub stall_seconds: f64,
    /// The number of launches through the graph cache that used an executable again, updated or not.
    pub graph_hits: u64,
    /// The number that needed a new executable, whether or not it was then kept.
    pub graph_misses: u64,
    /// The number of hits that gave their executable other parameters first.
    pub graph_updates: u64,
    /// The number of executables that left the cache to make room.
    pub graph_evictions: u64,
    /// The nodes of the executables in the cache.
    pub graph_nodes: u64,
    /// The device and host memory that those are estimated to take.
    pub graph_bytes: u64,
    /// The most of that at once.
    pub peak_graph_bytes: u64,
}
