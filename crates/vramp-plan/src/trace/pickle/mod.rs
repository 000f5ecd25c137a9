//! A Python pickle as plain data. Objects lie in one flat arena and name each other by index, so a
//! shared object is stored once, and nothing recurses or runs.

mod op;
mod parser;

/// An object's place in its [`Pickle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Id(u32);

/// How much of a string is kept: more than any key or action of a snapshot.
const TEXT_BYTES: usize = 30;

/// One Python object, in as much detail as a snapshot's reader needs.
#[derive(Debug)]
pub(super) enum Object {
    /// An integer that fits in 64 bits.
    Integer { bits: u64, negative: bool },
    /// The start of a string.
    Text { length: u8, bytes: [u8; TEXT_BYTES] },
    /// A longer string, if those are kept.
    LongText(Box<[u8]>),
    /// A list, tuple or set.
    List { items: Vec<Id>, depth: u8 },
    /// A dictionary, as keys and values in turn.
    Dict { items: Vec<Id>, depth: u8 },
    /// `None`, a boolean, a float, binary data or a huge integer.
    Other,
}

/// The objects of one pickle.
pub(super) struct Pickle {
    objects: Vec<Object>,
    pub(super) root: Id,
    /// The lengths of all containers, added up.
    pub(super) items: u64,
}

impl Pickle {
    pub(super) fn get(&self, id: Id) -> &Object {
        &self.objects[id.0 as usize]
    }

    pub(super) fn text(&self, id: Id) -> Option<&[u8]> {
        match self.get(id) {
            Object::Text { length, bytes } => Some(&bytes[..usize::from(*length)]),
            Object::LongText(bytes) => Some(bytes),
            _ => None,
        }
    }
}
