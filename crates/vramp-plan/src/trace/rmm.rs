//! Reads the CSV log of RMM, the RAPIDS memory manager.

use std::io::Read;

use rustc_hash::FxHashSet;

use super::builder::Builder;
use super::error::quoted;
use super::spreadsheet::{Lines, split, whole_number};
use super::{Format, Journal, PassedOver, ReadError, Recording};

const NEEDED: [&str; 4] = ["Action", "Pointer", "Size", "Stream"];

pub(super) fn read(input: impl Read, with_journal: bool) -> Result<(Recording, Vec<Journal>), ReadError> {
    let mut lines = Lines::new(input)?;
    let mut log = Log::new(Header::find(&mut lines)?, with_journal);
    let mut bytes = Vec::new();
    while lines.append_to(&mut bytes)? {
        let line = lines.number;
        let fail = |cause: String| ReadError::Row { line, cause };
        // A quoted cell may run over several lines.
        while !log.add_row(&String::from_utf8_lossy(&bytes), lines.ended).map_err(fail)? {
            bytes.push(b' ');
            if !lines.append_to(&mut bytes)? {
                return Err(fail(cut_short("a quote is never closed")));
            }
        }
        bytes.clear();
    }
    let advice = "turn RMM's logging on before the work, and let the program flush the log";
    let (trace, journal) = log.builder.finish().ok_or(ReadError::NoAllocations { advice })?;
    let recording =
        Recording { format: Format::RmmLog, devices: vec![(0, trace)], passed_over: log.passed_over };
    Ok((recording, journal.into_iter().collect()))
}

fn cut_short(sign: &str) -> String {
    format!("the file ends in the middle of this row ({sign}); copy it again, or delete the row")
}

/// How a log's rows are laid out.
struct Header {
    delimiter: char,
    /// Where each of [`NEEDED`] is.
    columns: [usize; 4],
    /// Where Time is, or past the last column.
    time: usize,
    /// The number of columns, named or not.
    width: usize,
    /// The number of columns up to the last named one.
    named: usize,
}

impl Header {
    /// Reads up to the header, past any title above it.
    fn find(lines: &mut Lines) -> Result<Header, ReadError> {
        let headless = "this row has no header above it; add Thread,Time,Action,Pointer,Size,Stream";
        let is_event = |row: &str| (row.contains("allocate") && row.contains("0x")).then_some(headless);
        let found = "the file starts with neither a pickle nor a log's header";
        lines.find_header(Header::parse, is_event)?.ok_or(ReadError::UnknownFormat { found })
    }

    /// Gives an error for a row that is nearly a header, and `None` for any other row.
    fn parse(row: &str, delimiter: char) -> Result<Option<Header>, String> {
        let mut cells = Vec::new();
        split(row, delimiter, &mut cells);
        let count = |name: &str| cells.iter().filter(|cell| cell.eq_ignore_ascii_case(name)).count();
        if NEEDED.iter().filter(|name| count(name) > 0).count() < 2 {
            return Ok(None);
        }
        if let Some(name) = NEEDED.iter().find(|name| count(name) != 1) {
            return Err(format!("an RMM log's header has one {name} column, but this has {}", count(name)));
        }
        let column = |name: &str| cells.iter().take_while(|cell| !cell.eq_ignore_ascii_case(name)).count();
        let named = cells.len() - cells.iter().rev().take_while(|cell| cell.is_empty()).count();
        Ok(Some(Header {
            delimiter,
            columns: NEEDED.map(column),
            time: column("Time"),
            width: cells.len(),
            named,
        }))
    }
}

struct Log {
    header: Header,
    builder: Builder,
    passed_over: PassedOver,
    /// Every way that a stream has been written so far.
    streams: FxHashSet<String>,
}

impl Log {
    fn new(header: Header, with_journal: bool) -> Log {
        Log {
            header,
            builder: Builder::new(with_journal),
            passed_over: PassedOver::default(),
            streams: FxHashSet::default(),
        }
    }

    /// Takes in a row; `ended` says whether a line end follows it. False if it has an open quote.
    fn add_row(&mut self, row: &str, ended: bool) -> Result<bool, String> {
        if self.is_remark(row) {
            return Ok(true);
        }
        let mut cells = Vec::with_capacity(self.header.named);
        if !split(row, self.header.delimiter, &mut cells) {
            return Ok(false);
        }
        if cells.iter().all(|cell| cell.is_empty()) {
            return Ok(true);
        }
        if ended {
            self.add_cells(&cells)?;
        } else {
            self.check_last_cell(&cells)?;
            self.add_cells(&cells).map_err(|cause| cut_short(&cause))?;
        }
        Ok(true)
    }

