//! The `vramp` command. Each subcommand is a module with `Args` and `run`.

mod chart;
mod completions;
mod demo;
mod doctor;
#[cfg(test)]
mod examples;
mod input;
mod message;
mod output;
mod plan;
mod pool;
mod replay;
mod report;
mod run;
mod sdk;
mod selftest;
mod sizes;
mod symbols;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

const EXAMPLES: &str = "\
Examples:
  vramp demo                                  see it work, with or without a GPU
  vramp doctor                                check this machine
  vramp run -- python train.py                use the card's free memory, and page the rest
  vramp run --vram 12GiB -- python train.py   hold at most 12 GiB
  mpirun -n 4 vramp run -- ./solver           let any MPI take device buffers
  vramp report job.pickle                     see where a job's memory goes, or a DaCe program's
  vramp replay job.trace --vram 8G,16G        predict a recorded job's speed in less memory
  vramp plan buffers.csv -o plan.csv          pack buffers with known lifetimes into one block
  vramp pool in.sdfg -o out.sdfg              make a DaCe program's temporaries share memory
  vramp sdk --prefix sdk                      get the library for C and C++";

/// Runs GPU programs in less VRAM than they need, shows where their memory goes, and plans it.
#[derive(Parser)]
#[command(name = "vramp", version, after_help = EXAMPLES, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Demo(demo::Args),
    Replay(replay::Args),
    Plan(plan::Args),
    Pool(pool::Args),
    Report(report::Args),
    Doctor(doctor::Args),
    Selftest(selftest::Args),
    Sdk(sdk::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return message::usage(&error),
    };
    let outcome = match cli.command {
        Command::Run(args) => run::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Replay(args) => replay::run(args),
        Command::Plan(args) => plan::run(args),
        Command::Pool(args) => pool::run(args),
        Command::Report(args) => report::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Selftest(args) => selftest::run(args),
        Command::Sdk(args) => sdk::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    };
    outcome.unwrap_or_else(|error| {
        message::say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}
