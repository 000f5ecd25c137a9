//! Seeded programs of tasks give what they would give one task at a time.

use vramp_runtime::tasks::{Access, DataId, Home, Place};

use crate::rig::{Lender, Rig, WORDS};

/// Mixes what it reads into all that it writes.
fn mix(salt: u64, modes: &[Access], words: &mut [&mut [u64]]) {
    let inputs = words.iter().zip(modes).filter(|(_, mode)| mode.reads()).flat_map(|(words, _)| words.iter());
    let sum = inputs.fold(salt, |sum, word| sum.rotate_left(1) ^ word);
    for (words, _) in words.iter_mut().zip(modes).filter(|(_, mode)| mode.writes()) {
        words.iter_mut().zip(sum..).for_each(|(word, index)| *word = index.wrapping_mul(0x9e37_79b9));
    }
}

struct Item {
    id: DataId,
    model: Vec<u64>,
    is_written: bool,
    registered: Option<Vec<u64>>,
}

fn new_item(rig: &Rig, lender: &Lender, rng: &mut fastrand::Rng) -> Item {
    let model: Vec<u64> =
        (0..rng.choice([0, 1, 500, WORDS, WORDS, 2 * WORDS, 12_345]).unwrap() as u64).collect();
    let mut registered = (rng.u8(..3) == 0).then(|| model.clone());
    let home = match &mut registered {
        Some(words) => Home::Registered(words.as_mut_ptr() as u64),
        None if rng.bool() => Home::Callbacks(Box::new(lender.clone())),
        None => Home::Temporary,
    };
    Item { id: rig.data("item", model.len(), home), is_written: registered.is_some(), model, registered }
}

fn destroy(rig: &Rig, item: Item, seed: u64) {
    rig.tasks.destroy(item.id).unwrap();
    assert!(item.registered.is_none_or(|words| words == item.model), "seed {seed}");
}

#[test]
fn random_tasks_are_right_on_any_devices() {
    let seeds = std::env::var("VRAMP_TEST_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let mut moved = [0; 4];
    for seed in 0..seeds {
        let (mut rng, lender) = (fastrand::Rng::with_seed(seed), Lender::default());
        let budgets = &[rng.u64(10..20), rng.u64(10..40), 12][..rng.usize(1..4)];
        let rig = Rig::with(budgets, if seed % 4 == 1 { 0 } else { u64::MAX }, seed % 3 == 2);
        let mut items: Vec<_> = (0..40).map(|_| new_item(&rig, &lender, &mut rng)).collect();
        let mut count = 1;
        for salt in 0..400 {
            // Now and then comes a chain on the same data.
            if salt % 100 < 70 || rng.u8(..8) == 0 {
                rng.shuffle(&mut items);
                count = rng.usize(1..4);
            }
            let mut mode = |item: &mut Item| match std::mem::replace(&mut item.is_written, true) {
                true => rng.choice([Access::Read, Access::Read, Access::Write, Access::ReadWrite]).unwrap(),
                false => Access::Write,
            };
            let accesses: Vec<_> = items[..count].iter_mut().map(|item| (item.id, mode(item))).collect();
            let modes: Vec<_> = accesses.iter().map(|&(_, mode)| mode).collect();
            mix(
                salt,
                &modes,
                &mut items[..count].iter_mut().map(|item| &mut item.model[..]).collect::<Vec<_>>(),
            );
            let places = [Place::Host, Place::Any, Place::Any, Place::Member(rng.usize(..budgets.len()))];
            let place = if salt % 100 < 70 { rng.choice(places).unwrap() } else { Place::Member(0) };
            rig.run(place, &accesses, move |words| mix(salt, &modes, words));
            match rng.u8(..60) {
                0 if !items[0].model.is_empty() => {
                    assert!(rig.read(items[0].id).unwrap() == items[0].model, "seed {seed}")
                }
                1 => rig.tasks.push(items[0].id).unwrap(),
                2..5 => {
                    destroy(&rig, std::mem::replace(&mut items[0], new_item(&rig, &lender, &mut rng)), seed)
                }
                _ => {}
            }
        }
        for item in items {
            assert!(
                !item.is_written || item.model.is_empty() || rig.read(item.id).unwrap() == item.model,
                "seed {seed}"
            );
            destroy(&rig, item, seed);
        }
        rig.tasks.wait().unwrap();
        let stats = rig.tasks.stats();
        assert_eq!((stats.tasks, stats.host_bytes, lender.out.lock().len()), (400, 0, 0), "seed {seed}");
        let now =
            [stats.bytes_to_device, stats.bytes_to_host, stats.bytes_between_devices, rig.stats(0).bytes_in];
        moved = std::array::from_fn(|kind| moved[kind] + now[kind]);
        rig.finish();
    }
    assert!(moved.iter().all(|&bytes| bytes > 0), "{moved:?}");
}
