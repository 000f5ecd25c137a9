//! Capturing, launching and updating graphs.

use anyhow::{Result, bail, ensure};
use vramp_device::Tier;
use vramp_device::graphs::Template;

use crate::bench::{Bench, Lacks, add_on_host, noise};

/// Captures what `queue` puts on the bench's stream.
fn captured(bench: &Bench, queue: impl FnOnce() -> Result<()>) -> Result<Template> {
    let graphs = bench.graphs()?;
    // SAFETY: the stream is the bench's.
    unsafe {
        graphs.begin_capture(bench.stream)?;
        queue()?;
        Ok(graphs.end_capture(bench.stream)?)
    }
}

pub fn capture(bench: &Bench) -> Result<()> {
    let (graphs, unit, stream) = (bench.graphs()?, bench.unit, bench.stream);
    let ((a, mut wanted), (b, stride), (c, before)) = (bench.filled(1)?, bench.filled(2)?, bench.filled(3)?);
    let template = captured(bench, || {
        bench.add(a, b, unit, stream)?;
        // The pager goes on beside a capture.
        bench.copy(bench.alias(bench.frame(Tier::Vram)?)?, b, unit, bench.other)?;
        // SAFETY: the stream is the bench's, and no part of the capture.
        unsafe { bench.device.synchronize(bench.other) }?;
        bench.copy(c, a, unit, stream)
    })?;
    bench.expect("memory that only captured work writes", c, &before)?;
    // SAFETY: each handle is used only while it lives, and the operands stay mapped.
    unsafe {
        let topology = graphs.topology(template, true)?;
        ensure!(topology.nodes == 2 && !topology.is_exclusive, "a kernel and a copy make {topology:?}");
        let executable = graphs.instantiate(template)?;
        graphs.destroy_template(template)?;
        bench.dawdle(stream)?;
        for _ in 0..3 {
            graphs.launch_executable(executable, stream)?;
            add_on_host(&mut wanted, &stride);
        }
        graphs.destroy_executable(executable)?;
    }
    bench.expect("three launches of a graph that was then destroyed", c, &wanted)
}

pub fn branches(bench: &Bench) -> Result<()> {
    let (graphs, device, unit) = (bench.graphs()?, &bench.device, bench.unit);
    let ((a, mut left), (b, mut right), (c, stride)) = (bench.filled(1)?, bench.filled(2)?, bench.filled(3)?);
    let (fork, join) = (bench.event()?, bench.event()?);
    // SAFETY: each handle is used only while it lives, and the operands stay mapped.
    unsafe {
        let template = captured(bench, || {
            device.record(fork, bench.stream)?;
            device.wait(bench.other, fork)?;
            (0..8).try_for_each(|_| bench.add(b, c, unit, bench.other))?;
            bench.add(a, c, unit, bench.stream)?;
            device.record(join, bench.other)?;
            device.wait(bench.stream, join)?;
            bench.add(a, b, unit, bench.stream)
        })?;
        let executable = graphs.instantiate(template)?;
        // Launches of one executable follow each other, even on different streams.
        for stream in [bench.other, bench.stream] {
            graphs.launch_executable(executable, stream)?;
            (0..8).for_each(|_| add_on_host(&mut right, &stride));
            [&stride, &right].into_iter().for_each(|from| add_on_host(&mut left, from));
        }
        bench.drain()?;
        graphs.destroy_executable(executable)?;
        graphs.destroy_template(template)?;
    }
    bench.expect("a graph of two branches, launched on two streams", a, &left)
}

pub fn updates(bench: &Bench) -> Result<()> {
    let (graphs, unit, stream) = (bench.graphs()?, bench.unit, bench.stream);
    let ((a, mut left), (b, mut right), (c, stride)) = (bench.filled(1)?, bench.filled(2)?, bench.filled(3)?);
    let adds = |to, count| captured(bench, || (0..count).try_for_each(|_| bench.add(to, c, unit, stream)));
    let templates @ [first, alike, longer] = [adds(a, 2)?, adds(b, 2)?, adds(b, 3)?];
    // SAFETY: each handle is used only while it lives, and the operands stay mapped.
    let is_updated = unsafe {
        let key = |template| graphs.topology(template, false).map(|topology| topology.key);
        ensure!(key(first)? == key(alike)?, "graphs of one shape have different keys");
        ensure!(key(first)? != key(longer)?, "graphs of different shapes have one key");
        let (executable, spare) = (graphs.instantiate(first)?, graphs.instantiate(first)?);
        ensure!(!graphs.update(spare, longer), "an update to another shape was accepted");
        bench.dawdle(stream)?;
        graphs.launch_executable(executable, stream)?;
        let is_updated = graphs.update(executable, alike);
        is_updated.then(|| graphs.launch_executable(executable, stream)).transpose()?;
        [executable, spare].into_iter().try_for_each(|it| graphs.destroy_executable(it))?;
        templates.into_iter().try_for_each(|it| graphs.destroy_template(it))?;
        is_updated
    };
    (0..2).for_each(|_| [&mut left, &mut right].into_iter().for_each(|to| add_on_host(to, &stride)));
    bench.expect("a launch that was queued before an update", a, &left)?;
    if !is_updated {
        bail!(Lacks("the back end does not update executables".into()));
    }
    bench.expect("a launch after an update", b, &right)
}

pub fn remapping(bench: &Bench) -> Result<()> {
    let (graphs, unit, start, (step, stride)) =
        (bench.graphs()?, bench.unit, bench.reserve(1)?, bench.filled(1)?);
    let template = captured(bench, || bench.add(start, step, unit, bench.stream))?;
    // SAFETY: each handle is used only while it lives, and the kernel's operands are mapped while it runs.
    unsafe {
        let executable = graphs.instantiate(template)?;
        for seed in 2..5 {
            let mut wanted = noise(seed, unit);
            bench.map(start, &[bench.frame(Tier::Vram)?])?;
            bench.write(start, &wanted)?;
            graphs.launch_executable(executable, bench.stream)?;
            add_on_host(&mut wanted, &stride);
            bench.expect("a graph whose memory has a new frame", start, &wanted)?;
            bench.unmap(start, 1)?;
        }
        graphs.destroy_executable(executable)?;
        Ok(graphs.destroy_template(template)?)
    }
}
