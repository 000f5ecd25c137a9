//! Checks that each command's help ends with examples, and that they parse.

use clap::{CommandFactory, Parser};

use crate::Cli;

/// The words of the `vramp` command in a line. A remark follows two spaces, and a shell's syntax is left out.
fn words(line: &str) -> Vec<&str> {
    let line = line.trim().split("  ").next().unwrap();
    let command = &line[line.find("vramp ").unwrap_or_else(|| panic!("no vramp in {line:?}"))..];
    command.split([')', '>', '|']).next().unwrap().split_whitespace().collect()
}

/// The subcommand of each example at the end of a help.
fn shown_by(command: &mut clap::Command) -> Vec<String> {
    let (name, help) = (command.get_name().to_owned(), command.render_long_help().to_string());
    let (_, examples) = help.rsplit_once("\nExamples:\n").unwrap_or_else(|| panic!("{name} has no examples"));
    let parse = |line| match Cli::try_parse_from(words(line)) {
        Ok(_) => words(line)[1].to_owned(),
        Err(error) => panic!("{line}: {error}"),
    };
    examples.lines().map(parse).collect()
}

#[test]
fn each_help_ends_with_examples_that_parse() {
    for mut command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()).cloned() {
        let shown = shown_by(&mut command);
        assert!(shown.iter().any(|name| name == command.get_name()), "{}: {shown:?}", command.get_name());
    }
}

#[test]
fn the_first_help_shows_the_whole_range() {
    let shown = shown_by(&mut Cli::command());
    for name in ["run", "demo", "doctor", "report", "replay", "plan", "pool", "sdk"] {
        assert!(shown.iter().any(|shown| shown == name), "no example of {name}");
    }
}
