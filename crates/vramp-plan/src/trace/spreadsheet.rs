//! Undoes what spreadsheets and Windows do to a CSV file: other encodings, other line ends and
//! formatted numbers.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use super::ReadError;
use super::limits::MAX_ROW_BYTES;
use super::source::Peeked;

/// What may part a row's cells.
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

const DOUBTFUL: &str = "may have decimals or grouped digits; save the column as plain digits";

/// The lines of a text file, as UTF-8 with their ends removed.
pub(crate) struct Lines<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    after_return: bool,
    /// The number of the line last read.
    pub(crate) number: u64,
    /// Whether that line had an end, as opposed to running into the end of the file.
    pub(crate) ended: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(input: impl Read + 'a) -> Result<Self, ReadError> {
        let mut input = Peeked::new(input, 4)?;
        let (mark_bytes, unit): (usize, Option<UnitDecoder>) = match input.head() {
            [0xef, 0xbb, 0xbf, ..] => (3, None),
            [0xff, 0xfe, ..] => (2, Some(u16::from_le_bytes)),
            [0xfe, 0xff, ..] => (2, Some(u16::from_be_bytes)),
            [1..=255, 0, 1..=255, 0] => (0, Some(u16::from_le_bytes)),
            [0, 1..=255, 0, 1..=255] => (0, Some(u16::from_be_bytes)),
            _ => (0, None),
        };
        input.read_exact(&mut [0; 3][..mark_bytes])?;
        let input: Box<dyn Read> = match unit {
            Some(unit) => Box::new(Utf16 { input: BufReader::new(input), unit, decoded: VecDeque::new() }),
            None => Box::new(input),
        };
        Ok(Lines { input: BufReader::new(input), after_return: false, number: 0, ended: true })
    }

    /// Reads up to the first row that `parse` takes for a header, past any title above it. A row that is
    /// nearly one gives an error, and so does one for which `is_too_late` gives a cause.
    pub(crate) fn find_header<H>(
        &mut self,
        parse: impl Fn(&str, char) -> Result<Option<H>, String>,
        is_too_late: impl Fn(&str) -> Option<&'static str>,
    ) -> Result<Option<H>, ReadError> {
        let (mut bytes, mut seen, mut nearest) = (Vec::new(), 0, None);
        while seen <= MAX_ROW_BYTES {
            match self.append_to(&mut bytes) {
                Ok(true) => {}
                Ok(false) | Err(ReadError::Row { .. }) => break,
                Err(error) => return Err(error),
            }
            let (row, line) = (String::from_utf8_lossy(&bytes), self.number);
            for delimiter in DELIMITERS {
                match parse(&row, delimiter) {
                    Ok(None) => {}
                    Ok(header) => return Ok(header),
                    Err(cause) => nearest = Some(ReadError::Row { line, cause }),
                }
            }
            if let Some(cause) = is_too_late(&row) {
                return Err(nearest.unwrap_or(ReadError::Row { line, cause: cause.into() }));
            }
            seen += bytes.len() + 1;
            bytes.clear();
        }
        nearest.map_or(Ok(None), Err)
    }

    /// Appends the next line to `row`, which may not outgrow [`MAX_ROW_BYTES`]. False at the end.
    pub(crate) fn append_to(&mut self, row: &mut Vec<u8>) -> Result<bool, ReadError> {
        if self.after_return && self.input.fill_buf()?.first() == Some(&b'\n') {
            self.input.consume(1);
        }
        self.after_return = false;
        if self.input.fill_buf()?.is_empty() {
            return Ok(false);
        }
        self.number += 1;
        loop {
            let buffer = self.input.fill_buf()?;
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end.unwrap_or(buffer.len());
            row.extend_from_slice(&buffer[..length]);
            if row.len() > MAX_ROW_BYTES {
                let cause = format!(
                    "the row is longer than the limit of {MAX_ROW_BYTES} bytes; is a quote left open?"
                );
                return Err(ReadError::Row { line: self.number, cause });
            }
            self.ended = end.is_some();
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.input.consume(length + usize::from(self.ended));
            if self.ended || length == 0 {
                return Ok(true);
            }
        }
    }
}

type UnitDecoder = fn([u8; 2]) -> u16;

/// Turns UTF-16 into UTF-8.
struct Utf16<R> {
    input: BufReader<R>,
    unit: UnitDecoder,
    decoded: VecDeque<u8>,
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.is_empty() {
            let mut bytes = Vec::new();
            self.input.by_ref().take(4096).read_to_end(&mut bytes)?;
            // A surrogate pair stays together.
            if bytes.last_chunk().is_some_and(|&last| (0xd800..0xdc00).contains(&(self.unit)(last))) {
                self.input.by_ref().take(2).read_to_end(&mut bytes)?;
            }
            let units = bytes.chunks(2).map(|pair| pair.try_into().map_or(0xfffd, self.unit));
            self.decoded = String::from_utf16_lossy(&units.collect::<Vec<_>>()).into_bytes().into();
        }
        self.decoded.read(buffer)
    }
}

/// Splits a row into trimmed cells without their quotes. False if a quote is still open.
pub(crate) fn split<'a>(row: &'a str, delimiter: char, cells: &mut Vec<&'a str>) -> bool {
    let is_whole = split_as_written(row, delimiter, cells);
    cells.iter_mut().for_each(|cell| *cell = unquoted(cell));
    is_whole
}