    /// Whether a row is a comment or DOS's end-of-file mark. A spreadsheet's `#N/A` starts like a
    /// comment, but its row has all its cells.
    fn is_remark(&self, row: &str) -> bool {
        let comment = row.trim_start().starts_with('#');
        (comment && row.split(self.header.delimiter).count() < self.header.named) || row == "\u{1a}"
    }

    /// Editors drop a file's last line end, so its absence proves no cut. Refuses a final row
    /// only if its last cell might be the start of a longer one.
    fn check_last_cell(&self, cells: &[&str]) -> Result<(), String> {
        let [_, pointer, size, stream] = self.header.columns;
        let (index, cell) = (cells.len() - 1, cells[cells.len() - 1]);
        let known = self.streams.contains(cell) || (self.streams.is_empty() && cell == "0");
        let starts_another = self.streams.iter().any(|seen| seen != cell && seen.starts_with(cell));
        if index + 1 < self.header.named || (index == stream && cell.is_empty()) {
            Err(cut_short("cells are missing"))
        } else if index == pointer || index == size || (index == stream && (!known || starts_another)) {
            Err(format!(
                "the file may be cut short: it ends at {} with no line end; add one if the row is whole",
                quoted(cell)
            ))
        } else {
            Ok(())
        }
    }

    fn add_cells(&mut self, cells: &[&str]) -> Result<(), String> {
        let Header { delimiter, columns, time, width, named } = self.header;
        if columns.iter().any(|&column| column >= cells.len())
            || cells.iter().skip(width).any(|c| !c.is_empty())
        {
            return Err(format!("the header names {named} columns, but this row has {}", cells.len()));
        }
        let [action, pointer, size, stream] = columns.map(|column| cells[column]);
        let is = |name: &str| action.eq_ignore_ascii_case(name);
        if is("Action") {
            return Err("a second header starts another log; keep one log in a file".into());
        }
        if !(is("allocate") || is("free") || is("allocate failure")) {
            return Err(format!("Action {} is not allocate, free or allocate failure", quoted(action)));
        }
        let bytes =
            whole_number(size, delimiter).map_err(|cause| format!("Size {} {cause}", quoted(size)))?;
        if !self.streams.contains(stream) {
            self.streams.insert(stream.into());
        }
        if let Some(scribe) = &mut self.builder.scribe {
            let time = cells.get(time).and_then(|cell| time_of_day(cell));
            scribe.now = time.map(|time| after(scribe.now, time));
        }
        if is("allocate failure") {
            self.builder.fail(bytes, &mut self.passed_over);
            return Ok(());
        }
        let (address, stream) =
            (handle("Pointer", pointer, delimiter)?, handle("Stream", stream, delimiter)?);
        if address == 0 && bytes > 0 {
            return Err(format!("Pointer is null, but Size is {bytes}"));
        }
        if is("allocate") {
            self.builder.allocate(address, bytes, stream, &mut self.passed_over)
        } else {
            self.builder.free(address, bytes, stream, &mut self.passed_over);
            Ok(())
        }
    }
}

/// Reads a pointer or a stream: hexadecimal, or `(nil)` for zero.
fn handle(column: &str, cell: &str, delimiter: char) -> Result<u64, String> {
    let digits = cell.strip_prefix("0x").or(cell.strip_prefix("0X")).unwrap_or(cell);
    match u64::from_str_radix(digits, 16) {
        Ok(value) => Ok(value),
        Err(_) if cell.eq_ignore_ascii_case("(nil)") || whole_number(cell, delimiter) == Ok(0) => Ok(0),
        Err(_) => Err(format!("{column} {} is not a hexadecimal number", quoted(cell))),
    }
}

/// The microseconds in `HH:MM:SS.ffffff`. A spreadsheet may have made something coarser of it.
fn time_of_day(cell: &str) -> Option<u64> {
    let (hours, rest) = cell.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let minutes = u64::from(hours.parse::<u8>().ok()?) * 60 + u64::from(minutes.parse::<u8>().ok()?);
    let seconds = seconds.replace(',', ".").parse().ok().filter(|seconds| (0.0..61.0).contains(seconds));
    seconds.map(|seconds: f64| minutes * 60_000_000 + (seconds * 1e6).round() as u64)
}

/// Puts a time of day on the day that follows on from the row before. Threads log a little out of order.
fn after(previous: Option<u64>, time_of_day: u64) -> u64 {
    const DAY: u64 = 86_400_000_000;
    const SLACK: u64 = 2 * DAY / 24;
    time_of_day + (previous.unwrap_or(0) + DAY).saturating_sub(time_of_day + SLACK) / DAY * DAY
}
