//! Tasks over data that starts and ends in the program's own memory.

use std::sync::Arc;

use anyhow::{Result, ensure};
use vramp_device::Addr;
use vramp_runtime::tasks::{Access, DataId, Frame, Home, Member, Place, Task, Tasks};

use crate::bench::{Bench, add, add_on_host, noise, same};
use crate::rig::{BUDGET, Rig};

const ROUNDS: usize = 2;

/// Has `submit` run a chain of tasks `ROUNDS` times. Each adds one of `count` tiles to the next.
fn chain(bench: &Bench, count: u64, submit: fn(&Tasks, &dyn Fn() -> Vec<Task>) -> Result<()>) -> Result<()> {
    let (rig, len) = (Rig::new(bench, BUDGET, 3 * BUDGET)?, 3 * bench.unit / 2);
    let mut wanted: Vec<_> = (0..count).map(|seed| noise(seed, len)).collect();
    let mut tiles = wanted.clone();
    let member = Member { runtime: Arc::new(rig.runtime.clone()), peers: 1, bodies_block: false };
    let tasks = Tasks::new(vec![member])?;
    // SAFETY: the tiles outlive `tasks`, and are left alone until it is closed.
    let register = |tile: &mut Vec<u8>| unsafe {
        tasks.create("tile", len, Home::Registered(tile.as_mut_ptr() as Addr))
    };
    let ids = tiles.iter_mut().map(register).collect::<Result<Vec<_>, _>>()?;
    let task = |pair: &[DataId]| {
        let device = bench.device.clone();
        let body = Box::new(move |frame: &Frame<'_>| {
            let (stream, starts) =
                (frame.stream.ok_or("it has no stream")?, [frame.addresses[0], frame.addresses[1]]);
            // SAFETY: the stream and the data are the task's until its work has run.
            unsafe { add(&*device, starts, len, stream) }.map_err(|error| error.to_string())
        });
        let accesses = [(pair[1], Access::ReadWrite), (pair[0], Access::Read)][..].into();
        Task { name: "add".into(), place: Place::Member(0), accesses, body }
    };
    submit(&tasks, &|| ids.windows(2).map(task).collect())?;
    tasks.wait()?;
    let (ran, due) = (tasks.stats().tasks, ROUNDS as u64 * (count - 1));
    ensure!(ran == due, "{ran} tasks ran, not {due}");
    tasks.close()?;
    for index in (0..ROUNDS).flat_map(|_| 1..count as usize) {
        let [from, to] = wanted.get_disjoint_mut([index - 1, index])?;
        add_on_host(to, from);
    }
    (0..tiles.len())
        .try_for_each(|index| same(format_args!("tile {index}"), &tiles[index], &wanted[index]))?;
    rig.finish().map(drop)
}

pub fn singly(bench: &Bench) -> Result<()> {
    chain(bench, BUDGET, |tasks, make| {
        Ok((0..ROUNDS).flat_map(|_| make()).try_for_each(|it| tasks.submit(it))?)
    })
}

pub fn in_a_scope(bench: &Bench) -> Result<()> {
    bench.graphs()?;
    chain(bench, BUDGET / 4, |tasks, make| {
        let scope = tasks.create_graph(0)?;
        make().into_iter().try_for_each(|task| tasks.add_to_graph(scope, task))?;
        (0..ROUNDS).try_for_each(|_| tasks.submit_graph(scope))?;
        Ok(tasks.destroy_graph(scope)?)
    })
}
