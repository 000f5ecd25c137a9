//! From a file's bytes to the [model](crate::model), with errors that name the line and column.

mod descriptor;
mod graph;
mod json;
mod state;

use std::io::Read;
use std::ops::Range;

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::quoted;
use crate::limits::{MAX_JSON_NESTING, MAX_NAME_BYTES, MAX_OBJECTS, MAX_UNPACKED_BYTES};
use crate::model::Graph;
use crate::{Error, Result, Sdfg};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Whether a file that starts so, once unpacked, is for [`read`]: whether it is a JSON object.
fn is_sdfg(unpacked_start: &[u8]) -> bool {
    let start = unpacked_start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(unpacked_start);
    start.trim_ascii_start().starts_with(b"{")
}

/// Reads an SDFG, plain or gzipped.
pub fn read(input: impl Read) -> Result<Sdfg> {
    let text = unpack(input)?;
    check_bounds(&text)?;
    let mut reader = Reader { text: &text, graphs: Vec::new() };
    let mut parser = serde_json::Deserializer::from_str(&text);
    parser.disable_recursion_limit();
    let root = json::Element::deserialize(&mut parser).and_then(|root| parser.end().map(|()| root));
    let not_sdfg = Error::NotSdfg { found: "the file is JSON of another kind" };
    let is_after_dace_1 = root.as_ref().is_ok_and(|root| {
        root.source_files.is_some()
            || root.attributes.iter().any(|all| all.using_explicit_control_flow.is_some())
    });
    let version = root.as_ref().ok().and_then(|root| root.dace_version.as_ref()?.as_str()).unwrap_or("");
    let passes_whole_arrays = is_after_dace_1 && version >= "2" && !version.starts_with("2.0.0a");
    match root {
        Ok(root) if root.kind.get() == "\"SDFG\"" => _ = reader.graph(root, None, false)?,
        Err(error) if !error.is_data() || text.contains("\"SDFG\"") => {
            return Err(reader.json_error(0, &error));
        }
        _ => return Err(not_sdfg),
    }
    let graphs = reader.graphs;
    Ok(Sdfg { text, graphs, is_after_dace_1, passes_whole_arrays })
}

