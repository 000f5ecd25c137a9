//! A time loop whose step is many small kernels, run in four ways that are each timed and checked.
//! Without a GPU it runs on the CPU back end, where scopes are not graphs and save nothing.
//!
//!     cargo run --release -p vramp --example stencil

#[path = "../common/mod.rs"]
mod common;
mod ring;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use common::cuda::{Cuda, Kernel};
use ring::{Sweep, sweep_on_host};
use serde_json::{Value, json};
use vramp::tasks::Scope;
use vramp::{Data, Device, Tasks};

/// Steps before the clock starts.
const WARM_UP: u32 = 3;

/// Heat on rings of cells: as plain launches, as tasks, and as scopes from the graph cache.
#[derive(Parser)]
struct Options {
    /// The kernels in a step, a multiple of twice the rings
    #[arg(long, default_value_t = 1000, value_parser = value_parser!(u32).range(1..=1 << 20))]
    kernels: u32,
    /// The rings, which share the kernels and do not depend on each other
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    rings: u32,
    /// The cells in a ring
    #[arg(long, default_value_t = 1024, value_parser = value_parser!(u32).range(1..=1 << 28))]
    cells: u32,
    /// The steps that are timed
    #[arg(long, default_value_t = 50, value_parser = value_parser!(u32).range(1..=1 << 20))]
    steps: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Kernels on one stream, without tasks.
    Launches,
    Tasks,
    /// One scope, submitted again and again.
    Replayed,
    /// A new scope each step. Its graph has the last one's shape, so the cache updates that in place.
    Updated,
}

struct Model<'a> {
    options: &'a Options,
    device: Device,
    kernel: Option<&'static Kernel>,
    way: Way,
}

