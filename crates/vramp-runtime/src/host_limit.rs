//! How much host memory vramp may pin. Pinned memory cannot be swapped or reclaimed, so taking too
//! much ends in the kernel's OOM killer and not in an error.

use std::fs;
use std::path::{Path, PathBuf};

use vramp_plan::size::Size;

/// The cap on pinned host memory, in bytes: [`HostMemory::limit`] for this process, now.
pub fn host_limit(asked: Option<Size>) -> u64 {
    HostMemory::read().limit(asked)
}

/// The host's memory as this process sees it, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostMemory {
    /// The machine's RAM.
    pub ram: u64,
    /// The part of it that can be had without swapping.
    pub ram_available: u64,
    /// The lowest limit on this process's cgroup and its ancestors, if that is below the RAM.
    pub cgroup_limit: Option<u64>,
    /// The least room left under any such limit, counting reclaimable caches as room.
    pub cgroup_available: Option<u64>,
}

impl HostMemory {
    /// Asks the kernel.
    pub fn read() -> HostMemory {
        HostMemory::read_under(Path::new("/"))
    }

    fn read_under(root: &Path) -> HostMemory {
        let (ram, ram_available) = meminfo(root).unwrap_or_else(sysinfo);
        let mut limited: Vec<Room> = [V1, V2].iter().flat_map(|version| version.rooms(root)).collect();
        limited.retain(|room| room.limit < ram);
        HostMemory {
            ram,
            ram_available,
            cgroup_limit: limited.iter().map(|room| room.limit).min(),
            cgroup_available: limited.iter().map(|room| room.available).min(),
        }
    }

    /// All that this process could ever have; what a percentage refers to.
    pub fn total(&self) -> u64 {
        self.cgroup_limit.unwrap_or(self.ram)
    }

    /// What this process could take now.
    pub fn available(&self) -> u64 {
        self.ram_available.min(self.cgroup_available.unwrap_or(u64::MAX))
    }

    /// The cap on pinned memory. By default the program keeps an eighth of what is available, and
    /// at least 2 GiB; where little is available, it keeps half.
    pub fn limit(&self, asked: Option<Size>) -> u64 {
        let available = self.available();
        let margin = (available / 8).max(2 << 30).min(available / 2);
        asked.map_or(available - margin, |size| size.of(self.total()))
    }
}

/// Total and available RAM.
fn meminfo(root: &Path) -> Option<(u64, u64)> {
    let table = text(&root.join("proc/meminfo"));
    Some((field(&table, "MemTotal:")? << 10, field(&table, "MemAvailable:")? << 10))
}

/// Total and free RAM, for where `/proc` is not mounted. It overlooks the page cache, so it errs low.
#[allow(clippy::useless_conversion, reason = "the fields' widths differ between targets")]
fn sysinfo() -> (u64, u64) {
    let info = rustix::system::sysinfo();
    let unit = u64::from(info.mem_unit);
    (u64::from(info.totalram) * unit, u64::from(info.freeram) * unit)
}

/// One cgroup's limit, and what is left under it.
struct Room {
    limit: u64,
    available: u64,
}

/// Where one version of cgroups keeps its figures.
struct Version {
    filesystem: &'static str,
    /// Its name in `/proc/self/cgroup` and among the mount's options. Version 2 names none.
    controller: &'static str,
    limit_files: &'static [&'static str],
    usage_file: &'static str,
    /// The fields of `memory.stat` that count memory which the kernel can take back.
    reclaimable: &'static [&'static str],
}

const V1: Version = Version {
    filesystem: "cgroup",
    controller: "memory",
    limit_files: &["memory.limit_in_bytes"],
    usage_file: "memory.usage_in_bytes",
    reclaimable: &["total_active_file", "total_inactive_file"],
};

const V2: Version = Version {
    filesystem: "cgroup2",
    controller: "",
    // Above `memory.high` a process is throttled until it shrinks, which pinned memory never does.
    limit_files: &["memory.max", "memory.high"],
    usage_file: "memory.current",
    reclaimable: &["active_file", "inactive_file", "slab_reclaimable"],
};

impl Version {
    /// The room in this process's cgroup and in each ancestor that is in sight and has a limit.
    fn rooms(&self, root: &Path) -> Vec<Room> {
        let Some((mount, group)) = self.locate(root) else { return Vec::new() };
        group.ancestors().filter_map(|group| self.room(&mount.join(group))).collect()
    }

