//! Reads the allocation history out of a PyTorch memory snapshot.

mod frames;
mod stacks;
mod walk;

use std::io::Read;
use std::ops::Range;

use self::stacks::Stacks;
use self::walk::{Dict, Walk};
use super::builder::Builder;
use super::error::quoted;
use super::pickle::{Id, Object, Pickle};
use super::{Change, Format, Journal, PassedOver, ReadError, Recording};

const ADVICE: &str = "call torch.cuda.memory._record_memory_history() before the work, and \
                      _dump_snapshot() while it is still recording";

/// More devices than PyTorch can number.
const MAX_DEVICES: usize = 1 << 16;

pub(super) fn read(input: impl Read, with_journals: bool) -> Result<(Recording, Vec<Journal>), ReadError> {
    let pickle = Pickle::parse(input, with_journals)?;
    if let Object::List { .. } = pickle.get(pickle.root) {
        let cause = format!("it is a list, as from torch.cuda.memory_snapshot(), with no history; {ADVICE}");
        return Err(at("the pickle")(cause));
    }
    let walk = Walk::new(&pickle);
    let root = walk.dict(pickle.root).map_err(at("the pickle"))?;
    let devices =
        root.list("device_traces").map_err(|cause| at("the pickle")(format!("{cause}; {ADVICE}")))?;
    if devices.len() > MAX_DEVICES {
        return Err(at("device_traces")(format!(
            "it lists {} devices; this is not a snapshot",
            devices.len()
        )));
    }

    // A free completes once every stream that uses the block has passed it. A history that
    // records no completion leaves only the request to go by.
    let mut completions = false;
    each_event(&walk, devices, |_, event| {
        completions |= event.text("action")? == b"free_completed";
        Ok(())
    })?;

    let mut history = History {
        builders: devices.iter().map(|_| Builder::new(with_journals)).collect(),
        passed_over: PassedOver::default(),
        completions,
        stacks: Stacks::default(),
    };
    each_event(&walk, devices, |device, event| history.add_event(device, event))?;
    if root.get("segments").is_some() {
        for (index, &segment) in root.list("segments").map_err(at("the pickle"))?.iter().enumerate() {
            let counted = walk.dict(segment).and_then(|segment| history.count_untraced(segment));
            counted.map_err(|cause| at(format!("segments[{index}]"))(cause))?;
        }
    }

    let traces = (0..).zip(history.builders).filter_map(|(index, builder)| Some((index, builder.finish()?)));
    let (devices, journals): (Vec<_>, Vec<_>) =
        traces.map(|(index, (trace, journal))| ((index, trace), journal)).unzip();
    if devices.is_empty() {
        return Err(ReadError::NoAllocations { advice: ADVICE });
    }
    let recording = Recording { format: Format::PyTorchSnapshot, devices, passed_over: history.passed_over };
    Ok((recording, journals.into_iter().flatten().collect()))
}

fn at(place: impl Into<String>) -> impl FnOnce(String) -> ReadError {
    move |cause| ReadError::Snapshot { place: place.into(), cause }
}

fn each_event(
    walk: &Walk,
    devices: &[Id],
    mut visit: impl FnMut(usize, Dict) -> Result<(), String>,
) -> Result<(), ReadError> {
    for (device, &events) in devices.iter().enumerate() {
        let events = walk.list(events).map_err(at(format!("device_traces[{device}]")))?;
        for (index, &event) in events.iter().enumerate() {
            let visited = walk.dict(event).and_then(|event| visit(device, event));
            visited.map_err(|cause| at(format!("device_traces[{device}][{index}]"))(cause))?;
        }
    }
    Ok(())
}

struct History {
    builders: Vec<Builder>,
    passed_over: PassedOver,
    /// Whether blocks end at `free_completed`, and not at `free_requested`.
    completions: bool,
    stacks: Stacks,
}

impl History {
    fn add_event(&mut self, device: usize, event: Dict) -> Result<(), String> {
        let (builder, passed_over) = (&mut self.builders[device], &mut self.passed_over);
        let block =
            || Ok::<_, String>((event.handle("addr")?, event.count("size")?, event.handle("stream")?));
        let action = event.text("action")?;
        if let Some(scribe) = &mut builder.scribe {
            scribe.now = event.count("time_us").ok();
            let range = || Ok::<_, String>(span(event.handle("addr")?, event.count("size")?));
            match action {
                b"alloc" => scribe.origin = self.stacks.origin(event, device, scribe)?,
                b"segment_alloc" | b"segment_map" => scribe.note(Change::Hold(range()?)),
                b"segment_free" | b"segment_unmap" => scribe.note(Change::Release(range()?)),
                _ => {}
            }
        }
        match action {
            b"alloc" => {
                let (address, bytes, stream) = block()?;
                builder.allocate(address, bytes, stream, passed_over)?;
            }
            b"free_requested" if self.completions => {}
            b"free_requested" | b"free_completed" => {
                let (address, bytes, stream) = block()?;
                builder.free(address, bytes, stream, passed_over);
            }
            b"oom" => builder.fail(event.count("size")?, passed_over),
            b"segment_alloc" | b"segment_free" | b"segment_map" | b"segment_unmap" | b"snapshot" => {}
            _ => passed_over.unknown_events += 1,
        }
        Ok(())
    }

    /// Counts the blocks of a segment that are in use, though not live at the history's end.
    fn count_untraced(&mut self, segment: Dict) -> Result<(), String> {
        let device = segment.count("device")? as usize;
        let mut builder = self.builders.get_mut(device);
        // Older versions give a block no address; blocks tile their segment in order.
        let start = segment.handle("address")?;
        let mut address = start;
        for &block in segment.list("blocks")? {
            let block = segment.walk.dict(block).map_err(|cause| format!("one of its blocks: {cause}"))?;
            if block.get("address").is_some() {
                address = block.handle("address")?;
            }
            let size = block.count("size")?;
            let in_use = match block.text("state")? {
                b"active_allocated" => true,
                b"active_pending_free" | b"active_awaiting_free" => self.completions,
                b"inactive" => false,
                other => {
                    return Err(format!("a block's state is {}", quoted(&String::from_utf8_lossy(other))));
                }
            };
            if in_use {
                let buffer = builder.as_ref().and_then(|builder| builder.buffer_at(address));
                let bytes = block.count("requested_size").unwrap_or(size);
                if buffer.is_none() {
                    self.passed_over.untraced_blocks.add(bytes);
                }
                if let Some(scribe) = builder.as_mut().and_then(|builder| builder.scribe.as_mut()) {
                    let origin = self.stacks.origin(block, device, scribe)?;
                    scribe.remains(buffer, address, bytes, origin);
                }
            }
            address = address.wrapping_add(size);
        }
        if let Some(scribe) = builder.and_then(|builder| builder.scribe.as_mut()) {
            let bytes = segment.count("total_size").unwrap_or(address.wrapping_sub(start));
            scribe.journal.segments.push(span(start, bytes));
        }
        Ok(())
    }
}

fn span(address: u64, bytes: u64) -> Range<u64> {
    address..address.saturating_add(bytes)
}
