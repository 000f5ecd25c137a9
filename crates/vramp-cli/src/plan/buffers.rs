//! Gets from a file of any kind to the buffers that share one block.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use vramp_plan::offsets::csv::{self, Table};
use vramp_plan::offsets::{Lifetime, Problem};
use vramp_plan::size::Bytes;
use vramp_plan::trace::{Event, Recording};
use vramp_sdfg::{Array, Buffer, Measure};

use super::Args;
use crate::input::{self, Kind};
use crate::output::printable;

/// What `cudaMalloc` promises, and so what kernels may rely on.
const PROGRAM_ALIGNMENT: u64 = 256;

/// The arrays of an SDFG that one block can hold.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Memory {
    Gpu,
    Host,
}

/// The file's buffers, aligned as asked, and a few words on what they are.
pub fn read(args: &Args) -> Result<(Table, String)> {
    let input = input::open(&args.file)?;
    let kind = Kind::of(&input);
    let (mut table, origin) = match kind {
        Kind::Lifetimes => (csv::read(input)?, "lifetimes".to_owned()),
        Kind::Sdfg => of_sdfg(&vramp_sdfg::read(input)?, args)?,
        Kind::Trace => {
            let others = "an SDFG, or a CSV file with the header id,lower,upper,size";
            of_trace(&input::recording(input, others)?, args.device)?
        }
    };
    let flags = [
        ("--symbol", !args.symbols.is_empty(), Kind::Sdfg, "an SDFG"),
        ("--memory", args.memory.is_some(), Kind::Sdfg, "an SDFG"),
        ("--device", args.device.is_some(), Kind::Trace, "a trace"),
    ];
    let idle = flags.into_iter().filter(|&(_, is_given, needs, _)| is_given && needs != kind);
    table
        .notices
        .extend(idle.map(|(flag, .., what)| format!("{flag} has no effect, since this is not {what}")));
    if let Some(alignment) = args.alignment.or((kind != Kind::Lifetimes).then_some(PROGRAM_ALIGNMENT)) {
        table.problem = table.problem.aligned(alignment)?;
    }
    Ok((table, origin))
}

fn of_trace(recording: &Recording, asked: Option<u32>) -> Result<(Table, String)> {
    let (device, trace) = input::choose(recording, asked)?;
    let problem = Problem::of_trace(trace)?;
    ensure!(!problem.ids().is_empty(), "the trace has no allocation; record more of the program");
    let mut notices = Vec::from_iter(input::other_devices(recording, asked, device, "plans"));
    notices.extend(crate::replay::gaps(recording));
    let streams = trace.events.iter().filter_map(|event| match event {
        Event::Allocate { stream, .. } | Event::Free { stream, .. } | Event::Launch { stream, .. } => {
            Some(stream)
        }
        _ => None,
    });
    if let count @ 2.. = streams.collect::<HashSet<_>>().len() {
        notices.push(format!(
            "the job uses {count} streams, and the plan holds only if its work runs in the trace's order; \
             use one stream, or make each buffer's first use wait for the work before it"
        ));
    }
    Ok((Table { problem, offsets: None, notices }, format!("{}, device {device}", recording.format)))
}

fn of_sdfg(sdfg: &vramp_sdfg::Sdfg, args: &Args) -> Result<(Table, String)> {
    use vramp_sdfg::Memory::{Gpu, Host};
    let symbols = args.symbols.values()?;
    let liveness = vramp_sdfg::liveness(sdfg, &symbols)?;
    let has_gpu = liveness.buffers.iter().any(|buffer| buffer.memory == Gpu);
    let (memory, name) = match args.memory.map_or(has_gpu, |asked| asked == Memory::Gpu) {
        true => (Gpu, "GPU"),
        false => (Host, "host"),
    };
    let buffers: Vec<&Buffer> = liveness.buffers.iter().filter(|buffer| buffer.memory == memory).collect();
    ensure!(!buffers.is_empty(), "it uses no array in {name} memory; `vramp report` lists its arrays");

    let (arrays, mut problem) =
        (Vec::from_iter(buffers.iter().map(|buffer| &buffer.array)), Problem::default());
    for (id, Buffer { array, live, .. }) in ids(&arrays).into_iter().zip(buffers) {
        let (lower, upper) = (live.start as i64, live.end as i64);
        problem.add(id, Lifetime { lower, upper, size: array.bytes, alignment: 1 })?;
    }
    let unused = vramp_sdfg::unused_symbols(sdfg, &symbols).into_iter();
    let mut notices =
        Vec::from_iter(unused.map(|name| format!("it has no symbol {name}; check the spelling")));
    let on_host = liveness.peak(Measure::Live, Some(Host)).bytes;
    if args.memory.is_none() && has_gpu && on_host > 0 {
        let on_host = Bytes(on_host);
        notices.push(format!("this plans its GPU arrays; --memory host plans the {on_host} on the host"));
    }
    if let count @ 1.. = arrays.iter().filter(|array| array.in_map).count() {
        notices.push(format!(
            "arrays inside maps: {count}, each with one place, which parallel iterations cannot share"
        ));
    }
    Ok((Table { problem, offsets: None, notices }, format!("SDFG, {name} memory")))
}

/// An array's id is its name. A nested one whose name repeats has its graph's path in front.
fn ids(arrays: &[&Array]) -> Vec<String> {
    let (mut uses, mut taken) = (HashMap::<&str, usize>::new(), HashSet::new());
    arrays.iter().for_each(|array| *uses.entry(&array.name).or_default() += 1);
    let id = |(index, Array { name, graph, top_level, .. }): (usize, &Array)| {
        let id = if *top_level || uses[&**name] == 1 { name.clone() } else { format!("{graph}/{name}") };
        let mut id = printable(&id).trim().to_owned();
        while id.is_empty() || !taken.insert(id.clone()) {
            id += &format!("#{index}");
        }
        id
    };
    arrays.iter().copied().enumerate().map(id).collect()
}
