//! Decodes records into a [`Trace`], and checks that each could have happened.

use std::io::{BufReader, Read};

use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::{HEADER_BYTES, MAGIC, VERSION, tag};
use crate::trace::limits::{
    MAX_EVENTS, MAX_LIVE_BYTES, MAX_NAME_BYTES, MAX_NANOS, MAX_OPERATIONS, MAX_STREAMS, MAX_USES,
};
use crate::trace::{Event, Format, PassedOver, ReadError, Recording, Trace, Used};

/// The duration of a launch that has none yet, which is past the limit on any real one.
const UNTIMED: u64 = u64::MAX;

/// Why decoding stops short of the last record.
enum Stop {
    Cut,
    Error(ReadError),
}

impl From<ReadError> for Stop {
    fn from(error: ReadError) -> Self {
        Stop::Error(error)
    }
}

struct Reader<R> {
    input: Blocks<R>,
    trace: Trace,
    /// The size of each buffer while it is live.
    buffers: Vec<Option<u64>>,
    live_bytes: u64,
    /// The trace's number for each of the file's streams.
    streams: FxHashMap<u64, u32>,
    launches_by_stream: Vec<u32>,
    /// Where each launch is among the events.
    launches: Vec<u32>,
    uses: u64,
    nanos: u64,
}

pub(in crate::trace) fn read(mut input: impl Read) -> Result<Recording, ReadError> {
    let mut header = Vec::new();
    input.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut header)?;
    let damage = |offset: usize, cause: &str| ReadError::Trace { offset: offset as u64, cause: cause.into() };
    let Some(&[.., a, b, c, d]) = header.first_chunk::<HEADER_BYTES>() else {
        return Err(damage(header.len(), "the file ends inside its header"));
    };
    match u32::from_le_bytes([a, b, c, d]) {
        _ if !header.starts_with(&MAGIC) => return Err(damage(0, "the signature is wrong")),
        0 => return Err(damage(MAGIC.len(), "there is no version 0")),
        version if version > VERSION => return Err(ReadError::NewerVersion { version }),
        _ => {}
    }

    let mut reader = Reader {
        input: Blocks::new(BufReader::new(input)),
        trace: Trace::default(),
        buffers: Vec::new(),
        live_bytes: 0,
        streams: FxHashMap::default(),
        launches_by_stream: Vec::new(),
        launches: Vec::new(),
        uses: 0,
        nanos: 0,
    };
    let cut_short = match reader.records() {
        Ok(()) => false,
        Err(Stop::Cut) => true,
        Err(Stop::Error(error)) => return Err(error),
    };
    let untimed_launches = reader.fill_durations()?;
    let passed_over = PassedOver { cut_short, untimed_launches, ..PassedOver::default() };
    Ok(Recording { format: Format::VrampTrace, devices: vec![(0, reader.trace)], passed_over })
}

impl<R: Read> Reader<R> {
    fn damage(&self, cause: impl Into<String>) -> ReadError {
        ReadError::Trace { offset: self.input.offset(), cause: cause.into() }
    }

    /// `count` and `more` together, if that is within `limit`.
    fn within(&self, limit: u64, what: &'static str, count: u64, more: u64) -> Result<u64, ReadError> {
        let past = || ReadError::PastLimit { offset: self.input.offset(), limit, what };
        count.checked_add(more).filter(|&sum| sum <= limit).ok_or_else(past)
    }

    fn byte(&mut self) -> Result<u8, Stop> {
        self.input.byte()?.ok_or(Stop::Cut)
    }

