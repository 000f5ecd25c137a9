//! What runs while calls fail. Each scenario ends by checking its bytes on a machine that works again.

use std::fs;
use std::sync::Arc;
use std::time::SystemTime;

use vramp_device::reduce::{Op, Type};
use vramp_device::{Addr, Memory};
use vramp_io::{Access, File};
use vramp_plan::size::Size;
use vramp_runtime::tasks::{self, Frame, Home, Member, Place, Task, Tasks};
use vramp_runtime::{Config, Disk, Mode, Part, Runtime};

use super::{Trial, sweep};
use crate::rig::{Array, PAGE, Rig, stir};

const WORDS: usize = PAGE as usize / 8;

fn end(trial: &Trial, rig: Rig, arrays: &mut [Array]) -> Option<()> {
    rig.runtime.stop_background();
    trial.heal();
    rig.synchronize().unwrap();
    arrays.chunks_mut(1).for_each(|array| _ = trial.recover(rig.launch(0, array, stir)));
    rig.into_leaks();
    Some(())
}

/// Allocates, pages on two streams, changes the budget, frees and trims.
fn page(trial: &Trial, config: Config, together: usize) -> Option<()> {
    let (rig, mut arrays) = (trial.rig(config)?, Vec::new());
    for stream in [0, 1] {
        arrays.extend((0..5).filter_map(|_| trial.tolerate(rig.array(stream, 2 * PAGE - 512))));
        arrays.chunks_mut(1).for_each(|array| _ = trial.tolerate(rig.launch(stream, array, stir)));
        rig.synchronize().unwrap();
    }
    trial.tolerate(rig.runtime.set_budget(8 * PAGE));
    arrays.chunks_mut(together).for_each(|some| _ = trial.tolerate(rig.launch(0, some, |_| {})));
    for array in arrays.split_off(arrays.len() / 2) {
        trial.tolerate(rig.free(0, array.start));
    }
    rig.runtime.trim(0);
    rig.runtime.set_budget(9 * PAGE).unwrap();
    end(trial, rig, &mut arrays)
}

#[test]
fn in_paging_to_host_memory() {
    let expected = ["reserve", "create_frame", "destroy_frame", "map", "unmap", "copy", "launch", "record"];
    sweep(|trial| page(trial, trial.config(9, 64), 6), &expected);
}

#[test]
fn in_the_safe_mode() {
    let scenario = |trial: &Trial| {
        let mut config = trial.config(9, 64);
        config.mode = Mode::Safe;
        page(trial, config, 2)
    };
    sweep(scenario, &["map", "unmap", "create_event", "is_complete"]);
}

#[test]
fn in_paging_to_disk() {
    let scenario = |trial: &Trial| {
        let mut config = trial.config(9, 4);
        config.disk = Some(Disk { dir: trial.dir.path().into(), size: Some(Size::Bytes(32 * PAGE)) });
        page(trial, config, 2)
    };
    sweep(scenario, &["open_to_host", "pthread_create", "read", "write", "reserve room"]);
}

fn files(trial: &Trial) -> Option<()> {
    let (rig, [source, target]) =
        (trial.rig(trial.config(8, 64))?, ["in", "out"].map(|it| trial.dir.path().join(it)));
    let words: Vec<_> = (0..5 * WORDS as u64).map(|word| word * 7 + 1).collect();
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
    fs::write(&source, &bytes).and_then(|()| fs::write(&target, [])).unwrap();
    fs::File::open(&source).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let (from, to) =
        (Arc::new(File::open(&source, Access::Read).unwrap()), File::open(&target, Access::Write).unwrap());

    let (mut arrays, queue) = (Vec::new(), rig.streams[0].into());
    if let Some(address) = trial.tolerate(rig.allocate(0, 5 * PAGE)) {
        let parts = [Part { address, offset: 0, bytes: 5 * PAGE }];
        // SAFETY: the stream lives as long as the rig, and the part is a whole buffer.
        unsafe {
            if trial.tolerate(rig.runtime.read_file(&from, &parts, queue)).is_some() {
                arrays.push(rig.adopt(address, &words));
                let is_written = trial.tolerate(rig.runtime.write_file(&to, &parts, queue)).is_some();
                assert!(!is_written || fs::read(&target).unwrap() == bytes, "the file holds wrong bytes");
            }
        }
    }
    let mapped = (0..2).filter_map(|_| trial.tolerate(rig.runtime.map_file(&from, 0, 5 * PAGE, 0)));
    arrays.extend(mapped.map(|start| rig.adopt(start, &words)));
    for edit in [|_: &mut [u64]| {}, stir] {
        arrays.chunks_mut(1).for_each(|array| _ = trial.tolerate(rig.launch(0, array, edit)));
    }
    end(trial, rig, &mut arrays)
}

#[test]
fn in_files() {
    sweep(files, &["create_mailbox", "create_stream", "synchronize", "pthread_create", "read", "write"]);
}

