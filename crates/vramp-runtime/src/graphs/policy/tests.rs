//! The policy against a plain list of executables.

use vramp_device::Stream;

use super::*;

fn request(key: u64, source: Option<u64>, is_repeat: bool, stream: usize) -> Request {
    let queue = Stream { handle: stream, context: 0 }.into();
    Request { key: Some(key), nodes: 10 * key, source, is_repeat, queue, ceiling: u64::MAX }
}

/// Launches with every entry idle, and says how: `l`aunch, `u`pdate, `a`dd or `p`ass.
fn launch(policy: &mut Policy<()>, request: Request) -> char {
    let (letter, id) = match policy.choose(&request, &[], |()| true) {
        Choice::Launch(id) => ('l', id),
        Choice::Update(id) => ('u', id),
        Choice::Add(victims) => {
            victims.into_iter().for_each(|id| _ = policy.remove(id));
            ('a', policy.add(&request, ()))
        }
        Choice::Pass => return 'p',
    };
    policy.touch(id, &request);
    letter
}

#[test]
fn graphs_that_take_turns_get_an_executable_each_if_there_is_room() {
    for (entries, expected) in [(2, "aualll"), (1, "auuuuu"), (0, "pppppp")] {
        let policy = &mut Policy::new(entries * bytes(10));
        let turns = (0..6).map(|turn| launch(policy, request(1, Some(turn % 2), turn >= 2, 0)));
        assert_eq!(turns.collect::<String>(), expected);
    }
}

#[test]
fn a_step_captured_anew_keeps_to_one_executable_beside_a_replayed_one() {
    let (policy, mut told) = (&mut Policy::new(u64::MAX), String::new());
    for step in 1..=4 {
        told.push(launch(policy, request(1, Some(0), step > 1, 0)));
        told.extend([false, true].map(|is_repeat| launch(policy, request(1, Some(step), is_repeat, 0))));
        assert_eq!(policy.disown(step), None);
    }
    assert_eq!((&told[6..], policy.nodes), ("lullul", 20), "{told}");
}

#[test]
fn it_agrees_with_a_list_under_random_launches() {
    struct Known {
        id: Id,
        serial: u32,
        last: Request,
        is_running: bool,
    }
    for seed in 0..64 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut policy = Policy::new(bytes(rng.u64(40..200)));
        // The least recently used comes first.
        let (mut list, mut seen) = (Vec::<Known>::new(), [0; 5]);
        for step in 0..1000 {
            let at = format!("seed {seed}, step {step}");
            list.iter_mut().for_each(|known| known.is_running &= rng.u8(..3) > 0);
            let graph = rng.u64(..18);
            if rng.u8(..8) == 0 {
                let own = list.iter().position(|known| known.last.source == Some(graph));
                let useless = own.filter(|&own| list[own].last.key.is_none());
                own.into_iter().for_each(|own| list[own].last.source = None);
                assert_eq!(policy.disown(graph), useless.map(|own| list[own].id), "{at}");
                useless.into_iter().for_each(|own| _ = policy.remove(list.remove(own).id));
            }
            let mut asked = request(graph % 6 + 1, (graph < 12).then_some(graph), rng.bool(), rng.usize(..2));
            asked.key = asked.key.filter(|_| !graph.is_multiple_of(6));
            asked.ceiling = if rng.u8(..4) == 0 { policy.device_bytes } else { u64::MAX };
            let (before, mut refused) = (policy.device_bytes, Vec::new());
            let choice = loop {
                let is_idle =
                    |serial: &u32| list.iter().any(|known| known.serial == *serial && !known.is_running);
                match policy.choose(&asked, &refused, is_idle) {
                    Choice::Update(id) if rng.u8(..4) == 0 => {
                        assert!(!refused.contains(&id), "{at}");
                        policy.vacate(id);
                        list.iter_mut()
                            .filter(|known| known.id == id)
                            .for_each(|known| known.last.source = None);
                        refused.push(id);
                    }
                    choice => break choice,
                }
            };
            let own = list.iter().find(|known| asked.source.is_some() && known.last.source == asked.source);
            assert_eq!(
                own.map(|own| own.id),
                if let Choice::Launch(id) = choice { Some(id) } else { None },
                "{at}"
            );
            match choice {
                Choice::Launch(id) | Choice::Update(id) => {
                    let is_update = own.is_none();
                    let known = list.remove(list.iter().position(|known| known.id == id).unwrap());
                    let would_wait = known.is_running && known.last.queue != asked.queue;
                    assert!(
                        !is_update || (asked.key.is_some() && known.last.key == asked.key && !would_wait),
                        "{at}"
                    );
                    policy.touch(id, &asked);
                    list.push(Known { last: asked, is_running: true, ..known });
                    seen[usize::from(is_update)] += 1;
                }
                Choice::Add(victims) => {
                    let idle = list.iter().filter(|known| !known.is_running).map(|known| known.id);
                    assert_eq!(victims, idle.take(victims.len()).collect::<Vec<_>>(), "{at}");
                    let last = victims.iter().map(|&id| policy.remove(id).nodes).last();
                    list.retain(|known| !victims.contains(&known.id));
                    list.push(Known {
                        id: policy.add(&asked, step),
                        serial: step,
                        last: asked,
                        is_running: true,
                    });
                    let ceiling = asked.ceiling.max(device_bytes(asked.nodes));
                    assert!(policy.device_bytes <= ceiling.max(before), "{at}");
                    let had_to_go = |nodes| {
                        policy.bytes + bytes(nodes) > policy.cap
                            || policy.device_bytes + device_bytes(nodes) > ceiling
                    };
                    assert!(last.is_none_or(had_to_go), "{at}");
                    seen[2 + usize::from(last.is_some())] += 1;
                }
                Choice::Pass => seen[4] += 1,
            }
            assert!(policy.oldest().eq(list.iter().map(|known| known.id)), "{at}");
            let sum = |of: fn(u64) -> u64| list.iter().map(|known| of(known.last.nodes)).sum::<u64>();
            assert_eq!(
                [policy.nodes, policy.bytes, policy.device_bytes],
                [|nodes| nodes, bytes, device_bytes].map(sum)
            );
            assert!(policy.bytes <= policy.cap, "{at}");
        }
        assert!(!seen.contains(&0), "seed {seed} missed a case: {seen:?}");
    }
}
