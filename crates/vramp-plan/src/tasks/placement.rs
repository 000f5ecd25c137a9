//! Picks the device on which a task would end first. Its clocks come from sizes and not from
//! measurements, so a program is placed the same way in every run.

use super::Access;

/// What a task and a copy are taken to cost, in nanoseconds and in bytes for each. Only the ratios matter.
const TASK_NANOS: u64 = 5_000;
const TASK_BYTES_PER_NANO: u64 = 500;
const COPY_NANOS: u64 = 10_000;
const COPY_BYTES_PER_NANO: u64 = 50;

/// Where some data will be once the tasks so far have run, and when.
#[derive(Clone, Copy, Debug)]
pub struct Whereabouts {
    bytes: u64,
    /// A bit for each device.
    devices: u64,
    written_at: u64,
    read_until: u64,
}

impl Whereabouts {
    /// Data of `bytes` that is on no device.
    pub fn new(bytes: u64) -> Self {
        Whereabouts { bytes, devices: 0, written_at: 0, read_until: 0 }
    }

    fn free_at(&self, access: Access) -> u64 {
        if access.writes() { self.written_at.max(self.read_until) } else { self.written_at }
    }

    /// Notes a task that ends at `end`, on a device or else on the host.
    pub fn note(&mut self, access: Access, device: Option<usize>, end: u64) {
        let bit = device.map_or(0, |device| 1 << device);
        match access.writes() {
            true => (self.devices, self.written_at) = (bit, end),
            false => (self.devices, self.read_until) = (self.devices | bit, self.read_until.max(end)),
        }
    }
}

/// When each device will have run the tasks that it has been given.
#[derive(Debug)]
pub struct Placer(Vec<u64>);

impl Placer {
    /// For 1 to 64 idle devices.
    pub fn new(devices: usize) -> Self {
        Placer(vec![0; devices])
    }

    /// Notes that all tasks have run.
    pub fn note_idle(&mut self) {
        let now = self.0.iter().copied().max().unwrap_or(0);
        self.0.fill(now);
    }

    /// When a host task could begin.
    pub fn start_on_host(data: &[(Whereabouts, Access)]) -> u64 {
        data.iter().map(|(data, access)| data.free_at(*access)).max().unwrap_or(0)
    }

    /// Gives a task to the device that is `asked` for, or else the best one. Returns that, and the task's end.
    pub fn place(&mut self, data: &[(Whereabouts, Access)], asked: Option<usize>) -> (usize, u64) {
        let ready = Self::start_on_host(data);
        let bytes = data.iter().fold(0, |sum: u64, (data, _)| sum.saturating_add(data.bytes));
        let end_on = |device: usize| {
            let missing = data
                .iter()
                .filter(|(data, access)| access.reads() && data.bytes > 0 && data.devices >> device & 1 == 0);
            let copies: u64 = missing.map(|(data, _)| COPY_NANOS + data.bytes / COPY_BYTES_PER_NANO).sum();
            self.0[device].max(ready).saturating_add(copies + TASK_NANOS + bytes / TASK_BYTES_PER_NANO)
        };
        let device =
            asked.or_else(|| (0..self.0.len()).min_by_key(|&device| end_on(device))).expect("it has one");
        self.0[device] = end_on(device);
        (device, self.0[device])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(placer: &mut Placer, data: &mut Whereabouts, access: Access, asked: Option<usize>) -> usize {
        let (device, end) = placer.place(&[(*data, access)], asked);
        data.note(access, Some(device), end);
        device
    }

    #[test]
    fn chains_spread_over_the_devices_and_then_stay_with_their_data() {
        let (mut placer, mut data) = (Placer::new(3), [Whereabouts::new(1 << 20); 3]);
        for round in 0..100 {
            let access = if round == 0 { Access::Write } else { Access::ReadWrite };
            assert_eq!(data.each_mut().map(|data| run(&mut placer, data, access, None)), [0, 1, 2]);
        }
    }

    #[test]
    fn data_is_copied_once_the_wait_for_its_device_costs_more() {
        let (mut placer, mut data) = (Placer::new(2), Whereabouts::new(64 << 20));
        run(&mut placer, &mut data, Access::Write, Some(1));
        let devices: Vec<_> = (0..100).map(|_| run(&mut placer, &mut data, Access::Read, None)).collect();
        assert_eq!(devices[..8], [1; 8]);
        assert!((40..=50).contains(&devices.iter().filter(|&&device| device == 0).count()));
    }
}
