//! Errors and notices: one line each on stderr, in the form `vramp: cause; way out`.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};

/// Prints one line, in one write so that lines from several ranks do not mix.
pub fn say(message: impl Display) {
    let line = format!("vramp: {}\n", crate::output::printable(&message.to_string()));
    // With stderr gone there is nobody to tell, and the exit status must stay what it is.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// An I/O error's text without its "(os error N)".
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_lowercase()
}

/// Prints the help or the usage error that clap has come up with.
pub fn usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    say(usage_line(error));
    ExitCode::from(2)
}

fn usage_line(error: &clap::Error) -> String {
    // The value parsers' own errors already name the value and the way out.
    if let (Some(argument), Some(cause)) = (error.get(ContextKind::InvalidArg), error.source()) {
        let argument = argument.to_string();
        return format!("{}: {cause}", argument.split(' ').next().unwrap_or(&argument));
    }
    let text = error.to_string();
    let first_paragraph = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or(&text);
    let cause = first_paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    let similar = [ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand, ContextKind::SuggestedValue];
    match similar.into_iter().find_map(|kind| error.get(kind)) {
        Some(similar) => format!("{cause}; did you mean '{similar}'?"),
        None => format!("{cause}; see --help"),
    }
}
