//! `vramp report`: shows where the memory of an SDFG or a recorded job goes.

mod csv;
mod document;
mod page;
mod sdfg;
mod text;
mod trace;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use self::document::{Chart, Document};
use crate::input::{self, Kind, whole};
use crate::message::say;
use crate::output;
use crate::symbols::SymbolArgs;

const EXAMPLES: &str = "\
To record a PyTorch job with its call sites:
  torch.cuda.memory._record_memory_history(max_entries=2_000_000)
  ...  # build the model and run a few steps
  torch.cuda.memory._dump_snapshot(\"job.pickle\")

Examples:
  vramp report job.pickle
  vramp report job.pickle --html job.html
  vramp report job.trace --timeline --csv
  vramp report model.sdfgz --symbol N=512 --arrays
  vramp report model.sdfgz --symbol N=512 --kernels --bandwidth 4.2TB/s";

/// Show where the memory of a DaCe program or a recorded job goes; needs no GPU
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, override_usage = "vramp report [OPTIONS] <FILE>")]
pub struct Args {
    /// An SDFG, a PyTorch memory snapshot, an RMM log or a vramp trace, gzipped or not; - reads standard input
    #[arg(required_unless_present = "html")]
    file: Option<PathBuf>,
    #[command(flatten)]
    symbols: SymbolArgs,
    /// List each array of an SDFG
    #[arg(long)]
    arrays: bool,
    /// List each kernel of an SDFG, with the least time that memory allows it on a GPU
    #[arg(long)]
    kernels: bool,
    /// The GPU's memory bandwidth for --kernels, as in 4.2TB/s or 900GB/s [default: measured]
    #[arg(long, value_name = "SPEED", value_parser = crate::sizes::speed, allow_hyphen_values = true)]
    bandwidth: Option<f64>,
    /// List the live and the held bytes after each event or step
    #[arg(long)]
    timeline: bool,
    /// The device whose trace to report [default: the one with the most events], or the GPU to measure
    #[arg(long, value_name = "N", value_parser = whole::<u32>, allow_negative_numbers = true)]
    device: Option<u32>,
    /// How many of the largest owners or arrays to show at a peak [default: 10, or 100 on a page]
    #[arg(long, value_name = "N", value_parser = whole::<usize>, allow_negative_numbers = true)]
    top: Option<usize>,
    /// Print the figures as JSON
    #[arg(long, group = "form")]
    json: bool,
    /// Print one table as CSV: the owners at the peak or the arrays, unless --kernels or --timeline is given
    #[arg(long, group = "form")]
    csv: bool,
    /// Make one offline page with a zoomable timeline, in PAGE if that is given
    #[arg(long, group = "form", value_name = "PAGE")]
    html: Option<Option<PathBuf>>,
    /// Write the report to this file. An ending of .json, .csv or .html chooses the form, unless a flag does
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Text,
    Json,
    Csv,
    Html,
}

impl Form {
    fn of_name(path: &Path) -> Form {
        match path.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("json") => Form::Json,
            Some("csv") => Form::Csv,
            Some("html" | "htm") => Form::Html,
            _ => Form::Text,
        }
    }
}

/// What has been counted, in each of the shapes that the forms need.
trait Counted {
    /// What the user must know to trust the figures.
    fn notices(&self) -> Vec<String>;
    /// The report for people, with the `top` largest in each ranking.
    fn document(&self, top: usize) -> Document;
    fn charts(&self) -> Vec<Chart>;
    fn json(&self) -> serde_json::Result<String>;
    fn csv(&self) -> Result<String>;
}

/// Counts the file, and presents that.
pub fn run(mut args: Args) -> Result<ExitCode> {
    let (file, to) = files(&mut args)?;
    let form = match args {
        Args { json: true, .. } => Form::Json,
        Args { csv: true, .. } => Form::Csv,
        Args { html: Some(_), .. } => Form::Html,
        _ => Form::of_name(&to),
    };
    let is_on_screen = output::is_stdout(&to) && io::stdout().is_terminal();
    ensure!(form != Form::Html || !is_on_screen, "a page is no use on a terminal; write --html report.html");
    let tables = [args.arrays, args.wants_kernels(), args.timeline].into_iter().filter(|&asked| asked);
    ensure!(
        form != Form::Csv || tables.count() <= 1,
        "a CSV file holds one table; give only one of --arrays, --kernels and --timeline"
    );

    let name = input::name(&file);
    let counted = count(&file, &args).with_context(|| name.clone())?;
    let notices = counted.notices();
    notices.iter().for_each(|notice| say(format_args!("{name}: {notice}")));
    let report = match form {
        Form::Text => text::render(&name, &counted.document(args.top.unwrap_or(10))),
        Form::Json => counted.json()? + "\n",
        Form::Csv => counted.csv()?,
        Form::Html => {
            page::render(&name, &counted.document(args.top.unwrap_or(100)), &counted.charts(), &notices)?
        }
    };
    output::write_file(&to, report.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn wants_kernels(&self) -> bool {
        self.kernels || self.bandwidth.is_some()
    }
}

/// The input and the output. What follows `--html` is the input, if no other is given.
fn files(args: &mut Args) -> Result<(PathBuf, PathBuf)> {
    let (file, page) = match (args.file.take(), args.html.as_mut().and_then(Option::take)) {
        (Some(file), page) => (file, page),
        (None, Some(file)) if Form::of_name(&file) != Form::Html => (file, None),
        (None, _) => bail!("there is no file to report on; name an SDFG or a trace"),
    };
    if let Some(page) = &page {
        ensure!(args.output.is_none(), "both --html and --output name a file to write; keep one");
        // With the two names swapped, the page would replace the input.
        let is_page = Form::of_name(page) == Form::Html || !page.is_file() || output::is_stdout(page);
        ensure!(
            is_page,
            "--html would replace {}, which is not named like a page; use --output",
            page.display()
        );
    }
    let to = page.or(args.output.take()).unwrap_or_else(|| "-".into());
    output::spare_input(&file, &to)?;
    Ok((file, to))
}

fn count(file: &Path, args: &Args) -> Result<Box<dyn Counted>> {
    let input = input::open(file)?;
    Ok(match Kind::of(&input) {
        Kind::Sdfg => Box::new(sdfg::Figures::count(input, args)?),
        Kind::Trace => Box::new(trace::Figures::count(input, args)?),
        Kind::Lifetimes => {
            bail!("it is a table of lifetimes, which has no owners to show; give it to vramp plan")
        }
    })
}