/// Sums paged, staged and pinned operands.
fn reductions(trial: &Trial) -> Option<()> {
    let (rig, mut arrays) = (trial.rig(trial.config(8, 64))?, Vec::new());
    let (mut host, count) = (vec![3u64; 3 * WORDS], 3 * WORDS as u64);
    let on_host = host.as_mut_ptr() as Addr;
    for kind in [Memory::Pageable, Memory::Pinned] {
        *rig.device.kinds.lock() = vec![(on_host..on_host + 8 * count, kind)];
        let [Some(mut a), Some(out)] = [(); 2].map(|()| trial.tolerate(rig.array(0, 8 * count))) else {
            continue;
        };
        if trial.tolerate(rig.launch(0, std::slice::from_mut(&mut a), |words| words.fill(4))).is_none() {
            continue;
        }
        // SAFETY: the stream lives as long as the rig, and `host` until the stream has drained.
        let sum = |operands| unsafe {
            rig.runtime.reduce(Op::Sum, Type::U64, operands, count, rig.streams[0].into())
        };
        if trial
            .tolerate(sum([a.start, on_host, out.start]).and_then(|()| sum([a.start, out.start, out.start])))
            .is_some()
        {
            arrays.push(rig.adopt(out.start, &[11; 3 * WORDS]));
        }
        arrays.push(a);
    }
    end(trial, rig, &mut arrays)
}

#[test]
fn in_reductions() {
    sweep(reductions, &["memory_at", "load", "launch", "copy", "synchronize"]);
}

/// Takes data through two members and the host, in less room than it needs. All that can be fetched is right.
fn tasks(trial: &Trial, bodies_block: bool) -> Option<()> {
    const LEN: usize = 4 * WORDS;
    let start = || trial.tolerate(Runtime::new(trial.device.clone(), trial.config(12, 64))).map(Arc::new);
    let (runtimes, mut registered) = ([start()?, start()?], vec![1; LEN]);
    let member = |runtime: &Arc<_>| Member { runtime: Arc::new(Arc::clone(runtime)), peers: 3, bodies_block };
    let queue = trial.tolerate(Tasks::new(runtimes.iter().map(member).collect()))?;
    let homes = [
        Home::Registered(registered.as_mut_ptr() as Addr),
        Home::Temporary,
        Home::Temporary,
        Home::Temporary,
    ];
    // SAFETY: the registered words outlive the queue.
    let data = homes.map(|home| unsafe { queue.create("data", 8 * LEN as u64, home) }.unwrap());
    let (first, second, mut wanted) = (Place::Member(0), Place::Member(1), [1, 0, 0, 0]);
    for (step, place) in (1..).zip([first, first, first, second, Place::Host, first, second]) {
        let (to, from, device) = (step % 4, (step - 1) % 4, trial.device.clone());
        let kept = u64::from(step > 3);
        wanted[to] = 5 * kept * wanted[to] + wanted[from] + 1;
        let body = move |frame: &Frame<'_>| {
            let [to, from] = frame.addresses[..] else { unreachable!() };
            // SAFETY: the data is in place until the kernel has run.
            let kernel = move || unsafe {
                for (to, from) in (0..LEN).map(|at| ((to as *mut u64).add(at), (from as *const u64).add(at)))
                {
                    *to = 5 * kept * *to + *from + 1;
                }
            };
            frame.stream.map_or_else(kernel, |stream| device.cpu.enqueue(stream, kernel).unwrap());
            Ok(())
        };
        let access = if step > 3 { tasks::Access::ReadWrite } else { tasks::Access::Write };
        let accesses = [(data[to], access), (data[from], tasks::Access::Read)][..].into();
        queue.submit(Task { name: "mix".into(), place, accesses, body: Box::new(body) }).unwrap();
    }
    trial.tolerate(queue.wait());
    for (id, wanted) in data.into_iter().zip(wanted).skip(1) {
        // SAFETY: the copy holds until a later task writes the data.
        let words = trial.tolerate(queue.fetch(id)).map(|at| unsafe { *(at as *const [u64; LEN]) });
        assert!(words.is_none_or(|words| words == [wanted; LEN]), "the data holds wrong words");
    }
    let is_back = trial.tolerate(queue.destroy(data[0])).is_some();
    assert!(!is_back || registered == [wanted[0]; LEN], "wrong words were written back");
    trial.tolerate(queue.close());
    trial.heal();
    runtimes.iter().for_each(|runtime| assert_eq!(runtime.stats().live_bytes, 0));
    trial.device.cpu.check().unwrap();
    Some(())
}

#[test]
fn in_tasks_on_streams() {
    sweep(
        |trial| tasks(trial, false),
        &["pin_host", "mmap", "pthread_create", "make_current", "wait", "copy"],
    );
}

#[test]
fn in_tasks_on_workers() {
    sweep(|trial| tasks(trial, true), &["mmap", "pthread_create", "copy"]);
}