impl Model<'_> {
    fn first_state(&self, ring: u32) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(ring.into());
        (0..self.options.cells).map(|_| random.f32()).collect()
    }

    /// The heat changes with the step, except in a scope that is replayed as it was made.
    fn sweep(&self, step: u32) -> Sweep {
        Sweep {
            kernel: self.kernel,
            heat: if self.way == Way::Replayed { 1e-3 } else { 1e-3 * (step + 1) as f32 },
        }
    }

    /// What each kernel of a step reads and writes: it goes back and forth between a ring's two halves.
    fn step<'r, T>(&self, rings: &'r [[T; 2]]) -> impl Iterator<Item = (&'r T, &'r T)> + use<'r, T> {
        let sweeps = 0..self.options.kernels as usize / rings.len();
        sweeps.flat_map(|sweep| rings.iter().map(move |ring| (&ring[sweep % 2], &ring[1 - sweep % 2])))
    }

    /// Runs the steps, and gives the microseconds for each.
    fn time(&self, step: impl Fn(Sweep) -> Result<()>, wait: impl Fn() -> vramp::Result<()>) -> Result<f64> {
        let run = |steps: std::ops::Range<u32>| -> Result<f64> {
            let start = Instant::now();
            steps.map(|number| self.sweep(number)).try_for_each(&step)?;
            wait()?;
            Ok(start.elapsed().as_secs_f64())
        };
        run(0..WARM_UP)?;
        Ok(run(WARM_UP..WARM_UP + self.options.steps)? * 1e6 / f64::from(self.options.steps))
    }

    fn with_tasks(&self) -> Result<(f64, Vec<Vec<f32>>)> {
        let (tasks, cells) = (Tasks::new()?, self.options.cells as usize);
        let ring =
            |ring| Ok([tasks.register("ring", self.first_state(ring))?, tasks.temporary("spare", cells)?]);
        let rings: Vec<[Data<f32>; 2]> = (0..self.options.rings).map(ring).collect::<Result<_>>()?;

        let as_tasks = |sweep: Sweep| {
            self.step(&rings).try_for_each(|(from, to)| {
                tasks
                    .task("sweep")
                    .run((from.read(), to.write()), move |frame, (from, to)| sweep.run(frame, from, to))
            })
        };
        let as_scope = |sweep: Sweep| -> vramp::Result<Scope> {
            tasks.scope(self.device, |scope| {
                self.step(&rings).try_for_each(|(from, to)| {
                    scope
                        .task("sweep")
                        .run((from.read(), to.write()), move |frame, (from, to)| sweep.run(frame, from, to))
                })
            })
        };
        let wait = || tasks.wait();
        let time = match self.way {
            Way::Replayed => {
                let scope = as_scope(self.sweep(0))?;
                self.time(|_| Ok(scope.submit()?), wait)?
            }
            Way::Updated => self.time(|sweep| Ok(as_scope(sweep)?.submit()?), wait)?,
            _ => self.time(|sweep| Ok(as_tasks(sweep)?), wait)?,
        };
        Ok((time, rings.iter().map(|[ring, _]| ring.to_vec()).collect::<vramp::Result<_>>()?))
    }

    fn with_launches(&self) -> Result<(f64, Vec<Vec<f32>>)> {
        let (stream, cells, count) =
            (self.device.create_stream()?, self.options.cells as usize, self.options.rings as usize);
        let mut state: Vec<f32> = (0..self.options.rings).flat_map(|ring| self.first_state(ring)).collect();
        let mut buffer = stream.alloc(2 * size_of_val(&state[..]) as u64)?;
        buffer.upload(0, bytemuck::cast_slice(&state))?;
        let pin = buffer.pin()?;
        stream.synchronize()?;
        let half = |number: usize| pin.as_ptr().cast::<f32>().wrapping_add(number * cells);
        let rings: Vec<_> = (0..count).map(|ring| [half(ring), half(count + ring)]).collect();
        let step = |sweep: Sweep| {
            // SAFETY: the halves are apart in the buffer, which is pinned until the stream has run.
            self.step(&rings)
                .try_for_each(|(&from, &to)| unsafe { sweep.launch(stream.as_raw(), from, to, cells) })
        };
        let time = self.time(step, || stream.synchronize())?;
        drop(pin);
        buffer.download(0, bytemuck::cast_slice_mut(&mut state))?;
        Ok((time, state.chunks(cells).map(<[f32]>::to_vec).collect()))
    }

    fn reference(&self, ring: u32) -> Vec<f32> {
        let (mut from, mut to) = (self.first_state(ring), vec![0.0; self.options.cells as usize]);
        for step in 0..WARM_UP + self.options.steps {
            for _ in 0..self.options.kernels / self.options.rings {
                sweep_on_host(&from, &mut to, self.sweep(step).heat);
                std::mem::swap(&mut from, &mut to);
            }
        }
        from
    }
}

fn run(options: &Options) -> Result<Value> {
    let Options { kernels, rings, .. } = *options;
    ensure!(
        kernels % (2 * rings) == 0,
        "--kernels {kernels} is not a multiple of twice --rings {rings}; change either"
    );
    let (is_gpu, device) = (common::choose_backend()?, Device::new(0)?);
    let kernel =
        is_gpu.then(|| Cuda::load(device, include_str!("kernels.ptx"))?.kernel(c"sweep")).transpose()?;

    let mut figures = json!({ "backend": vramp::backend()? });
    for (way, name) in [
        (Way::Launches, "launches"),
        (Way::Tasks, "tasks"),
        (Way::Replayed, "replayed"),
        (Way::Updated, "updated"),
    ] {
        let model = Model { options, device, kernel, way };
        let (time, states) = if way == Way::Launches { model.with_launches() } else { model.with_tasks() }?;
        ensure!(
            states.into_iter().eq((0..rings).map(|ring| model.reference(ring))),
            "the way `{name}` differs from the host"
        );
        figures[format!("{name}_us")] = time.round().into();
    }
    let stats: serde_json::Map<_, _> = serde_json::from_str(&device.stats_json()?)?;
    stats
        .into_iter()
        .filter(|(name, _)| name.starts_with("graph"))
        .for_each(|(name, value)| figures[name] = value);
    figures["correct"] = true.into();
    Ok(figures)
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::report(run(&options), options.json)
}
