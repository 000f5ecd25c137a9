//! Finds a table's header, and which column is where.

use crate::trace::ReadError;
use crate::trace::spreadsheet::{Lines, split};

/// The columns that mean something. MiniMalloc's `hint` is only advice to its solver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    Id,
    Lower,
    Upper,
    Size,
    Alignment,
    Offset,
    Gaps,
}

/// Each column's names, today's first. The first four columns are needed.
const NAMES: [&[&str]; 7] = [
    &["id", "buffer", "buffer_id"],
    &["lower", "start", "begin"],
    &["upper", "end"],
    &["size"],
    &["alignment"],
    &["offset"],
    &["gaps"],
];

impl Column {
    pub(super) fn name(self) -> &'static str {
        NAMES[self as usize][0]
    }
}

/// How a table's rows are laid out.
pub(super) struct Header {
    pub(super) delimiter: char,
    /// Where each [`Column`] is.
    pub(super) places: [Option<usize>; 7],
    /// The number of columns, named or not.
    pub(super) width: usize,
    /// Whether `end`, the last time at which a buffer is live, stands in place of `upper`.
    pub(super) is_inclusive: bool,
}

impl Header {
    /// Reads up to the header, past any title above it. A row that is nearly one gives an error.
    pub(super) fn find(lines: &mut Lines) -> Result<Option<Header>, ReadError> {
        lines.find_header(Header::parse, |_| None)
    }

    fn parse(row: &str, delimiter: char) -> Result<Option<Header>, String> {
        let mut cells = Vec::new();
        split(row, delimiter, &mut cells);
        let is_among = |names: &[&str], cell: &str| names.iter().any(|name| cell.eq_ignore_ascii_case(name));
        let found = NAMES.map(|names| (0..cells.len()).filter(|&at| is_among(names, cells[at])).collect());
        let found: [Vec<usize>; 7] = found;
        let has = |column: Column| !found[column as usize].is_empty();
        let needed = [Column::Id, Column::Lower, Column::Upper, Column::Size];
        if needed.into_iter().filter(|&column| !has(column)).count() > 1 {
            return Ok(None);
        }
        if let Some(missing) = needed.into_iter().find(|&column| !has(column)) {
            return Err(format!(
                "the header has no {} column; it needs id, lower, upper and size",
                missing.name()
            ));
        }
        if let Some([first, second, ..]) = found.iter().map(Vec::as_slice).find(|places| places.len() > 1) {
            return Err(format!(
                "the columns {} and {} mean the same; keep one",
                cells[*first], cells[*second]
            ));
        }
        let is_inclusive = is_among(&["end"], cells[found[Column::Upper as usize][0]]);
        let places = found.map(|places| places.first().copied());
        Ok(Some(Header { delimiter, places, width: cells.len(), is_inclusive }))
    }
}
