//! Reductions of operands that are paged, staged, or left to the host.

use vramp_device::reduce::{Op, Type};
use vramp_device::{Addr, Memory};
use vramp_runtime::{Error, Operation, Result, Use};

use crate::rig::{PAGE, Rig, config};

fn reduce(rig: &Rig, op: Op, operands: [Addr; 3], count: u64) -> Result<()> {
    // SAFETY: the stream lives as long as the rig, and tests keep their operands until it has drained.
    unsafe { rig.runtime.reduce(op, Type::U64, operands, count, rig.streams[0].into()) }
}

/// Queues `visit` on each word at `start`, a page at a time.
fn each_word(rig: &Rig, start: Addr, count: u64, visit: impl Fn(u64, &mut u64) + Copy + Send + 'static) {
    for first in (0..count).step_by(PAGE as usize / 8) {
        let end = count.min(first + PAGE / 8);
        // SAFETY: the stream is valid, and the words are in place while the job runs.
        unsafe {
            let job =
                move || (first..end).for_each(|at| visit(at, &mut *(start as *mut u64).add(at as usize)));
            let (stream, uses) = (rig.streams[0], [Use::Bytes(start + 8 * first..start + 8 * end)]);
            let enqueue = || rig.device.cpu.enqueue(stream, job);
            rig.runtime.submit(stream.into(), Operation::MEMSET, &uses, enqueue).unwrap().unwrap();
        }
    }
}

#[test]
fn operands_larger_than_the_budget_are_paged_in_windows() {
    let (rig, count) = (Rig::new(config(16, 96)), 20 * PAGE / 8 + 3);
    let [a, b, out] = [(); 3].map(|()| rig.allocate(0, 8 * count + 8).unwrap() + 8);
    each_word(&rig, a, count, |at, word| *word = at);
    each_word(&rig, b, count, |at, word| *word = 3 * at + 1);
    reduce(&rig, Op::Sum, [a, b, out], count).unwrap();
    reduce(&rig, Op::Product, [a, out, out], count).unwrap();
    each_word(&rig, out, count, |at, word| assert_eq!(*word, at * (4 * at + 1)));
    rig.device.cpu.synchronize(rig.streams[0]).unwrap();
    let stats = rig.runtime.stats();
    assert!(stats.bytes_in > 0 && stats.launches_from_host == 0, "{stats:?}");
}

#[test]
fn every_mix_of_memory_follows_earlier_work_and_takes_bounded_scratch() {
    use Memory::*;
    let (rig, count) = (Rig::new(config(16, 16)), 3 * PAGE / 8 + 5);
    let mut arrays = [(); 3].map(|()| vec![0u64; count as usize]);
    let starts = arrays.each_mut().map(|array| array.as_mut_ptr() as Addr);
    for mix in 0..125 {
        let kinds = [1, 5, 25].map(|unit| [Device, OtherDevice, Pinned, Pageable, Managed][mix / unit % 5]);
        *rig.device.kinds.lock() = starts.map(|at| at..at + 8 * count).into_iter().zip(kinds).collect();
        for out in starts {
            each_word(&rig, starts[0], count, move |at, word| *word = at + mix as u64);
            each_word(&rig, starts[1], count, |at, word| *word = at << 20);
            reduce(&rig, Op::Sum, [starts[0], starts[1], out], count).unwrap();
            each_word(&rig, out, count, move |at, word| assert_eq!(*word, (at << 20) + at + mix as u64));
        }
        assert_eq!(rig.device.cpu.synchronize(rig.streams[0]), Ok(()), "{kinds:?}");
    }
    let stats = rig.runtime.stats();
    assert_eq!((stats.live_bytes, stats.peak_live_bytes), (0, 2 * PAGE));
}

#[test]
fn senseless_reductions_are_refused() {
    let rig = Rig::new(config(16, 16));
    let [a, b] = [(); 2].map(|()| rig.allocate(0, 64).unwrap());
    let refusal = |op, operands, count| reduce(&rig, op, operands, count).unwrap_err().to_string();
    assert!(
        refusal(Op::MinLoc, [a, b, b], 1).starts_with("minloc is not defined for uint64, which takes sum")
    );
    assert!(refusal(Op::Sum, [a, b, b + 8], 2).contains("overlaps"));
    assert!(refusal(Op::Sum, [0, b, b], 1).contains("NULL"));
    assert!(refusal(Op::Sum, [a, b, b], u64::MAX / 4).contains("check the count"));
    assert_eq!(reduce(&rig, Op::Sum, [a, b, b], 9), Err(Error::OutOfBounds { address: a, bytes: 72 }));
    assert_eq!(reduce(&rig, Op::Sum, [0; 3], 0), Ok(()));
}
