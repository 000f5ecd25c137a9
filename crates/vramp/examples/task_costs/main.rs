//! Measures what tasks cost in time and in host memory. Each task adds one to a count, which is checked.
//!
//!     cargo run --release -p vramp --example task_costs -- chain

#[path = "../common/mod.rs"]
mod common;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum, value_parser};
use common::cuda::{Cuda, Kernel, Raw, arg};
use serde_json::{Value, json};
use vramp::{Data, Device, Tasks};

/// The rounds of a chain that count, after one to warm up.
const ROUNDS: u64 = 5;
/// How often resident memory is read. The first fifth of the readings is left for it to settle.
const SAMPLES: u64 = 50;

/// What tasks cost.
#[derive(Parser)]
struct Options {
    what: What,
    /// How many tasks [default: 20000 a round, 1000000, or 64]
    #[arg(long, value_parser = value_parser!(u64).range(SAMPLES..=1 << 32))]
    tasks: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum What {
    /// The time for each task of a chain, beside bare launches
    Chain,
    /// Resident memory, while each task makes a temporary and drops the last
    Million,
    /// The host memory taken for temporaries of 1 MiB that all fit in VRAM
    Temporaries,
}

/// Without a kernel it is for the CPU back end.
#[derive(Clone, Copy)]
struct Increment(Option<&'static Kernel>);

impl Increment {
    /// # Safety
    /// Both must be on the device until the stream has run. They may be the same.
    unsafe fn launch(self, stream: Raw, from: *const u64, to: *mut u64) -> Result<()> {
        // SAFETY: as the caller promises. The CPU back end's memory is plain.
        unsafe {
            match self.0 {
                Some(kernel) => kernel.launch(stream, 1, 1, &[arg(&from), arg(&to)])?,
                None => to.write_volatile(*from + 1),
            }
        }
        Ok(())
    }

    fn in_place(self, tasks: &Tasks, count: &Data<u64>) -> vramp::Result<()> {
        tasks.task("increment").run(count.read_write(), move |frame, count| {
            // SAFETY: vramp keeps the data for the task's work.
            Ok(unsafe { self.launch(frame.stream(), count.as_ptr(), count.as_mut_ptr()) }?)
        })
    }

    /// Only the first item of `to` is written, and only that is ever looked at.
    fn onto(self, tasks: &Tasks, from: &Data<u64>, to: &Data<u64>) -> vramp::Result<()> {
        tasks.task("increment").run((from.read(), to.write()), move |frame, (from, to)| {
            // SAFETY: vramp keeps the data for the task's work.
            Ok(unsafe { self.launch(frame.stream(), from.as_ptr(), to.as_mut_ptr()) }?)
        })
    }
}

fn microseconds(
    length: u64,
    one: impl Fn() -> Result<()>,
    wait: impl Fn() -> vramp::Result<()>,
) -> Result<f64> {
    let round = |_| {
        let start = Instant::now();
        (0..length).try_for_each(|_| one())?;
        wait()?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / length as f64)
    };
    let rounds: Vec<f64> = (0..=ROUNDS).map(round).collect::<Result<_>>()?;
    Ok(common::median(rounds[1..].to_vec()))
}

fn chain(tasks: &Tasks, device: Device, increment: Increment, length: u64) -> Result<Value> {
    let count = tasks.register("count", vec![0])?;
    let task_us = microseconds(length, || Ok(increment.in_place(tasks, &count)?), || tasks.wait())?;

    let stream = device.create_stream()?;
    let mut buffer = stream.alloc(8)?;
    buffer.upload(0, &[0; 8])?;
    let pin = buffer.pin()?;
    stream.synchronize()?;
    let bare = pin.as_ptr().cast::<u64>();
    // SAFETY: the buffer is pinned until the stream has run.
    let launch = || unsafe { increment.launch(stream.as_raw(), bare, bare) };
    let launch_us = microseconds(length, launch, || stream.synchronize())?;
    Ok(
        json!({ "task_us": task_us, "launch_us": launch_us, "correct": count.into_vec()? == [(ROUNDS + 1) * length] }),
    )
}

fn resident_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    Ok(kib.context("the kernel does not give VmRSS")?.trim().parse::<u64>()? << 10)
}

fn million(tasks: &Tasks, increment: Increment, length: u64) -> Result<Value> {
    let (mut last, mut samples, start) = (tasks.register("zero", vec![0])?, Vec::new(), Instant::now());
    for number in 1..=length {
        let next = tasks.temporary("count", 1 + number as usize % 512)?;
        increment.onto(tasks, &last, &next)?;
        last = next;
        if number % (length / SAMPLES) == 0 {
            samples.push(resident_bytes()?);
        }
    }
    tasks.wait()?;
    let (early, late) = samples.split_at(samples.len() / 5);
    let [early, late] = [early, late].map(|samples| samples.iter().copied().max().unwrap_or(0));
    Ok(json!({
        "seconds": start.elapsed().as_secs_f64(),
        "resident_bytes": late,
        "resident_growth_bytes": late.saturating_sub(early),
        "correct": last.to_vec()?[0] == length,
    }))
}

fn temporaries(tasks: &Tasks, device: Device, increment: Increment, length: u64) -> Result<Value> {
    let (count, mut all) = (tasks.register("count", vec![0])?, Vec::new());
    for _ in 1..length {
        let next = tasks.temporary("temporary", (1 << 20) / size_of::<u64>())?;
        increment.onto(tasks, all.last().unwrap_or(&count), &next)?;
        all.push(next);
    }
    increment.onto(tasks, &all[all.len() - 1], &count)?;
    tasks.wait()?;
    drop(all);
    let (correct, stats) = (count.into_vec()? == [length], device.stats()?);
    Ok(json!({
        "peak_live_bytes": stats.peak_live_bytes,
        "pager_host_bytes": stats.peak_host_bytes,
        "task_host_bytes": tasks.stats()?.peak_host_bytes,
        "correct": correct,
    }))
}

fn run(options: &Options) -> Result<Value> {
    let (is_gpu, device, tasks) = (common::choose_backend()?, Device::new(0)?, Tasks::new()?);
    let kernel = is_gpu.then(|| Cuda::load(device, include_str!("kernels.ptx"))?.kernel(c"increment"));
    let increment = Increment(kernel.transpose()?);
    match options.what {
        What::Chain => chain(&tasks, device, increment, options.tasks.unwrap_or(20_000)),
        What::Million => million(&tasks, increment, options.tasks.unwrap_or(1_000_000)),
        What::Temporaries => temporaries(&tasks, device, increment, options.tasks.unwrap_or(64)),
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::report(run(&options), options.json)
}
