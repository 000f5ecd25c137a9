//! A report for people, before it is laid out as text or as a page.

use std::fmt;

use serde::Serialize;
use vramp_plan::size::Bytes;

#[derive(Default)]
pub struct Document {
    /// What kind of file it is about.
    pub subject: String,
    /// The headline figures: a label, a value and a remark.
    pub facts: Vec<(&'static str, Cell, String)>,
    /// The live and the held bytes at each moment, if the text is to have a chart.
    pub levels: Vec<(u64, u64)>,
    pub tables: Vec<Table>,
    /// What to try next, in whole sentences.
    pub hints: Vec<String>,
}

pub struct Table {
    pub title: String,
    pub head: Vec<&'static str>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// Whether a column holds figures, which line up on the right.
    pub fn has_figures(&self, column: usize) -> bool {
        self.rows.iter().any(|row| !matches!(row[column], Cell::Text(_) | Cell::Part(_)))
    }
}

pub enum Cell {
    Text(String),
    /// The name of a part of the row above.
    Part(String),
    Count(u64),
    Bytes(u64),
    /// A part and its whole.
    Share(u64, u64),
    Seconds(f64),
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Cell {
        Cell::Text(text.into())
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Cell::Text(ref text) | Cell::Part(ref text) => write!(f, "{text}"),
            Cell::Count(count) => write!(f, "{count}"),
            Cell::Bytes(bytes) => write!(f, "{}", Bytes(bytes)),
            Cell::Share(part, whole) => write!(f, "{:.1}%", 100.0 * part as f64 / whole.max(1) as f64),
            Cell::Seconds(seconds @ 1.0..) => write!(f, "{seconds:.3} s"),
            Cell::Seconds(seconds @ 1e-3..) => write!(f, "{:.3} ms", seconds * 1e3),
            Cell::Seconds(seconds) => write!(f, "{:.3} us", seconds * 1e6),
        }
    }
}

/// One memory over time, as the page's script takes it. Moments count from 0.
#[derive(Default, Serialize)]
pub struct Chart {
    pub title: &'static str,
    /// What a moment is called.
    pub unit: &'static str,
    pub moments: usize,
    pub owners: Vec<String>,
    /// Four numbers for each block: its owner, its bytes, its first moment and how many it lives.
    pub blocks: Vec<u64>,
    /// What the upper line is called.
    pub held_label: &'static str,
    /// Each moment at which it moves, and to how many bytes.
    pub held: Vec<(usize, u64)>,
    /// Empty, or the name of each moment.
    pub names: Vec<String>,
    /// Empty, or the microseconds to each moment from the one before.
    pub micros: Vec<u64>,
    /// The moment and the bytes of each allocation that failed.
    pub failures: Vec<(usize, u64)>,
}

impl Chart {
    pub fn add_block(&mut self, owner: usize, bytes: u64, life: &std::ops::Range<usize>) {
        if bytes > 0 && !life.is_empty() {
            self.blocks.extend([owner as u64, bytes, life.start as u64, life.len() as u64]);
        }
    }

    pub fn set_held(&mut self, label: &'static str, bytes: &[u64]) {
        (self.held_label, self.held) = (label, bytes.iter().copied().enumerate().collect());
        self.held.dedup_by_key(|(_, bytes)| *bytes);
    }
}
