//! Lifetimes and plans in MiniMalloc's CSV form, as it writes them and as spreadsheets save them again.

mod header;
mod rows;

use std::borrow::Cow;
use std::fmt::Write;
use std::io::Read;

use self::header::Header;
use self::rows::Rows;
use super::problem::MAX_BUFFERS;
use super::{Lifetime, Problem};
use crate::size::Bytes;
use crate::trace::ReadError;
use crate::trace::spreadsheet::Lines;

/// The most text that a table may hold.
pub(crate) const MAX_BYTES: u64 = 256 << 20;

/// The most lines in a table, empty ones included.
pub(crate) const MAX_LINES: u64 = 4 * MAX_BUFFERS as u64;

/// What a file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// Its buffers, of which there is at least one.
    pub problem: Problem,
    /// Their offsets, unchecked, if the file is a plan.
    pub offsets: Option<Vec<u64>>,
    /// What its reader must know to trust the result.
    pub notices: Vec<String>,
}

/// Whether a file that starts like this, once unpacked, is meant as a table of lifetimes.
pub fn is_table(start: &[u8]) -> bool {
    Lines::new(start).is_ok_and(|mut lines| !matches!(Header::find(&mut lines), Ok(None)))
}

/// Reads a table. `input` needs no buffering.
///
/// ```
/// # use vramp_plan::offsets::csv::read;
/// let table = read("id;lower;upper;size\r\nx;0;2;1 024\r\n".as_bytes()).unwrap();
/// assert_eq!(table.problem.lifetimes()[0].size, 1024);
///
/// let doubt = read("id;lower;upper;size\r\nx;0;2;1.024\r\n".as_bytes()).unwrap_err();
/// assert!(doubt.to_string().starts_with("line 2: size \"1.024\" may have decimals or grouped digits"));
/// ```
pub fn read(input: impl Read) -> Result<Table, ReadError> {
    let mut lines = Lines::new(input)?;
    let cause = "no row names the columns; start the file with id,lower,upper,size";
    let header = Header::find(&mut lines)?.ok_or(ReadError::Row { line: 1, cause: cause.into() })?;
    let (header_line, mut rows) = (lines.number, Rows::new(header));
    let (mut bytes, mut seen) = (Vec::new(), 0);
    while lines.append_to(&mut bytes)? {
        let line = lines.number;
        let fail = |cause: String| ReadError::Row { line, cause };
        // A quoted cell may run over several lines. Each try counts as text, which bounds the work.
        loop {
            seen += bytes.len() as u64;
            if seen > MAX_BYTES || lines.number > MAX_LINES {
                let limits = format!("{} or {MAX_LINES} lines", Bytes(MAX_BYTES));
                return Err(fail(format!("the table passes the limit of {limits}; plan fewer buffers")));
            }
            if rows.add(&String::from_utf8_lossy(&bytes), line, lines.ended).map_err(fail)? {
                break;
            }
            bytes.push(b'\n');
            if !lines.append_to(&mut bytes)? {
                return Err(fail("a quote is never closed; close it, or copy the file again".into()));
            }
        }
        bytes.clear();
    }
    let cause = "no buffer follows this header; add a row for each";
    rows.finish().ok_or(ReadError::Row { line: header_line, cause: cause.into() })
}

/// A plan as MiniMalloc writes it, with an `alignment` column only if some buffer has one.
pub fn write(problem: &Problem, offsets: &[u64]) -> String {
    let is_aligned = problem.alignment() > 1;
    let mut text = format!("id,lower,upper,size,{}offset\n", if is_aligned { "alignment," } else { "" });
    for ((id, lifetime), offset) in problem.ids().iter().zip(problem.lifetimes()).zip(offsets) {
        let Lifetime { lower, upper, size, alignment } = lifetime;
        _ = write!(text, "{},{lower},{upper},{size},", cell_of(id));
        _ = if is_aligned { writeln!(text, "{alignment},{offset}") } else { writeln!(text, "{offset}") };
    }
    text
}

/// Whether a spreadsheet would run this, after any apostrophes in front of it were taken away.
fn is_formula(id: &str) -> bool {
    let bare = id.trim_start_matches('\'');
    bare.starts_with(['=', '+', '-', '@']) && bare.parse::<i64>().is_err()
}

/// An apostrophe keeps a formula text. Other delimiters are quoted too, since spreadsheets guess.
pub fn cell_of(id: &str) -> Cow<'_, str> {
    let text: Cow<str> = if is_formula(id) { format!("'{id}").into() } else { id.into() };
    match text.contains([',', ';', '\t', '"', '\n', '\r']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")).into(),
        false => text,
    }
}

/// Takes that apostrophe away again.
fn id_of(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}