fn unpack(mut input: impl Read) -> Result<String> {
    fn take(input: &mut dyn Read, most: u64, bytes: &mut Vec<u8>) -> Result<usize> {
        input.take(most).read_to_end(bytes).map_err(|cause| Error::Io { offset: bytes.len(), cause })
    }
    let (mut magic, mut bytes) = (Vec::new(), Vec::new());
    take(&mut input, 2, &mut magic)?;
    let input = magic.as_slice().chain(input);
    let mut input: Box<dyn Read> =
        if magic == [0x1f, 0x8b] { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    take(&mut input, 64 << 10, &mut bytes)?;
    if !is_sdfg(&bytes) {
        let found = match bytes.trim_ascii() {
            [] => "the file is empty",
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "the file is UTF-16 text, not UTF-8",
            [0x80, ..] => "the file is a pickle",
            _ => "the file is not a JSON object",
        };
        return Err(Error::NotSdfg { found });
    }
    take(&mut input, MAX_UNPACKED_BYTES + 1 - bytes.len() as u64, &mut bytes)?;
    if bytes.len() as u64 > MAX_UNPACKED_BYTES {
        return Err(Error::Limit {
            what: "the file's unpacked size in bytes".into(),
            limit: MAX_UNPACKED_BYTES,
        });
    }
    if bytes.starts_with(BYTE_ORDER_MARK) {
        bytes.drain(..BYTE_ORDER_MARK.len());
    }
    String::from_utf8(bytes).map_err(|error| {
        damaged(error.as_bytes(), error.utf8_error().valid_up_to(), "this is not UTF-8".into())
    })
}

/// Bounds the parser's recursion and memory before it starts.
fn check_bounds(text: &str) -> Result<()> {
    let (mut depth, mut objects) = (0usize, 0);
    let mut bytes = text.bytes().enumerate();
    while let Some((offset, byte)) = bytes.next() {
        match byte {
            b'"' => {
                while let Some((_, byte)) = bytes.next().filter(|&(_, byte)| byte != b'"') {
                    if byte == b'\\' {
                        bytes.next();
                    }
                }
            }
            b'{' | b'[' => {
                depth += 1;
                objects += usize::from(byte == b'{');
                if depth > MAX_JSON_NESTING {
                    return Err(past_limit(text, offset, "the nesting of JSON", MAX_JSON_NESTING));
                } else if objects > MAX_OBJECTS {
                    return Err(past_limit(text, offset, "the number of JSON objects", MAX_OBJECTS));
                }
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

fn line_and_column(text: &[u8], offset: usize) -> (usize, usize) {
    let lines = text[..offset].split(|&byte| byte == b'\n');
    lines.fold((0, 0), |(count, _), line| (count + 1, line.len() + 1))
}

fn damaged(text: &[u8], offset: usize, cause: String) -> Error {
    let (line, column) = line_and_column(text, offset);
    Error::Damaged { line, column, cause }
}

fn past_limit(text: &str, offset: usize, what: &str, limit: usize) -> Error {
    let (line, column) = line_and_column(text.as_bytes(), offset);
    Error::Limit { what: format!("line {line}, column {column}: {what}"), limit: limit as u64 }
}

/// Where `value`, which was parsed from `text`, lies in it.
pub(crate) fn span(text: &str, value: &RawValue) -> Range<usize> {
    let start = value.get().as_ptr().addr() - text.as_ptr().addr();
    start..start + value.get().len()
}

struct Reader<'a> {
    text: &'a str,
    graphs: Vec<Graph>,
}

impl<'a> Reader<'a> {
    fn damaged(&self, at: &RawValue, cause: String) -> Error {
        damaged(self.text.as_bytes(), span(self.text, at).start, cause)
    }

    fn past_limit(&self, at: &RawValue, what: &str, limit: usize) -> Error {
        past_limit(self.text, span(self.text, at).start, what, limit)
    }

    /// Places an error from parsing the text that starts at `offset`.
    fn json_error(&self, offset: usize, error: &serde_json::Error) -> Error {
        let (line, column) = line_and_column(self.text.as_bytes(), offset);
        let message = error.to_string();
        let message = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        let cause = match error.is_eof() {
            true => "the file is cut short".into(),
            false => message.chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect(),
        };
        let column = error.column() + if error.line() > 1 { 0 } else { column - 1 };
        Error::Damaged { line: line + error.line().saturating_sub(1), column: column.max(1), cause }
    }

    fn parse<T: Deserialize<'a>>(&self, value: &'a RawValue) -> Result<T> {
        serde_json::from_str(value.get())
            .map_err(|error| self.json_error(span(self.text, value).start, &error))
    }

    /// An attribute that DaCe omits when it has its default.
    fn or_default<T: Deserialize<'a> + Default>(&self, leaf: json::Leaf<'a>) -> Result<T> {
        leaf.map_or_else(|| Ok(T::default()), |value| self.parse(value))
    }

    fn code(&self, leaf: json::Leaf<'a>) -> Result<Option<String>> {
        Ok(self.or_default::<Option<json::Text>>(leaf)?.map(|text| text.0).filter(|text| !text.is_empty()))
    }

    fn name(&self, at: &RawValue, name: String) -> Result<String> {
        if name.len() > MAX_NAME_BYTES {
            return Err(self.past_limit(
                at,
                &format!("the length of the name {}", quoted(&name)),
                MAX_NAME_BYTES,
            ));
        }
        Ok(name)
    }

    /// One end of an edge among `count` nodes.
    fn end(&self, id: &RawValue, count: usize) -> Result<usize> {
        let text = id.get().trim_matches('"');
        let wrong = || self.damaged(id, format!("an edge names node {}, of {count} nodes", quoted(text)));
        text.parse().ok().filter(|&index| index < count).ok_or_else(wrong)
    }
}
