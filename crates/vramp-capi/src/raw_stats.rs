//! `vramp_stats` and `vramp_task_stats`: those of the runtime's figures that C has, in a fixed order.
#![allow(missing_docs)]

macro_rules! figures {
    ($name:ident of $all:ty { $($($field:ident)+: $type:ty,)+ }) => {
        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        pub struct $name { $($(pub $field: $type,)+)+ }

        impl From<$all> for $name {
            fn from(all: $all) -> $name {
                $name { $($($field: all.$field,)+)+ }
            }
        }
    };
}

figures! {
    RawStats of vramp_runtime::Stats {
        budget_bytes host_limit_bytes allocations live_bytes peak_live_bytes held_bytes peak_held_bytes
        host_bytes peak_host_bytes pinned_bytes bytes_in bytes_out disk_read_bytes disk_written_bytes: u64,
        stall_seconds: f64,
        graph_hits graph_misses graph_updates graph_evictions graph_nodes graph_bytes peak_graph_bytes
        file_read_bytes file_written_bytes file_cached_bytes gds_read_bytes gds_written_bytes: u64,
    }
}

figures! {
    RawTaskStats of vramp_runtime::tasks::TaskStats {
        tasks failed_tasks bytes_to_device bytes_to_host bytes_between_devices host_bytes peak_host_bytes: u64,
    }
}
