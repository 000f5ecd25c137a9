//! Turns a table's rows into buffers, or says what is wrong with one.

use std::collections::HashMap;

use super::header::{Column, Header};
use super::{Table, id_of};
use crate::offsets::{Lifetime, Problem};
use crate::trace::quoted;
use crate::trace::spreadsheet::{certain_number, split_as_written, text_of, unquoted};

pub(super) struct Rows {
    header: Header,
    problem: Problem,
    offsets: Vec<u64>,
    /// The line of each id.
    lines: HashMap<String, u64>,
    notices: Vec<String>,
    size_so_far: u64,
}

impl Rows {
    pub(super) fn new(header: Header) -> Rows {
        let inclusive =
            "as in MiniMalloc, a buffer is still live at its `end`; name the column `upper` if not";
        let notices = header.is_inclusive.then(|| inclusive.to_owned()).into_iter().collect();
        let (problem, offsets, lines) = Default::default();
        Rows { header, problem, offsets, lines, notices, size_so_far: 0 }
    }

    /// The table, unless it has no buffer.
    pub(super) fn finish(self) -> Option<Table> {
        let Rows { problem, offsets, notices, .. } = self;
        let offsets = (!offsets.is_empty()).then_some(offsets);
        (!problem.ids().is_empty()).then_some(Table { problem, offsets, notices })
    }

    /// Takes in a row; `ended` says whether a line end follows it. False if it has an open quote.
    pub(super) fn add(&mut self, row: &str, line: u64, ended: bool) -> Result<bool, String> {
        let Header { delimiter, places, width, .. } = self.header;
        let last_read = places.into_iter().flatten().max().unwrap_or(0);
        // An id may start like a comment or a code fence, but its row has all its cells.
        let is_comment =
            row.trim_start().starts_with(['#', '`']) && row.split(delimiter).count() <= last_read;
        if is_comment || row == "\u{1a}" {
            return Ok(true);
        }
        let mut cells = Vec::with_capacity(width);
        if !split_as_written(row, delimiter, &mut cells) {
            return Ok(false);
        }
        let Some(last_filled) = cells.iter().rposition(|cell| !unquoted(cell).is_empty()) else {
            return Ok(true);
        };
        // A bare 1,024 makes a cell more, which an unread column at the end could take in unseen.
        let is_too_long = last_filled >= width || (cells.len() > width && last_read + 1 < width);
        if is_too_long || cells.len() <= last_read {
            let way_out = match (is_too_long, ended) {
                (true, _) => format!("put quotes around a cell with {delimiter:?} in it"),
                (_, true) => "fill it in, or delete it".into(),
                (_, false) => "the file ends in the middle of it, so copy the file again".into(),
            };
            return Err(format!(
                "the header has {width} columns, but this row has {}; {way_out}",
                cells.len()
            ));
        }
        self.add_cells(&cells, line)?;
        if !ended && cells.len() == last_read + 1 {
            let last = quoted(cells[last_read]);
            self.notices
                .push(format!("line {line} has no line end; check that the file is not cut at {last}"));
        }
        Ok(true)
    }

    fn add_cells(&mut self, cells: &[&str], line: u64) -> Result<(), String> {
        let Header { delimiter, places, is_inclusive, .. } = self.header;
        let written = |column: Column| places[column as usize].map_or("", |place| cells[place]);
        let cell = |column| unquoted(written(column));
        let wrong = |column: Column, cause: &str| match cell(column) {
            "" => format!("{} is empty; fill it in, or delete the row", column.name()),
            cell => format!("{} {} {cause}", column.name(), quoted(cell)),
        };
        let number = |column| certain_number(cell(column), delimiter).map_err(|cause| wrong(column, cause));
        let optional = |column| (!cell(column).is_empty()).then(|| number(column)).transpose();
        let time = |column, added: i128| {
            let negative = cell(column).strip_prefix(['-', '−']);
            let magnitude = certain_number(negative.unwrap_or(cell(column)), delimiter);
            let magnitude = i128::from(magnitude.map_err(|cause| wrong(column, cause))?);
            let value = if negative.is_some() { -magnitude } else { magnitude };
            i64::try_from(value + added).map_err(|_| wrong(column, "does not fit in 64 bits with a sign"))
        };

        if cell(Column::Size).eq_ignore_ascii_case("size") {
            return Err("a second header starts another table; keep one table in a file".into());
        }
        let text = text_of(written(Column::Id));
        let id = id_of(&text);
        if id.is_empty() || id.contains('\0') {
            return Err(wrong(Column::Id, "has a NUL in it; take that out"));
        }
        if id.contains(char::REPLACEMENT_CHARACTER) {
            return Err(wrong(Column::Id, "is not UTF-8; save the file as CSV UTF-8"));
        }
        let (lower, upper) = (time(Column::Lower, 0)?, time(Column::Upper, is_inclusive.into())?);
        let (size, alignment) = (number(Column::Size)?, optional(Column::Alignment)?.unwrap_or(1));
        if upper < lower {
            return Err(wrong(Column::Upper, &format!("comes before lower, {lower}; correct one of them")));
        }
        if alignment == 0 {
            return Err(wrong(Column::Alignment, "is not above 0; write 1 for none"));
        }
        if !cell(Column::Gaps).is_empty() {
            let cause = "cannot be honoured: a buffer keeps its bytes from lower to upper; delete the column";
            return Err(wrong(Column::Gaps, cause));
        }
        if self.is_total(id, upper, size) {
            return Err(format!("{} adds up the rows above it; delete it, or rename it", quoted(id)));
        }
        self.offsets.extend(optional(Column::Offset)?);
        if ![0, self.problem.ids().len() + 1].contains(&self.offsets.len()) {
            return Err("some buffers have a fixed offset and some none, which cannot be honoured; \
                        delete the offset column to place them all"
                .into());
        }
        if let Some(first) = self.lines.insert(id.to_owned(), line) {
            return Err(format!("id {} is on line {first} too; give each buffer its own", quoted(id)));
        }
        let lifetime = Lifetime { lower, upper, size, alignment };
        self.problem.add(id.to_owned(), lifetime).map_err(|limit| limit.to_string())?;
        self.size_so_far += size;
        Ok(())
    }

    /// Whether a row is a spreadsheet's totals, which would pass for one more buffer.
    fn is_total(&self, id: &str, upper: i64, size: u64) -> bool {
        let above = self.problem.lifetimes();
        (above.len() > 1 && size > 0 && size == self.size_so_far)
            && ["total", "sum"].iter().any(|word| id.to_lowercase().contains(word))
            && above.iter().map(|one| i128::from(one.upper)).sum::<i128>() == upper.into()
    }
}
