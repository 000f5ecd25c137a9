//! Typed tasks on three devices of the CPU back end.

#![allow(clippy::unit_arg)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};

use vramp::tasks::HostAllocator;
use vramp::{Device, ErrorKind, Result, Tasks};

fn start() -> Result<(Tasks, Vec<Device>)> {
    for (key, value) in [("backend", "cpu"), ("devices", "0,0,0"), ("vram", "32MiB")] {
        vramp::configure(key, value)?;
    }
    let devices = (0..Device::count()?).map(Device::new).collect::<Result<Vec<_>>>()?;
    Ok((Tasks::on(&devices)?, devices))
}

#[test]
fn random_tasks_match_program_order() -> Result<()> {
    let ((tasks, devices), mut rng) = (start()?, fastrand::Rng::with_seed(6));
    let mix = |to: &mut [u64], from: &[u64]| {
        to.iter_mut().zip(from).for_each(|(to, from)| *to = to.wrapping_mul(31).wrapping_add(*from));
    };
    let mut models: Vec<_> = (1..9).map(|value| vec![value; 1000]).collect();
    let data =
        models.iter().map(|model| tasks.register("piece", model.clone())).collect::<Result<Vec<_>>>()?;
    for _ in 0..500 {
        let (to, apart, place) = (rng.usize(0..8), rng.usize(1..8), rng.usize(0..5));
        let [model, source] = models.get_disjoint_mut([to, (to + apart) % 8]).unwrap();
        mix(model, source);
        let accesses = (data[to].read_write(), data[(to + apart) % 8].read());
        if place == 4 {
            tasks.host("mix").run(accesses, move |(to, from)| Ok(mix(to, from)))?;
            continue;
        }
        let (task, wanted) = (tasks.task("mix"), devices.get(place).copied());
        let task = if let Some(device) = wanted { task.on(device) } else { task };
        task.run(accesses, move |frame, (mut to, from)| {
            assert!(wanted.is_none_or(|device| device == frame.device()));
            Ok(mix(to.as_mut_slice()?, from.as_slice()?))
        })?;
    }
    tasks.wait()?;
    assert!(tasks.stats()?.bytes_between_devices > 0);
    assert_eq!(data.into_iter().map(|data| data.into_vec()).collect::<Result<Vec<_>>>()?, models);
    Ok(())
}

#[test]
fn lists_nest_and_a_vec_comes_back_even_after_its_queue() -> Result<()> {
    let ((tasks, _), items) = (start()?, vec![0u16; 1]);
    let (address, sum, empty) =
        (items.as_ptr(), tasks.register("sum", items)?, tasks.register("empty", Vec::<f64>::new())?);
    let parts = (1..20).map(|n| tasks.register("part", vec![1u8; n])).collect::<Result<Vec<_>>>()?;
    let reads: Vec<_> = parts.iter().chain(&parts).map(|part| part.read()).collect();
    tasks.task("sum").run((&reads[..], (empty.read(), sum.write())), |_, (parts, (empty, mut sum))| {
        assert!(empty.as_slice()?.is_empty());
        Ok(sum.as_mut_slice()?[0] = parts.iter().map(|part| part.len() as u16).sum())
    })?;
    drop(tasks);
    assert_eq!(empty.push().unwrap_err().kind(), ErrorKind::Invalid);
    let items = sum.into_vec()?;
    assert_eq!((items.as_ptr(), items[0]), (address, 380));
    Ok(())
}

#[test]
fn a_vec_does_not_hide_a_failure_that_its_queue_ended_with() -> Result<()> {
    let (tasks, _) = start()?;
    let x = tasks.register("x", vec![1u8])?;
    tasks.task("solve").run(x.read_write(), |_, _| Err("no pivot".into()))?;
    drop(tasks);
    assert!(x.into_vec().unwrap_err().to_string().contains("no pivot"));
    Ok(())
}

#[test]
fn misuse_is_refused_and_the_body_dropped() -> Result<()> {
    let ((tasks, _), (other, _), witness) = (start()?, start()?, Arc::new(()));
    let (x, unwritten) = (tasks.register("x", vec![1u8])?, tasks.temporary::<u8>("unwritten", 1)?);
    let foreign = other.register("foreign", vec![1u8])?;
    for (read, words) in [(&x, "`x` and names it twice"), (&unwritten, "unwritten"), (&foreign, "")] {
        let held = witness.clone();
        let error = tasks.host("bad").run((x.write(), read.read()), move |_| Ok(drop(held))).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(words), "{error}");
    }
    assert_eq!(Arc::strong_count(&witness), 1);
    assert!(tasks.temporary::<u64>("vast", usize::MAX).is_err() && Tasks::on(&[]).is_err());
    Ok(())
}

