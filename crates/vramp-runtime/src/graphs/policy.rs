//! Which executable a graph gets, and which make way for a new one. It calls no driver.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::Queue;

// As gpu/programs/cuda/graph_cache.cu measures them, on an H200 with driver 580.
const DEVICE_BYTES_PER_NODE: u64 = 2620;
const HOST_BYTES_PER_NODE: u64 = 5830;
const DEVICE_BYTES_PER_EXECUTABLE: u64 = 112 << 10;
const HOST_BYTES_PER_EXECUTABLE: u64 = 16 << 10;
/// A graph that this many executables have refused gets a new one.
const MOST_UPDATES_TRIED: usize = 4;

/// The device memory that an executable of so many nodes is taken to hold.
pub fn device_bytes(nodes: u64) -> u64 {
    DEVICE_BYTES_PER_EXECUTABLE + nodes * DEVICE_BYTES_PER_NODE
}

/// That and its host memory, which is what counts against the cap.
pub fn bytes(nodes: u64) -> u64 {
    device_bytes(nodes) + HOST_BYTES_PER_EXECUTABLE + nodes * HOST_BYTES_PER_NODE
}

/// A launch.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// The graph's topology, unless it shares no executable.
    pub key: Option<u64>,
    pub nodes: u64,
    /// The graph's number, if it never changes.
    pub source: Option<u64>,
    /// Whether that graph has been launched before.
    pub is_repeat: bool,
    pub queue: Queue,
    /// The most device memory that the cache may grow to.
    pub ceiling: u64,
}

/// An entry's number, which no other ever has.
pub type Id = u64;

/// What to do about a launch.
#[derive(Debug, PartialEq, Eq)]
pub enum Choice {
    /// This entry has the graph's parameters.
    Launch(Id),
    /// This entry may take them.
    Update(Id),
    /// A new entry fits once these have gone.
    Add(Vec<Id>),
    /// The graph runs without an entry.
    Pass,
}

pub struct Entry<T> {
    pub value: T,
    pub nodes: u64,
    key: Option<u64>,
    /// The live graph whose parameters it has, and whether that has been launched more than once.
    source: Option<(u64, bool)>,
    queue: Queue,
    used: u64,
}

/// The entries, each with a `T` that stands for its executable.
pub struct Policy<T> {
    pub cap: u64,
    pub nodes: u64,
    pub bytes: u64,
    pub device_bytes: u64,
    entries: FxHashMap<Id, Entry<T>>,
    by_use: BTreeMap<u64, Id>,
    by_key: FxHashMap<u64, SmallVec<[Id; 2]>>,
    by_source: FxHashMap<u64, Id>,
    clock: u64,
}

impl<T> Policy<T> {
    pub fn new(cap: u64) -> Self {
        let (entries, by_use, by_key, by_source) = Default::default();
        Policy { cap, nodes: 0, bytes: 0, device_bytes: 0, entries, by_use, by_key, by_source, clock: 0 }
    }

    pub fn get(&self, id: Id) -> &Entry<T> {
        &self.entries[&id]
    }

