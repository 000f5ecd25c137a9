//! Gathers the figures of an SDFG, which every form of its report shows.

pub mod bandwidth;
mod view;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;
use vramp_plan::trace::Unpacked;
use vramp_sdfg::{Array, Error, Kernel, Liveness, Measure, Memory, StorageBytes, Symbols};

use super::Args;

/// What the counting found. The names are those of `--json`.
#[derive(Serialize)]
pub struct Figures {
    format: &'static str,
    name: String,
    symbols: Symbols,
    /// Of both memories together.
    #[serde(flatten)]
    peaks: Peaks,
    gpu: Peaks,
    host: Peaks,
    storage: BTreeMap<String, StorageBytes>,
    arrays: Vec<Array>,
    #[serde(flatten)]
    speeds: Option<Speeds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<Vec<Step>>,
    #[serde(skip)]
    liveness: Liveness,
    #[serde(skip)]
    notices: Vec<String>,
    #[serde(skip)]
    lists_arrays: bool,
}

#[derive(Serialize)]
struct Peaks {
    peak_live_bytes: u64,
    peak_allocated_bytes: u64,
    live_at_peak: Moment,
    allocated_at_peak: Moment,
}

#[derive(Serialize)]
struct Moment {
    step: usize,
    step_name: String,
    /// The largest first.
    arrays: Vec<Array>,
}

#[derive(Serialize)]
struct Speeds {
    /// Absent if none is given, and no kernel needs it.
    bandwidth_bytes_per_second: Option<f64>,
    bandwidth_measured_on: Option<String>,
    kernels: Vec<TimedKernel>,
}

#[derive(Serialize)]
struct TimedKernel {
    #[serde(flatten)]
    kernel: Kernel,
    /// Absent unless it runs on the GPU.
    least_seconds: Option<f64>,
}

#[derive(Serialize)]
struct Step {
    step: usize,
    name: String,
    gpu_live_bytes: u64,
    gpu_allocated_bytes: u64,
    host_live_bytes: u64,
    host_allocated_bytes: u64,
}

impl Figures {
    pub fn count(input: Unpacked, args: &Args) -> Result<Figures> {
        let symbols = args.symbols.values()?;
        let sdfg = vramp_sdfg::read(input)?;
        let measures = args.kernels && args.bandwidth.is_none();
        ensure!(args.device.is_none() || measures, "an SDFG has no devices; leave --device out");
        let unused = vramp_sdfg::unused_symbols(&sdfg, &symbols).join(", ");
        let misspelt =
            (!unused.is_empty()).then(|| format!("the program has no symbol {unused}; check the spelling"));

        let arrays = vramp_sdfg::arrays(&sdfg, &symbols);
        let kernels = args.wants_kernels().then(|| vramp_sdfg::kernels(&sdfg, &symbols)).transpose();
        let (arrays, kernels) = both(arrays, kernels)?;
        let liveness = vramp_sdfg::liveness(&sdfg, &symbols)?;
        Ok(Figures {
            format: "SDFG",
            name: sdfg.graphs[0].name.clone(),
            peaks: Peaks::of(&liveness, None),
            gpu: Peaks::of(&liveness, Some(Memory::Gpu)),
            host: Peaks::of(&liveness, Some(Memory::Host)),
            storage: vramp_sdfg::by_storage(&arrays),
            speeds: kernels.map(|kernels| Speeds::of(kernels, args)).transpose()?,
            timeline: args.timeline.then(|| timeline(&liveness)),
            notices: misspelt.into_iter().collect(),
            lists_arrays: args.arrays,
            symbols,
            arrays,
            liveness,
        })
    }
}

/// Two results, or one error that names every symbol that either lacks.
fn both<A, B>(first: Result<A, Error>, second: Result<B, Error>) -> Result<(A, B), Error> {
    let union = |a: Vec<String>, b| Vec::from_iter(BTreeSet::from_iter([a, b].concat()));
    match (first, second) {
        (
            Err(Error::MissingSymbols { names, varying }),
            Err(Error::MissingSymbols { names: more, varying: also }),
        ) => Err(Error::MissingSymbols { names: union(names, more), varying: union(varying, also) }),
        (first, second) => Ok((first?, second?)),
    }
}

impl Peaks {
    fn of(liveness: &Liveness, memory: Option<Memory>) -> Peaks {
        let [live, allocated] =
            [Measure::Live, Measure::Allocated].map(|measure| liveness.peak(measure, memory));
        let moment = |peak: &vramp_sdfg::Peak| Moment {
            step: peak.step,
            step_name: liveness.steps[peak.step].clone(),
            arrays: peak.buffers.iter().map(|&index| liveness.buffers[index].array.clone()).collect(),
        };
        Peaks {
            peak_live_bytes: live.bytes,
            peak_allocated_bytes: allocated.bytes,
            live_at_peak: moment(&live),
            allocated_at_peak: moment(&allocated),
        }
    }
}

impl Speeds {
    fn of(kernels: Vec<Kernel>, args: &Args) -> Result<Speeds> {
        let must_measure = args.bandwidth.is_none() && kernels.iter().any(|kernel| kernel.gpu);
        let measured = must_measure.then(|| bandwidth::measure(args.device.unwrap_or(0))).transpose()?;
        let (measured, gpu) = measured.unzip();
        let speed = args.bandwidth.or(measured);
        let time = |kernel: Kernel| TimedKernel {
            least_seconds: speed.filter(|_| kernel.gpu).map(|speed| kernel.bytes as f64 / speed),
            kernel,
        };
        let kernels = kernels.into_iter().map(time).collect();
        Ok(Speeds { bandwidth_bytes_per_second: speed, bandwidth_measured_on: gpu, kernels })
    }
}

fn timeline(liveness: &Liveness) -> Vec<Step> {
    let measures =
        |memory| [Measure::Live, Measure::Allocated].map(|measure| liveness.timeline(measure, Some(memory)));
    let (gpu, host) = (measures(Memory::Gpu), measures(Memory::Host));
    let step = |(step, name): (usize, &String)| Step {
        step,
        name: name.clone(),
        gpu_live_bytes: gpu[0][step],
        gpu_allocated_bytes: gpu[1][step],
        host_live_bytes: host[0][step],
        host_allocated_bytes: host[1][step],
    };
    liveness.steps.iter().enumerate().map(step).collect()
}