#[test]
fn a_panic_or_any_error_fails_its_task_and_its_readers() -> Result<()> {
    let (tasks, _) = start()?;
    let (x, y) = (tasks.temporary::<u8>("x", 1)?, tasks.temporary::<u8>("y", 1)?);
    tasks.task("first").run(x.write(), |_, _| panic!("out of {}", "luck"))?;
    tasks.host("second").run((x.read(), y.write()), |_| Ok(()))?;
    assert_eq!(y.to_vec().unwrap_err().kind(), ErrorKind::Task);
    let error = tasks.wait().unwrap_err().to_string();
    assert!(error.contains("first") && error.contains("out of luck"), "{error}");

    tasks.host("parse").run(x.write(), |x| Ok(x[0] = "many".parse()?))?;
    assert!(tasks.wait().unwrap_err().to_string().contains("invalid digit"));
    tasks.host("parse").run(x.write(), |x| Ok(x[0] = "7".parse()?))?;
    assert_eq!(x.into_vec()?, [7]);
    Ok(())
}

struct Counting(Arc<AtomicUsize>, usize);

impl HostAllocator<u32> for Counting {
    type Memory = Vec<u32>;

    fn allocate(&mut self, _len: usize) -> Option<Vec<u32>> {
        self.0.fetch_add(1, SeqCst);
        Some(vec![0; self.1])
    }

    fn deallocate(&mut self, _memory: Vec<u32>) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn an_allocator_lends_only_when_needed_and_must_lend_enough() -> Result<()> {
    let ((tasks, _), lent) = (start()?, Arc::new(AtomicUsize::new(0)));
    let [x, short] = [4, 3].map(|len| tasks.temporary_with("x", 4, Counting(lent.clone(), len)).unwrap());
    tasks.task("fill").run(x.write(), |_, mut x| Ok(x.as_mut_slice()?.fill(9)))?;
    tasks.wait()?;
    assert_eq!(lent.load(SeqCst), 0);
    assert_eq!((x.to_vec()?, lent.load(SeqCst)), (vec![9; 4], 1));
    tasks.host("overrun").run(short.write(), |short| Ok(short.fill(1)))?;
    assert!(tasks.wait().unwrap_err().to_string().contains("overrun"));
    drop(tasks);
    assert_eq!((lent.load(SeqCst), Arc::strong_count(&lent)), (0, 1));
    Ok(())
}

#[test]
fn a_body_may_own_data_and_anything_large_or_aligned() -> Result<()> {
    #[repr(align(128))]
    struct Aligned([u8; 1000]);
    let ((tasks, _), (open, gate), lent) = (start()?, mpsc::channel(), Arc::new(AtomicUsize::new(0)));
    let (owned, token) =
        (tasks.temporary_with("owned", 1, Counting(lent.clone(), 1))?, tasks.token("token")?);
    let (clone, aligned) = (owned.clone(), Aligned([5; 1000]));
    tasks.host("own").run((owned.write(), token.write()), move |_| {
        gate.recv()?;
        let aligned = &aligned;
        assert!(std::ptr::from_ref(aligned).is_aligned() && aligned.0 == [5; 1000]);
        assert_eq!(clone.to_vec().unwrap_err().kind(), ErrorKind::State);
        Ok(())
    })?;
    drop(owned);
    open.send(()).unwrap();
    tasks.wait()?;
    tasks.wait()?;
    assert_eq!(Arc::strong_count(&lent), 1);
    Ok(())
}

#[test]
fn a_scope_keeps_its_data_and_takes_its_turn() -> Result<()> {
    let (tasks, devices) = start()?;
    let x = tasks.register("x", vec![1u32])?;
    let step = tasks.scope(devices[2], |scope| {
        let twice = tasks.temporary::<u32>("twice", 1)?;
        scope.task("double").run((x.read(), twice.write()), |_, (x, mut twice)| {
            Ok(twice.as_mut_slice()?[0] = 2 * x.as_slice()?[0])
        })?;
        scope.task("add").run((x.read_write(), twice.read()), |_, (mut x, twice)| {
            Ok(x.as_mut_slice()?[0] += twice.as_slice()?[0])
        })
    })?;
    for _ in 0..3 {
        step.submit()?;
        tasks.host("one more").run(x.read_write(), |x| Ok(x[0] += 1))?;
    }
    assert_eq!(x.into_vec()?, [40]);
    Ok(())
}
