//! Typed access to the objects of a snapshot, with errors that name the key.

use std::cell::Cell;

use crate::trace::pickle::{Id, Object, Pickle};

/// Opens a pickle's containers, within an allowance that is linear in the pickle's size. Shared
/// objects would otherwise let a small file describe any number of events.
pub(super) struct Walk<'a> {
    pub(super) pickle: &'a Pickle,
    allowance: Cell<u64>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(pickle: &'a Pickle) -> Self {
        // Reading opens each container of a snapshot twice at most.
        Walk { pickle, allowance: Cell::new(2 * pickle.items + (1 << 22)) }
    }

    fn open(&self, items: &'a [Id]) -> Result<&'a [Id], String> {
        let left = self.allowance.get().checked_sub(items.len() as u64);
        self.allowance.set(left.ok_or("the same objects are listed over and over; this is not a snapshot")?);
        Ok(items)
    }

    pub(super) fn list(&self, id: Id) -> Result<&'a [Id], String> {
        match self.pickle.get(id) {
            Object::List { items, .. } => self.open(items),
            _ => Err("it is not a list".into()),
        }
    }

    pub(super) fn dict(&'a self, id: Id) -> Result<Dict<'a>, String> {
        match self.pickle.get(id) {
            Object::Dict { items, .. } => Ok(Dict { walk: self, items: self.open(items)? }),
            _ => Err("it is not a dictionary".into()),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Dict<'a> {
    pub(super) walk: &'a Walk<'a>,
    items: &'a [Id],
}

impl<'a> Dict<'a> {
    pub(super) fn get(self, key: &str) -> Option<Id> {
        let mut pairs = self.items.chunks_exact(2);
        pairs.rfind(|pair| self.walk.pickle.text(pair[0]) == Some(key.as_bytes())).map(|pair| pair[1])
    }

    fn field(self, key: &str) -> Result<Id, String> {
        self.get(key).ok_or_else(|| format!("it has no `{key}`"))
    }

    pub(super) fn list(self, key: &str) -> Result<&'a [Id], String> {
        self.walk.list(self.field(key)?).map_err(|cause| format!("`{key}`: {cause}"))
    }

    pub(super) fn text(self, key: &str) -> Result<&'a [u8], String> {
        self.walk.pickle.text(self.field(key)?).ok_or_else(|| format!("`{key}` is not a string"))
    }

    /// An address or a stream, which PyTorch writes signed or unsigned.
    pub(super) fn handle(self, key: &str) -> Result<u64, String> {
        match self.walk.pickle.get(self.field(key)?) {
            Object::Integer { bits, .. } => Ok(*bits),
            _ => Err(format!("`{key}` is not a 64-bit integer")),
        }
    }

    pub(super) fn count(self, key: &str) -> Result<u64, String> {
        match self.walk.pickle.get(self.field(key)?) {
            Object::Integer { bits, negative: false } => Ok(*bits),
            _ => Err(format!("`{key}` is not an integer from 0 to 2^64 - 1")),
        }
    }
}