/// The same, but each cell keeps its quotes.
pub(crate) fn split_as_written<'a>(row: &'a str, delimiter: char, cells: &mut Vec<&'a str>) -> bool {
    cells.clear();
    let mut rest = row;
    loop {
        let opened = rest.trim_start_matches(' ').strip_prefix('"');
        let mut skipped = 0;
        if let Some(mut inside) = opened {
            loop {
                let Some((_, after)) = inside.split_once('"') else { return false };
                skipped = rest.len() - after.len();
                let Some(more) = after.strip_prefix('"') else { break };
                inside = more;
            }
        }
        let end = rest[skipped..].find(delimiter).map(|end| skipped + end);
        cells.push(rest[..end.unwrap_or(rest.len())].trim());
        let Some(end) = end else { return true };
        rest = &rest[end + delimiter.len_utf8()..];
    }
}

/// A cell without the quotes around it. A doubled quote inside stays doubled.
pub(crate) fn unquoted(cell: &str) -> &str {
    cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).unwrap_or(cell).trim()
}

/// The text that a cell with its quotes stands for.
pub(crate) fn text_of(cell: &str) -> Cow<'_, str> {
    let inside = unquoted(cell);
    if inside.len() < cell.len() { inside.replace("\"\"", "\"").into() } else { inside.into() }
}

/// Reads a whole number in a column where people also write fractions, so that 1.234 is in doubt.
pub(crate) fn certain_number(cell: &str, delimiter: char) -> Result<u64, &'static str> {
    let value = whole_number(cell, delimiter)?;
    let marks: &[char] = if delimiter == ',' { &['.'] } else { &['.', ','] };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    match cell.split_once(marks) {
        Some((whole, rest)) if value > 0 && whole.len() <= 3 && rest.len() == 3 && is_digits(rest) => {
            Err(DOUBTFUL)
        }
        _ => Ok(value),
    }
}

/// The value of a number in scientific notation that spells out every digit.
fn with_every_digit(cell: &str) -> Option<u64> {
    let (mantissa, exponent) = cell.split_once(['e', 'E'])?;
    let (whole, decimals) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (moved, rest) = decimals.split_at_checked(exponent.parse().ok()?)?;
    rest.bytes().all(|digit| digit == b'0').then(|| format!("{whole}{moved}").parse().ok())?
}

/// Reads a whole number, perhaps with grouped digits or zero decimals, or says what is wrong.
pub(crate) fn whole_number(cell: &str, delimiter: char) -> Result<u64, &'static str> {
    const NOT_WHOLE: &str = "is not a whole number in range; write digits only, like 4096";
    if let Ok(value) = cell.parse() {
        return Ok(value);
    }
    if cell.contains(['e', 'E']) && cell.replace(',', ".").parse::<f64>().is_ok() {
        let dropped = "is in scientific notation, which may have dropped digits; save it with all of them";
        return with_every_digit(cell).ok_or(dropped);
    }
    let mut digits = cell;
    if let Some(point) = cell.rfind(['.', ',']) {
        let (whole, mark, decimals) = (&cell[..point], &cell[point..=point], &cell[point + 1..]);
        // Where commas part the cells, a comma in a number is not the decimal mark.
        let groups = whole.contains(mark) || (mark == "," && delimiter == ',' && decimals.len() == 3);
        if !groups && !decimals.is_empty() && decimals.bytes().all(|digit| digit == b'0') {
            if decimals.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0" {
                return Err(DOUBTFUL);
            }
            digits = whole;
        }
    }
    let separator = digits.chars().find(|character| !character.is_ascii_digit());
    let Some(separator) = separator else { return digits.parse().map_err(|_| NOT_WHOLE) };
    let mut groups = digits.split(separator);
    let grouped = (separator.is_whitespace() || ".,'’_".contains(separator))
        && groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3);
    if grouped { digits.replace(separator, "").parse().map_err(|_| NOT_WHOLE) } else { Err(NOT_WHOLE) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatted_numbers_keep_their_value() {
        for cell in ["8192000", "8,192,000", "8.192.000", "8 192 000", "8\u{a0}192\u{a0}000", "8'192'000"] {
            assert_eq!(whole_number(cell, ';'), Ok(8_192_000), "{cell}");
        }
        for cell in ["37632.0", "37632,00", "37,632", "37.632", "37,632.00", "37.632,0", "37632.000"] {
            assert_eq!(whole_number(cell, ';'), Ok(37_632), "{cell}");
        }
        assert_eq!(whole_number("4,000", ','), Ok(4000));
        for cell in ["3.7632E+04", "3,76320e4", "37632e0", "3.763200000000000000e+04"] {
            assert_eq!(whole_number(cell, ';'), Ok(37_632), "{cell}");
        }
    }

    #[test]
    fn doubtful_numbers_are_refused() {
        for cell in [
            "", "-1", "4.000", "4,000", "1.5", "0.125", "1,23E+11", "1.25e1", "1e-1", "12,34", "1,234.5",
            "4 KiB",
        ] {
            assert!(whole_number(cell, ';').is_err(), "{cell}");
        }
    }

    #[test]
    fn quotes_protect_delimiters() {
        let mut cells = Vec::new();
        assert!(split(r#"a, "1,024" ,"say ""hi"", ok",5" disk,"#, ',', &mut cells));
        assert_eq!(cells, ["a", "1,024", r#"say ""hi"", ok"#, "5\" disk", ""]);
        assert!(!split(r#"a,"open"#, ',', &mut cells));
    }
}
