//! `vramp completions`: prints a script that completes the command's words in a shell.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, ValueEnum, ValueHint};

use crate::message::cause;

const EXAMPLES: &str = "\
Examples:
  source <(vramp completions bash)                                  in ~/.bashrc
  source <(vramp completions zsh)                                   in ~/.zshrc, after compinit
  vramp completions fish > ~/.config/fish/completions/vramp.fish    once";

/// Print a script that completes vramp's words in bash, zsh or fish
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn run(args: Args, command: Command) -> Result<ExitCode> {
    let mut command = command.mut_subcommands(as_offered);
    // Only in zsh does clap_complete know a program among the arguments.
    let (shell, program) = match args.shell {
        Shell::Bash => (clap_complete::Shell::Bash, include_str!("program.bash")),
        Shell::Zsh => (clap_complete::Shell::Zsh, ""),
        Shell::Fish => (clap_complete::Shell::Fish, include_str!("program.fish")),
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "vramp", &mut script);
    script.extend(program.replace("FLAGS_WITH_VALUES", &flags_of_run(&command).join(" | ")).bytes());
    match io::stdout().write_all(&script) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(anyhow!("cannot print the script: {}", cause(&error)))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// A copy without hidden arguments, which clap_complete would offer too.
fn as_offered(command: Command) -> Command {
    let name: &'static str = command.get_name().to_owned().leak();
    let shown = command.get_arguments().filter(|argument| !argument.is_hide_set());
    Command::new(name)
        .about(command.get_about().cloned().unwrap_or_default())
        .args(shown.cloned().map(with_hint))
}

/// Says what to offer for an argument, by the name of its value.
fn with_hint(argument: Arg) -> Arg {
    if !argument.get_action().takes_values() || !argument.get_possible_values().is_empty() {
        return argument;
    }
    if argument.get_id() == "policy" {
        return argument.value_parser(PossibleValuesParser::new(["predict", "lru"]));
    }
    let hint = match argument.get_value_names().unwrap_or_default().first().map(|name| name.as_str()) {
        Some("PROGRAM") => ValueHint::CommandWithArguments,
        // A colon in the name would end it early in zsh's script.
        Some("DIR" | "DIR[:SIZE]") => return argument.value_name("DIR").value_hint(ValueHint::DirPath),
        _ if argument.get_value_hint() == ValueHint::AnyPath => ValueHint::FilePath,
        _ => ValueHint::Other,
    };
    argument.value_hint(hint)
}

/// The flags of `vramp run` that take a value, which is then not the program.
fn flags_of_run(command: &Command) -> Vec<String> {
    let arguments = command.find_subcommand("run").into_iter().flat_map(Command::get_arguments);
    let with_values = arguments.filter(|argument| argument.get_action().takes_values());
    with_values.filter_map(|argument| Some(format!("--{}", argument.get_long()?))).collect()
}