    /// The hierarchy's mount point, and the path from there to this process's cgroup.
    fn locate(&self, root: &Path) -> Option<(PathBuf, PathBuf)> {
        let names_controller = |list: &str| list.split(',').any(|name| name == self.controller);
        let groups = text(&root.join("proc/self/cgroup"));
        let group = groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            names_controller(controllers).then_some(Path::new(group))
        })?;
        text(&root.join("proc/self/mountinfo")).lines().find_map(|line| {
            let (mount, source) = line.split_once(" - ")?;
            let (mut mount, mut source) = (mount.split(' ').map(unescape), source.split(' '));
            let (subtree, point) = (mount.nth(3)?, mount.next()?);
            let (filesystem, options) = (source.next()?, source.nth(1)?);
            if filesystem != self.filesystem || !(self.controller.is_empty() || names_controller(options)) {
                return None;
            }
            // A container's mount shows only a subtree of the hierarchy.
            let below = group.strip_prefix(subtree).ok()?;
            Some((root.join(point.trim_start_matches('/')), below.to_owned()))
        })
    }

    fn room(&self, folder: &Path) -> Option<Room> {
        let number = |file: &str| text(&folder.join(file)).trim().parse::<u64>().ok();
        let stat = text(&folder.join("memory.stat"));
        // Version 1 also tells the limit of ancestors that are out of sight.
        let inherited = field(&stat, "hierarchical_memory_limit");
        let limit = self.limit_files.iter().filter_map(|file| number(file)).chain(inherited).min()?;
        let reclaimable = self.reclaimable.iter().filter_map(|name| field(&stat, name)).sum();
        let used = number(self.usage_file).unwrap_or(0).saturating_sub(reclaimable);
        Some(Room { limit, available: limit.saturating_sub(used) })
    }
}

/// A kernel file's text; empty if this kernel lacks the file.
fn text(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The number after `name` in a table with one name and number to a line.
fn field(table: &str, name: &str) -> Option<u64> {
    table.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next()? == name).then(|| words.next()?.parse().ok())?
    })
}

/// Undoes `mountinfo`'s escapes. systemd puts backslashes in the names of cgroups.
fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\134", r"\")
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;
    const V2_MOUNT: &str = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n\
                            30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

    /// A machine with 64 GiB of RAM, 48 of them available, and these further files.
    fn machine(files: &[(&str, &str)]) -> HostMemory {
        let root = tempfile::tempdir().unwrap();
        let meminfo = "MemTotal:  67108864 kB\nMemFree:  1024 kB\nMemAvailable:  50331648 kB\n";
        for (path, text) in [("proc/meminfo", meminfo)].iter().chain(files) {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        HostMemory::read_under(root.path())
    }

    fn gib(count: u64) -> String {
        format!("{}\n", count * GIB)
    }

    #[test]
    fn without_a_cgroup_limit_the_ram_decides() {
        let memory = machine(&[
            ("proc/self/cgroup", "0::/job\n"),
            ("proc/self/mountinfo", V2_MOUNT),
            ("cg/job/memory.max", "max\n"),
        ]);
        assert_eq!(memory, machine(&[]));
        assert_eq!((memory.total(), memory.available(), memory.cgroup_limit), (64 * GIB, 48 * GIB, None));
        assert_eq!(memory.limit(None), 42 * GIB);
        assert_eq!(memory.limit(Some(Size::Percent(25.0))), 16 * GIB);
        assert_eq!(memory.limit(Some(Size::Bytes(0))), 0);
    }

    #[test]
    fn a_crowded_v2_ancestor_leaves_less_than_the_own_limit() {
        let stat = format!("file {}active_file {}inactive_file {}", gib(9), gib(1), gib(3));
        let memory = machine(&[
            ("proc/self/cgroup", "0::/team/job/step\n"),
            ("proc/self/mountinfo", V2_MOUNT),
            ("cg/team/job/step/memory.max", "max\n"),
            ("cg/team/job/memory.max", &gib(20)),
            ("cg/team/job/memory.high", &gib(16)),
            ("cg/team/job/memory.current", &gib(1)),
            ("cg/team/memory.max", &gib(32)),
            ("cg/team/memory.current", &gib(26)),
            ("cg/team/memory.stat", &stat),
        ]);
        assert_eq!((memory.total(), memory.available()), (16 * GIB, 10 * GIB));
        assert_eq!(memory.limit(None), 8 * GIB);
        assert_eq!(memory.limit(Some(Size::Percent(50.0))), 8 * GIB);
    }

    #[test]
    fn a_v1_container_sees_its_cgroup_at_the_mount_point() {
        let mounts = "31 22 0:27 /pod\\134x2d1 /cg/cpu rw - cgroup cgroup rw,cpu\n\
                      32 22 0:28 /pod\\134x2d1 /cg/memory rw - cgroup cgroup rw,memory\n";
        let stat = format!("hierarchical_memory_limit {}total_inactive_file {}", gib(8), gib(2));
        let memory = machine(&[
            ("proc/self/cgroup", "5:cpu:/\n4:memory:/pod\\x2d1\n0::/\n"),
            ("proc/self/mountinfo", mounts),
            ("cg/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cg/memory/memory.usage_in_bytes", &gib(7)),
            ("cg/memory/memory.stat", &stat),
        ]);
        assert_eq!((memory.total(), memory.available()), (8 * GIB, 3 * GIB));
        assert_eq!(memory.limit(None), 3 * GIB / 2);
    }

    #[test]
    fn a_cgroup_over_its_limit_leaves_nothing() {
        let memory = machine(&[
            ("proc/self/cgroup", "0::/\n"),
            ("proc/self/mountinfo", V2_MOUNT),
            ("cg/memory.max", &gib(4)),
            ("cg/memory.current", &gib(5)),
        ]);
        assert_eq!((memory.total(), memory.limit(None)), (4 * GIB, 0));
    }

    #[test]
    fn a_machine_without_proc_still_knows_its_ram() {
        let memory = HostMemory::read_under(tempfile::tempdir().unwrap().path());
        assert!(0 < memory.available() && memory.available() < memory.total(), "{memory:?}");
    }
}
