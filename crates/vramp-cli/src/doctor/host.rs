//! The host's limits, and whether they are low enough to matter.

use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use vramp_plan::pager::Geometry;
use vramp_plan::size::{Bytes, Size};
use vramp_runtime::HostMemory;

use super::problems::Problems;

/// Below this, paging adds little to any card.
const LITTLE_HOST_MEMORY: u64 = 1 << 30;
/// Left for the program's own libraries, threads and files.
const PROGRAM_MAPPINGS: u64 = 8192;

/// The limits that this process is under. `None` is no limit, or none that can be read.
#[derive(Serialize)]
pub struct Host {
    pub ram_bytes: u64,
    pub cgroup_limit_bytes: Option<u64>,
    pub available_bytes: u64,
    /// The most that a run would pin.
    pub host_limit_bytes: u64,
    pub max_map_count: Option<u64>,
    pub address_space_limit_bytes: Option<u64>,
}

impl Host {
    /// Asks the kernel. `asked` is the user's cap on pinned memory.
    pub fn read(asked: Option<Size>) -> Host {
        let memory = HostMemory::read();
        let max_map_count = std::fs::read_to_string("/proc/sys/vm/max_map_count");
        Host {
            ram_bytes: memory.ram,
            cgroup_limit_bytes: memory.cgroup_limit,
            available_bytes: memory.available(),
            host_limit_bytes: memory.limit(asked),
            max_map_count: max_map_count.ok().and_then(|text| text.trim().parse().ok()),
            address_space_limit_bytes: getrlimit(Resource::As).current,
        }
    }

    /// Holds the limits against the largest of the devices' `heaps`.
    pub fn examine(&self, heaps: impl Iterator<Item = Geometry>, problems: &mut Problems) {
        let (limit, available) = (Bytes(self.host_limit_bytes), Bytes(self.available_bytes));
        if limit > available {
            problems.warn(format_args!(
                "VRAMP_HOST allows {limit} with {available} available, so the kernel may kill the program; lower it"
            ));
        } else if self.available_bytes < LITTLE_HOST_MEMORY {
            let way_out =
                if self.cgroup_limit_bytes.is_some() { "raise the cgroup's limit" } else { "free some" };
            problems.warn(format_args!("only {available} of host memory is available to page to; {way_out}"));
        }

        let of_a_small_card = Geometry::new(8 << 30, self.host_limit_bytes, 2 << 20);
        let heap = heaps.max_by_key(Geometry::span).unwrap_or(of_a_small_card);
        let mappings = u64::from(heap.host_frames) + PROGRAM_MAPPINGS;
        if let Some(most) = self.max_map_count.filter(|&most| most < mappings) {
            problems.warn(format_args!(
                "vm.max_map_count is {most}, and paging to {limit} may take {mappings} mappings; \
                 run `sysctl vm.max_map_count={}` as root, or lower --host",
                (2 * mappings).next_power_of_two()
            ));
        }
        let addresses = heap.span() + u64::from(heap.vram_frames + heap.host_frames) * heap.page_bytes;
        if let Some(most) = self.address_space_limit_bytes.filter(|&most| most < addresses) {
            problems.warn(format_args!(
                "the address space is limited to {}, and vramp reserves about {}; run `ulimit -v unlimited`",
                Bytes(most),
                Bytes(addresses)
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::problems::Severity;
    use super::*;

    const AMPLE: Host = Host {
        ram_bytes: 128 << 30,
        cgroup_limit_bytes: None,
        available_bytes: 120 << 30,
        host_limit_bytes: 105 << 30,
        max_map_count: Some(65530),
        address_space_limit_bytes: Some(1 << 46),
    };

    fn warnings(host: Host) -> Vec<String> {
        let mut problems = Problems::default();
        host.examine([Geometry::new(78 << 30, host.host_limit_bytes, 2 << 20)].into_iter(), &mut problems);
        problems.of(Severity::Warning).map(str::to_owned).collect()
    }

    #[test]
    fn only_a_limit_that_matters_gets_a_warning() {
        assert_eq!(warnings(AMPLE), [""; 0]);
        let cgroup_limit_bytes = Some(1 << 30);
        let cases = [
            (Host { max_map_count: Some(10_000), ..AMPLE }, "sysctl vm.max_map_count="),
            (Host { address_space_limit_bytes: Some(256 << 30), ..AMPLE }, "ulimit -v"),
            (Host { host_limit_bytes: 200 << 30, ..AMPLE }, "VRAMP_HOST"),
            (
                Host { cgroup_limit_bytes, available_bytes: 1 << 29, host_limit_bytes: 1 << 28, ..AMPLE },
                "cgroup",
            ),
        ];
        for (host, words) in cases {
            let warnings = warnings(host);
            assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?}");
        }
    }
}
