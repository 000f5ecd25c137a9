//! Why a file cannot be read or counted.

use std::io;

/// The result of reading or counting.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file cannot be read or counted. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The input failed, or its gzip layer is cut short or damaged.
    #[error("reading failed after {offset} unpacked bytes ({cause}); copy or save the file again")]
    Io {
        /// How much had been read.
        offset: usize,
        /// What the system or the decoder said.
        cause: io::Error,
    },
    /// The file is something else.
    #[error("{found}; expected an SDFG as DaCe saves it (JSON, plain or gzipped)")]
    NotSdfg {
        /// What it seems to be.
        found: &'static str,
    },
    /// The file is cut short or damaged.
    #[error("line {line}, column {column}: {cause}; copy the file or save it from DaCe again")]
    Damaged {
        /// The line of the unpacked text, from 1.
        line: usize,
        /// The byte of that line, from 1.
        column: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The file is past one of the [`limits`](crate::limits).
    #[error("{what} exceeds the limit of {limit}; split or simplify the program")]
    Limit {
        /// What there is too much of, and where.
        what: String,
        /// The most that is read.
        limit: u64,
    },
    /// Sizes depend on symbols that have no value.
    #[error("{}", missing(names, varying))]
    MissingSymbols {
        /// All of them, sorted.
        names: Vec<String>,
        /// Those of them that the program sets as it runs, to values without known bounds.
        varying: Vec<String>,
    },
    /// A size cannot be worked out.
    #[error("{place}: {cause}")]
    Size {
        /// The array or kernel.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
}

fn missing(names: &[String], varying: &[String]) -> String {
    let (symbols, each) = if names.len() == 1 { ("symbol", "it") } else { ("symbols", "each") };
    let example = names.first().map_or("N", String::as_str);
    let mut text =
        format!("no value for the {symbols} {}; give {each} as --symbol {example}=VALUE", names.join(", "));
    if !varying.is_empty() {
        text += &format!(" (the program sets {} as it runs, so give the largest value)", varying.join(", "));
    }
    text
}

/// An expression as its author wrote it, without the `$` that DaCe 2 saves before each symbol.
pub(crate) fn as_written(expression: &str) -> String {
    expression.replace('$', "")
}

/// Text from a file, made fit for a one-line message.
pub(crate) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(80).collect();
    format!("`{}{}`", start.escape_debug(), if start.len() < text.len() { "..." } else { "" })
}