    fn number(&mut self) -> Result<u64, Stop> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            if shift == 63 && byte > 1 {
                break;
            }
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(self.damage("a number has more than 64 bits").into())
    }

    fn stream(&mut self) -> Result<u32, Stop> {
        let (key, next) = (self.number()?, self.streams.len() as u32);
        let stream = *self.streams.entry(key).or_insert(next);
        if stream == next {
            self.within(MAX_STREAMS, "streams", next.into(), 1)?;
            self.launches_by_stream.push(0);
        }
        Ok(stream)
    }

    fn add_nanos(&mut self, nanos: u64) -> Result<u64, ReadError> {
        self.nanos = self.within(MAX_NANOS, "nanoseconds", self.nanos, nanos)?;
        Ok(nanos)
    }

    /// The number and the size of the live buffer after which `age` others were allocated.
    fn live_buffer(&self, age: u64) -> Result<(u32, u64), ReadError> {
        let buffer =
            back(self.buffers.len(), age).ok_or_else(|| self.damage("a buffer was never allocated"))?;
        let bytes =
            self.buffers[buffer].ok_or_else(|| self.damage(format!("buffer {buffer} was freed earlier")));
        Ok((buffer as u32, bytes?))
    }

    fn records(&mut self) -> Result<(), Stop> {
        loop {
            match self.number()? {
                tag::OPERATION => self.operation()?,
                tag::DURATION => self.duration()?,
                tag::END if self.input.has_more()? => {
                    return Err(self.damage("more follows the last record").into());
                }
                tag::END => return Ok(()),
                tag => {
                    self.within(MAX_EVENTS, "events", self.trace.events.len() as u64, 1)?;
                    let event = self.event(tag)?;
                    self.trace.events.push(event);
                }
            }
        }
    }

    fn event(&mut self, tag: u64) -> Result<Event, Stop> {
        Ok(match tag {
            tag::ALLOCATE => {
                let (bytes, stream) = (self.number()?, self.stream()?);
                self.live_bytes =
                    self.within(MAX_LIVE_BYTES, "bytes live at once", self.live_bytes, bytes)?;
                self.buffers.push(Some(bytes));
                Event::Allocate { bytes, stream }
            }
            tag::FREE => {
                let (age, stream) = (self.number()?, self.stream()?);
                let (buffer, bytes) = self.live_buffer(age)?;
                self.buffers[buffer as usize] = None;
                self.live_bytes -= bytes;
                Event::Free { buffer, stream }
            }
            tag::LAUNCH => self.launch()?,
            tag::THINK => Event::Think { nanos: self.number().and_then(|nanos| Ok(self.add_nanos(nanos)?))? },
            tag::WAIT => {
                let (stream, on, launches_back) = (self.stream()?, self.stream()?, self.number()?);
                if launches_back > self.launches_by_stream[on as usize].into() {
                    return Err(self.damage("a wait reaches back past its stream's first launch").into());
                }
                Event::Wait { stream, on, launches_back: launches_back as u32 }
            }
            tag::SYNC => Event::Sync { stream: Some(self.stream()?) },
            tag::SYNC_ALL => Event::Sync { stream: None },
            _ => return Err(self.damage(format!("no record has the tag {tag}")).into()),
        })
    }

    fn operation(&mut self) -> Result<(), Stop> {
        let len = self.number()?;
        self.within(MAX_NAME_BYTES as u64, "bytes in a name", 0, len)?;
        self.within(MAX_OPERATIONS, "operations", self.trace.operations.len() as u64, 1)?;
        let name = (0..len).map(|_| self.byte()).collect::<Result<_, _>>()?;
        let name = String::from_utf8(name).map_err(|_| self.damage("a name is not UTF-8"))?;
        self.trace.operations.push(name);
        Ok(())
    }

    fn launch(&mut self) -> Result<Event, Stop> {
        let (operation, stream, count) = (self.number()?, self.stream()?, self.number()?);
        if operation >= self.trace.operations.len() as u64 {
            return Err(self.damage(format!("operation {operation} has not been named")).into());
        }
        self.uses = self.within(MAX_USES, "uses of buffers", self.uses, count)?;
        let mut uses = Vec::with_capacity(count.min(64) as usize);
        for _ in 0..count {
            let named = self.number()?;
            let ((buffer, bytes), mut part) = (self.live_buffer(named >> 1)?, None);
            if named & 1 == 1 {
                let (start, len) = (self.number()?, self.number()?);
                let end = start.checked_add(len).filter(|&end| start < end && end <= bytes);
                let stray = || self.damage(format!("a part of buffer {buffer} is empty or lies outside it"));
                part = Some(start..end.ok_or_else(stray)?);
            }
            uses.push(Used { buffer, part });
        }
        self.launches_by_stream[stream as usize] += 1;
        self.launches.push(self.trace.events.len() as u32);
        Ok(Event::Launch { operation: operation as u32, stream, uses, nanos: UNTIMED })
    }

    fn duration(&mut self) -> Result<(), Stop> {
        let (age, duration) = (self.number()?, self.number()?);
        self.add_nanos(duration)?;
        let place = back(self.launches.len(), age).map(|launch| self.launches[launch] as usize);
        match place.map(|place| &mut self.trace.events[place]) {
            Some(Event::Launch { nanos: nanos @ UNTIMED, .. }) => *nanos = duration,
            _ => return Err(self.damage("a duration belongs to no launch that lacks one").into()),
        }
        Ok(())
    }

    /// Gives each untimed launch the median of its operation, or failing that of all launches, and
    /// returns how many there were.
    fn fill_durations(&mut self) -> Result<u64, ReadError> {
        let mut known = vec![Vec::new(); self.trace.operations.len()];
        let mut untimed = Vec::new();
        for event in &mut self.trace.events {
            match event {
                Event::Launch { operation, nanos: nanos @ UNTIMED, .. } => untimed.push((*operation, nanos)),
                Event::Launch { operation, nanos, .. } => known[*operation as usize].push(*nanos),
                _ => {}
            }
        }
        if untimed.is_empty() {
            return Ok(0);
        }
        let overall = median(known.concat()).unwrap_or(0);
        let medians: Vec<_> = known.into_iter().map(|nanos| median(nanos).unwrap_or(overall)).collect();
        let (count, mut added) = (untimed.len() as u64, 0u64);
        for (operation, nanos) in untimed {
            *nanos = medians[operation as usize];
            added = added.saturating_add(*nanos);
        }
        self.add_nanos(added).map(|_| count)
    }
}

/// The index that lies `age` before the last of `count`.
fn back(count: usize, age: u64) -> Option<usize> {
    count.checked_sub(1)?.checked_sub(age.try_into().ok()?)
}

fn median(mut values: Vec<u64>) -> Option<u64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}
