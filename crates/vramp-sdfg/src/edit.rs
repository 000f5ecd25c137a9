//! Changes attributes of descriptors in a file's text, and keeps every other byte.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::Sdfg;
use crate::read::span;

/// A new value for one attribute of one descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Edit<'a> {
    /// The index of the graph.
    pub graph: usize,
    /// The index of the descriptor in it.
    pub array: usize,
    /// The attribute, which is added if absent.
    pub key: &'a str,
    /// Its value, as JSON.
    pub json: &'a str,
}

impl Sdfg {
    /// The file's text with `edits` made. Of two edits to one attribute, the later holds.
    pub fn edited(&self, edits: &[Edit]) -> String {
        let edits: BTreeMap<_, _> = edits.iter().map(|e| ((e.graph, e.array, e.key), e.json)).collect();
        let mut changes = Vec::new();
        let mut grown = None;
        for ((graph, array, key), json) in edits {
            let object = self.graphs[graph].arrays[array].attributes.clone();
            let values: BTreeMap<String, &RawValue> =
                serde_json::from_str(&self.text[object.clone()]).expect("the reader has parsed this object");
            changes.push(match values.get(key) {
                Some(value) => (span(&self.text, value), json.to_owned()),
                None => {
                    let end = object.start + self.text[object.start..object.end - 1].trim_end().len();
                    let is_first = values.is_empty() && grown.replace(end) != Some(end);
                    (end..end, format!("{}\"{key}\": {json}", if is_first { "" } else { ", " }))
                }
            });
        }
        changes.sort_by_key(|(old, _)| old.start);
        let (mut text, mut done) = (String::with_capacity(self.text.len()), 0);
        for (old, new) in changes {
            text.extend([&self.text[done..old.start], &new]);
            done = old.end;
        }
        text + &self.text[done..]
    }
}
