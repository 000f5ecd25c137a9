//! Encodes events as they happen. It makes bytes, and leaves the file to its caller.

use super::{MAGIC, VERSION, blocks, tag};
use crate::trace::limits::{MAX_EVENTS, MAX_NAME_BYTES, MAX_OPERATIONS, MAX_UNPACKED_BYTES, MAX_USES};
use crate::trace::{Event, Trace, Used};

/// A trace in the making. Buffers must be live when they are named, as in a [`Trace`]. Streams may
/// have any numbers: the reader numbers them anew.
#[derive(Debug, Default)]
pub struct Writer {
    records: Vec<u8>,
    bytes_taken: u64,
    events: u64,
    uses: u64,
    buffers: u32,
    operations: u32,
    launches: u64,
}

impl Writer {
    fn put(&mut self, numbers: &[u64]) {
        for &(mut number) in numbers {
            while number >= 0x80 {
                self.records.push(number as u8 | 0x80);
                number >>= 7;
            }
            self.records.push(number as u8);
        }
    }

    fn put_event(&mut self, numbers: &[u64]) {
        self.events += 1;
        self.put(numbers);
    }

    /// How many buffers were allocated after `buffer`. Most that are named are young.
    fn age(&self, buffer: u32) -> u64 {
        self.buffers.checked_sub(buffer + 1).expect("the buffer has been allocated").into()
    }

    /// Adds an operation, and returns its number. A long name loses its end.
    pub fn operation(&mut self, name: &str) -> u32 {
        let len = (0..=name.len().min(MAX_NAME_BYTES)).rfind(|&len| name.is_char_boundary(len)).unwrap_or(0);
        self.put(&[tag::OPERATION, len as u64]);
        self.records.extend(&name.as_bytes()[..len]);
        self.operations += 1;
        self.operations - 1
    }

    /// Adds an allocation, and returns the buffer's number.
    pub fn allocate(&mut self, bytes: u64, stream: u32) -> u32 {
        self.put_event(&[tag::ALLOCATE, bytes, stream.into()]);
        self.buffers += 1;
        self.buffers - 1
    }

    /// Adds a launch whose duration is not known yet, and returns its number.
    pub fn launch(&mut self, operation: u32, stream: u32, uses: &[Used]) -> u64 {
        self.put_event(&[tag::LAUNCH, operation.into(), stream.into(), uses.len() as u64]);
        for used in uses {
            let named = self.age(used.buffer) << 1;
            match &used.part {
                None => self.put(&[named]),
                Some(part) => self.put(&[named | 1, part.start, part.end - part.start]),
            }
        }
        self.uses += uses.len() as u64;
        self.launches += 1;
        self.launches - 1
    }

    /// Gives an earlier launch its duration.
    pub fn duration(&mut self, launch: u64, nanos: u64) {
        self.put(&[tag::DURATION, self.launches - 1 - launch, nanos]);
    }

    /// Adds any event.
    pub fn event(&mut self, event: &Event) {
        match *event {
            Event::Allocate { bytes, stream } => _ = self.allocate(bytes, stream),
            Event::Free { buffer, stream } => self.put_event(&[tag::FREE, self.age(buffer), stream.into()]),
            Event::Launch { operation, stream, ref uses, nanos } => {
                let launch = self.launch(operation, stream, uses);
                self.duration(launch, nanos);
            }
            Event::Think { nanos } => self.put_event(&[tag::THINK, nanos]),
            Event::Wait { stream, on, launches_back } => {
                self.put_event(&[tag::WAIT, stream.into(), on.into(), launches_back.into()]);
            }
            Event::Sync { stream: Some(stream) } => self.put_event(&[tag::SYNC, stream.into()]),
            Event::Sync { stream: None } => self.put_event(&[tag::SYNC_ALL]),
        }
    }

    /// Says that the program has ended. Nothing may follow.
    pub fn end(&mut self) {
        self.put(&[tag::END]);
    }

    /// Whether the trace has come within a tenth of one of the reader's limits, and should end.
    pub fn is_full(&self) -> bool {
        let bytes = self.bytes_taken + self.records.len() as u64;
        [
            (self.events, MAX_EVENTS),
            (self.uses, MAX_USES),
            (self.operations.into(), MAX_OPERATIONS),
            (bytes, MAX_UNPACKED_BYTES),
        ]
        .into_iter()
        .any(|(count, limit)| count >= limit - limit / 10)
    }

    /// How many bytes wait for [`take`](Self::take).
    pub fn backlog(&self) -> usize {
        self.records.len()
    }

    /// The next bytes of the file.
    pub fn take(&mut self) -> Vec<u8> {
        let mut file = Vec::new();
        if self.bytes_taken == 0 {
            file.extend(MAGIC.into_iter().chain(VERSION.to_le_bytes()));
        }
        blocks::seal(&self.records, &mut file);
        self.records.clear();
        self.bytes_taken += file.len() as u64;
        file
    }
}

/// The file that holds `trace`.
///
/// ```
/// # use vramp_plan::trace::{Event, Trace, read, write};
/// let trace = Trace::from(vec![Event::Allocate { bytes: 4096, stream: 0 }, Event::Think { nanos: 900 }]);
/// assert_eq!(read(&write(&trace)[..]).unwrap().devices, [(0, trace)]);
/// ```
///
/// # Panics
/// If a buffer is named before it is allocated.
pub fn write(trace: &Trace) -> Vec<u8> {
    let mut writer = Writer::default();
    trace.operations.iter().for_each(|name| _ = writer.operation(name));
    trace.events.iter().for_each(|event| writer.event(event));
    writer.end();
    writer.take()
}