    /// Every entry, the least recently used first.
    pub fn oldest(&self) -> impl Iterator<Item = Id> + '_ {
        self.by_use.values().copied()
    }

    /// Chooses for a graph whose updates of `refused` have failed. `is_idle` says whether an entry's
    /// launches have all run.
    pub fn choose(&self, request: &Request, refused: &[Id], is_idle: impl Fn(&T) -> bool) -> Choice {
        if let Some(&id) = request.source.and_then(|source| self.by_source.get(&source)) {
            return Choice::Launch(id);
        }
        let alike = request.key.and_then(|key| self.by_key.get(&key));
        let mut alike: SmallVec<[_; 4]> = (alike.into_iter().flatten())
            .filter(|id| refused.len() < MOST_UPDATES_TRIED && !refused.contains(id))
            .map(|id| (*id, &self.entries[id]))
            .collect();
        // Those that no graph would miss come first, and of those the likeliest to take an update.
        alike.sort_by_key(|(_, entry)| match entry.source {
            None => (0, u64::MAX - entry.used),
            Some((_, is_replayed)) => (1 + u8::from(is_replayed), entry.used),
        });
        // One that is busy on another queue would make this launch wait for that queue.
        let spare = alike.iter().find(|(_, entry)| entry.queue == request.queue || is_idle(&entry.value));
        let victims = match spare {
            // Graphs that take turns would each pay for an update at every launch.
            Some(&(id, Entry { source: Some((_, is_replayed)), .. }))
                if *is_replayed || request.is_repeat =>
            {
                return self.victims(request, |_| false).map_or(Choice::Update(id), Choice::Add);
            }
            Some(&(id, _)) => return Choice::Update(id),
            None => self.victims(request, is_idle),
        };
        victims.map_or(Choice::Pass, Choice::Add)
    }

    /// The oldest entries that `may_go` and that together make room, if there are enough.
    fn victims(&self, request: &Request, may_go: impl Fn(&T) -> bool) -> Option<Vec<Id>> {
        let (own, own_on_device) = (bytes(request.nodes), device_bytes(request.nodes));
        // A graph that shares nothing and may change could never be launched from its entry.
        (own <= self.cap && (request.key.is_some() || request.source.is_some())).then_some(())?;
        // It takes that much of the device with or without an entry.
        let ceiling = request.ceiling.max(own_on_device);
        let (mut total, mut on_device) = (self.bytes + own, self.device_bytes + own_on_device);
        let (mut victims, mut candidates) =
            (Vec::new(), self.oldest().filter(|&id| may_go(&self.get(id).value)));
        while total > self.cap || on_device > ceiling {
            let id = candidates.next()?;
            total -= bytes(self.get(id).nodes);
            on_device -= device_bytes(self.get(id).nodes);
            victims.push(id);
        }
        Some(victims)
    }

    /// Adds an entry that has the request's parameters.
    pub fn add(&mut self, request: &Request, value: T) -> Id {
        let (&Request { key, nodes, queue, .. }, id) = (request, self.clock + 1);
        self.entries.insert(id, Entry { value, nodes, key, source: None, queue, used: id });
        key.into_iter().for_each(|key| self.by_key.entry(key).or_default().push(id));
        self.nodes += nodes;
        self.bytes += bytes(nodes);
        self.device_bytes += device_bytes(nodes);
        self.touch(id, request);
        id
    }

    /// Notes that an entry has the request's parameters, and is being launched.
    pub fn touch(&mut self, id: Id, request: &Request) {
        self.vacate(id);
        self.clock += 1;
        let entry = self.entries.get_mut(&id).expect("the entry exists");
        self.by_use.remove(&entry.used);
        self.by_use.insert(self.clock, id);
        self.by_source.extend(request.source.map(|source| (source, id)));
        entry.source = request.source.map(|source| (source, request.is_repeat));
        (entry.queue, entry.used) = (request.queue, self.clock);
    }

    /// Forgets whose parameters an entry has.
    pub fn vacate(&mut self, id: Id) {
        if let Some((source, _)) = self.entries.get_mut(&id).and_then(|entry| entry.source.take()) {
            self.by_source.remove(&source);
        }
    }

    /// Forgets a graph. Returns its entry if no other can use that.
    pub fn disown(&mut self, source: u64) -> Option<Id> {
        let id = *self.by_source.get(&source)?;
        self.vacate(id);
        self.get(id).key.is_none().then_some(id)
    }

    pub fn remove(&mut self, id: Id) -> Entry<T> {
        self.vacate(id);
        let entry = self.entries.remove(&id).expect("the entry exists");
        self.by_use.remove(&entry.used);
        if let Some((key, alike)) = entry.key.and_then(|key| Some((key, self.by_key.get_mut(&key)?))) {
            alike.retain(|other| *other != id);
            if alike.is_empty() {
                self.by_key.remove(&key);
            }
        }
        self.nodes -= entry.nodes;
        self.bytes -= bytes(entry.nodes);
        self.device_bytes -= device_bytes(entry.nodes);
        entry
    }
}

#[cfg(test)]
mod tests;
