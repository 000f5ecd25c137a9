//! Reads the allocation history out of a PyTorch memory snapshot.

use std::cell::Cell;
use std::io::Read;

use super::builder::Builder;
use super::error::quoted;
use super::pickle::{Id, Object, Pickle};
use super::{Format, PassedOver, ReadError, Recording};

const ADVICE: &str = "call torch.cuda.memory._record_memory_history() before the work, and \
                      _dump_snapshot() while it is still recording";

/// More devices than PyTorch can number.
const MAX_DEVICES: usize = 1 << 16;

pub(super) fn read(input: impl Read) -> Result<Recording, ReadError> {
    let pickle = Pickle::parse(input)?;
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
        builders: devices.iter().map(|_| Builder::default()).collect(),
        passed_over: PassedOver::default(),
        completions,
    };
    each_event(&walk, devices, |device, event| history.add_event(device, event))?;
    if root.get("segments").is_some() {
        for (index, &segment) in root.list("segments").map_err(at("the pickle"))?.iter().enumerate() {
            let counted = walk.dict(segment).and_then(|segment| history.count_untraced(segment));
            counted.map_err(|cause| at(format!("segments[{index}]"))(cause))?;
        }
    }

    let traces = (0..).zip(history.builders).filter_map(|(index, builder)| Some((index, builder.finish()?)));
    let devices: Vec<_> = traces.collect();
    if devices.is_empty() {
        return Err(ReadError::NoAllocations { advice: ADVICE });
    }
    Ok(Recording { format: Format::PyTorchSnapshot, devices, passed_over: history.passed_over })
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
}

impl History {
    fn add_event(&mut self, device: usize, event: Dict) -> Result<(), String> {
        let (builder, passed_over) = (&mut self.builders[device], &mut self.passed_over);
        let block =
            || Ok::<_, String>((event.handle("addr")?, event.count("size")?, event.handle("stream")?));
        match event.text("action")? {
            b"alloc" => {
                let (address, bytes, stream) = block()?;
                builder.allocate(address, bytes, stream, passed_over)?;
            }
            b"free_requested" if self.completions => {}
            b"free_requested" | b"free_completed" => {
                let (address, bytes, stream) = block()?;
                builder.free(address, bytes, stream, passed_over);
            }
            b"oom" => passed_over.failed_allocations.add(event.count("size")?),
            b"segment_alloc" | b"segment_free" | b"segment_map" | b"segment_unmap" | b"snapshot" => {}
            _ => passed_over.unknown_events += 1,
        }
        Ok(())
    }

    /// Counts the blocks of a segment that are in use, though not live at the history's end.
    fn count_untraced(&mut self, segment: Dict) -> Result<(), String> {
        let builder = self.builders.get(segment.count("device")? as usize);
        // Older versions give a block no address; blocks tile their segment in order.
        let mut address = segment.handle("address")?;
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
            if in_use && !builder.is_some_and(|builder| builder.is_live(address)) {
                self.passed_over.untraced_blocks.add(block.count("requested_size").unwrap_or(size));
            }
            address = address.wrapping_add(size);
        }
        Ok(())
    }
}

/// Opens a pickle's containers, within an allowance that is linear in the pickle's size. Shared
/// objects would otherwise let a small file describe any number of events.
struct Walk<'a> {
    pickle: &'a Pickle,
    allowance: Cell<u64>,
}

impl<'a> Walk<'a> {
    fn new(pickle: &'a Pickle) -> Self {
        // Reading opens each container of a snapshot twice at most.
        Walk { pickle, allowance: Cell::new(2 * pickle.items + (1 << 22)) }
    }

    fn open(&self, items: &'a [Id]) -> Result<&'a [Id], String> {
        let left = self.allowance.get().checked_sub(items.len() as u64);
        self.allowance.set(left.ok_or("the same objects are listed over and over; this is not a snapshot")?);
        Ok(items)
    }

    fn list(&self, id: Id) -> Result<&'a [Id], String> {
        match self.pickle.get(id) {
            Object::List { items, .. } => self.open(items),
            _ => Err("it is not a list".into()),
        }
    }

    fn dict(&'a self, id: Id) -> Result<Dict<'a>, String> {
        match self.pickle.get(id) {
            Object::Dict { items, .. } => Ok(Dict { walk: self, items: self.open(items)? }),
            _ => Err("it is not a dictionary".into()),
        }
    }
}

#[derive(Clone, Copy)]
struct Dict<'a> {
    walk: &'a Walk<'a>,
    items: &'a [Id],
}

impl<'a> Dict<'a> {
    fn get(self, key: &str) -> Option<Id> {
        let mut pairs = self.items.chunks_exact(2);
        pairs.rfind(|pair| self.walk.pickle.text(pair[0]) == Some(key.as_bytes())).map(|pair| pair[1])
    }

    fn field(self, key: &str) -> Result<Id, String> {
        self.get(key).ok_or_else(|| format!("it has no `{key}`"))
    }

    fn list(self, key: &str) -> Result<&'a [Id], String> {
        self.walk.list(self.field(key)?).map_err(|cause| format!("`{key}`: {cause}"))
    }

    fn text(self, key: &str) -> Result<&'a [u8], String> {
        self.walk.pickle.text(self.field(key)?).ok_or_else(|| format!("`{key}` is not a string"))
    }

    /// An address or a stream, which PyTorch writes signed or unsigned.
    fn handle(self, key: &str) -> Result<u64, String> {
        match self.walk.pickle.get(self.field(key)?) {
            Object::Integer { bits, .. } => Ok(*bits),
            _ => Err(format!("`{key}` is not a 64-bit integer")),
        }
    }

    fn count(self, key: &str) -> Result<u64, String> {
        match self.walk.pickle.get(self.field(key)?) {
            Object::Integer { bits, negative: false } => Ok(*bits),
            _ => Err(format!("`{key}` is not an integer from 0 to 2^64 - 1")),
        }
    }
}
