//! Figures, laid out as the structs of `vramp.h` so that its calls fill them in place.

/// What vramp holds and has done. Sizes are in bytes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Stats {
    /// The VRAM budget.
    pub budget_bytes: u64,
    /// The cap on pinned host memory.
    pub host_limit_bytes: u64,
    /// The number of allocations.
    pub allocations: u64,
    /// The sizes of live buffers.
    pub live_bytes: u64,
    /// The most that was live at once.
    pub peak_live_bytes: u64,
    /// The VRAM held.
    pub held_bytes: u64,
    /// The most VRAM held at once.
    pub peak_held_bytes: u64,
    /// The pinned host memory held.
    pub host_bytes: u64,
    /// The most of that at once.
    pub peak_host_bytes: u64,
    /// Buffers that cannot be paged now.
    pub pinned_bytes: u64,
    /// Paged into VRAM.
    pub bytes_in: u64,
    /// Paged out of VRAM.
    pub bytes_out: u64,
    /// Read from disk by the pager.
    pub disk_read_bytes: u64,
    /// Written to disk by the pager.
    pub disk_written_bytes: u64,
    /// The time spent waiting for pages.
    pub stall_seconds: f64,
    /// Graph launches that used an executable again, updated or not.
    pub graph_hits: u64,
    /// Graph launches that needed a new one.
    pub graph_misses: u64,
    /// The hits that changed their executable's parameters.
    pub graph_updates: u64,
    /// Executables that left the graph cache to make room.
    pub graph_evictions: u64,
    /// The nodes in the graph cache.
    pub graph_nodes: u64,
    /// The device and host memory that those are estimated to take.
    pub graph_bytes: u64,
    /// The most of that at once.
    pub peak_graph_bytes: u64,
    /// Read from the program's files, on request or for file-backed buffers.
    pub file_read_bytes: u64,
    /// Written to the program's files.
    pub file_written_bytes: u64,
    /// Of the bytes read, those that the page cache had.
    pub file_cached_bytes: u64,
    /// Of the bytes read, those that went through GPUDirect Storage.
    pub gds_read_bytes: u64,
    /// Of the bytes written, those that did.
    pub gds_written_bytes: u64,
}

/// What a queue of tasks has done. Sizes are in bytes, and paging is not counted.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskStats {
    /// The number of tasks.
    pub tasks: u64,
    /// Those that failed or were skipped.
    pub failed_tasks: u64,
    /// Copied from host memory to a device.
    pub bytes_to_device: u64,
    /// Copied from a device to host memory.
    pub bytes_to_host: u64,
    /// Copied from one device to another.
    pub bytes_between_devices: u64,
    /// The host memory taken for copies of data.
    pub host_bytes: u64,
    /// The most of that at once.
    pub peak_host_bytes: u64,
}
