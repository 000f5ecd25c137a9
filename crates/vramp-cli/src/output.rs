//! Reports on stdout, as aligned rows or as JSON.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, bail};
use serde::Serialize;

use crate::message::cause;

/// Prints `text`. A reader that has left, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            bail!("cannot write the report: {}; send standard output elsewhere", cause(&error))
        }
        _ => Ok(()),
    }
}

/// Prints one JSON document.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// One line of a report, with its value in the same column as every other's.
pub fn row(label: &str, value: impl Display) -> String {
    format!("{label:<15} {value}\n")
}
