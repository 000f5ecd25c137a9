//! `vramp pool`: rewrites an SDFG so that its GPU temporaries hold memory only while they are in use.

mod summary;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use vramp_sdfg::pool;

use self::summary::Summary;
use crate::message::say;
use crate::symbols::SymbolArgs;
use crate::{input, output};

const EXAMPLES: &str = "\
Examples:
  vramp pool model.sdfgz -o pooled.sdfgz
  vramp pool model.sdfgz -o pooled.sdfgz --symbol NX=512,NY=512,NZ=80
  vramp pool model.sdfg -o model.sdfg --json";

/// Make a DaCe program's persistent GPU temporaries share memory; needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// An SDFG, gzipped or not; - reads standard input
    file: PathBuf,
    /// Where to write the result, which may be FILE; gzipped if it ends in .sdfgz or .gz
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
}

/// Writes the new file, and prints what changed.
pub fn run(args: Args) -> Result<ExitCode> {
    let (name, symbols) = (input::name(&args.file), args.symbols.values()?);
    let is_piped = output::is_stdout(&args.output);
    ensure!(!(is_piped && args.json), "the SDFG and --json cannot share standard output; give -o a file");
    let before = input::open(&args.file).and_then(|file| Ok(vramp_sdfg::read(file)?));
    let before = before.with_context(|| name.clone())?;
    let decisions = pool::decide(&before);
    let after =
        vramp_sdfg::read(pool::rewrite(&before, &decisions).as_bytes()).with_context(|| name.clone())?;
    let (summary, notice) = Summary::count(&before, &after, &decisions, &symbols);

    let mut bytes = after.text.into_bytes();
    if args
        .output
        .extension()
        .is_some_and(|end| end.eq_ignore_ascii_case("sdfgz") || end.eq_ignore_ascii_case("gz"))
    {
        let mut packer = GzEncoder::new(Vec::new(), Compression::default());
        packer.write_all(&bytes)?;
        bytes = packer.finish()?;
    }
    output::write_file(&args.output, &bytes)?;

    if args.json {
        output::print_json(&summary)?;
    } else if !is_piped {
        output::print(&summary.text(&args.output.display().to_string()))?;
    }
    if let Some(cause) = notice {
        say(format_args!("{name}: the result is written, but its memory is not counted: {cause}"));
    }
    Ok(ExitCode::SUCCESS)
}
