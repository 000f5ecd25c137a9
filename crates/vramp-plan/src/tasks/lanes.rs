//! Spreads tasks over a device's streams: a chain stays on one, and independent tasks overlap.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Access;

/// The streams that a device runs tasks on.
pub const LANES: usize = 4;

/// When each lane was last given a task.
#[derive(Debug, Default)]
pub struct Lanes {
    turns: [u64; LANES],
}

impl Lanes {
    /// The lane for a task. `followed` are the lanes whose last task it depends on anyway.
    pub fn choose(&mut self, followed: impl Iterator<Item = usize>) -> usize {
        let idlest = || (0..LANES).min_by_key(|&lane| self.turns[lane]).expect("there are lanes");
        let lane = followed.max_by_key(|&lane| self.turns[lane]).unwrap_or_else(idlest);
        self.turns[lane] = self.turns.iter().max().expect("there are lanes") + 1;
        lane
    }
}

/// A task's place in a graph.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Slot {
    /// Its lane.
    pub lane: usize,
    /// The tasks on other lanes that it must wait for, by index.
    pub after: SmallVec<[usize; 2]>,
    /// Whether any task waits for it.
    pub is_awaited: bool,
}

/// Lays out tasks, each given by its accesses, that are all known in advance.
pub fn lay_out<'a, Id: Copy + Eq + Hash + 'a>(tasks: impl Iterator<Item = &'a [(Id, Access)]>) -> Vec<Slot> {
    /// For each lane, one more than the index of a task on it, or 0.
    type Latest = [usize; LANES];
    let later = |a: Latest, b: Latest| -> Latest { std::array::from_fn(|lane| a[lane].max(b[lane])) };
    let (mut slots, mut lanes) = (Vec::<Slot>::new(), Lanes::default());
    // Each data's writer and readers, and what each lane's last task is known to follow or to be.
    let (mut histories, mut seen) = (FxHashMap::<Id, [Latest; 2]>::default(), [Latest::default(); LANES]);
    for accesses in tasks {
        let needed = accesses.iter().fold(Latest::default(), |needed, (id, access)| {
            let [writer, readers] = histories.get(id).copied().unwrap_or_default();
            later(needed, if access.writes() { later(writer, readers) } else { writer })
        });
        let lane =
            lanes.choose((0..LANES).filter(|&lane| needed[lane] > 0 && needed[lane] == seen[lane][lane]));
        let after: SmallVec<_> = (0..LANES)
            .filter(|&other| needed[other] > seen[lane][other])
            .map(|other| needed[other] - 1)
            .collect();
        after.iter().for_each(|&earlier: &usize| slots[earlier].is_awaited = true);
        slots.push(Slot { lane, after, is_awaited: false });
        let own: Latest = std::array::from_fn(|other| if other == lane { slots.len() } else { 0 });
        seen[lane] = later(seen[lane], later(needed, own));
        for &(id, access) in accesses {
            let history = histories.entry(id).or_default();
            *history =
                if access.writes() { [own, Latest::default()] } else { [history[0], later(history[1], own)] };
        }
    }
    slots
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_keeps_its_lane_and_a_fan_spreads() {
        let (source, sink) = ([(0, Access::ReadWrite)], [1, 2, 3].map(|id| (id, Access::Read)));
        let fan = [1, 2, 3].map(|id| [(0, Access::Read), (id, Access::Write)]);
        let slots = lay_out([&source[..], &source, &fan[0], &fan[1], &fan[2], &sink].into_iter());
        let found: Vec<_> = slots.iter().map(|slot| (slot.lane, &slot.after[..])).collect();
        assert_eq!(found, [(0, &[][..]), (0, &[]), (0, &[]), (1, &[1]), (2, &[1]), (2, &[2, 3])]);
    }

    #[test]
    fn every_conflict_is_ordered() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut access =
                || (rng.u8(..8), rng.choice([Access::Read, Access::Read, Access::Write]).unwrap());
            let tasks: Vec<_> = (0..60).map(|_| [access(), access()]).collect();
            let (slots, mut follows) = (lay_out(tasks.iter().map(|task| &task[..])), Vec::<u64>::new());
            for (index, slot) in slots.iter().enumerate() {
                let before = slots[..index].iter().rposition(|other| other.lane == slot.lane);
                assert!(slot.after.iter().all(|&earlier| slots[earlier].is_awaited));
                follows
                    .push(slot.after.iter().chain(&before).fold(0, |all, &it| all | follows[it] | 1 << it));
                for (earlier, task) in tasks[..index].iter().enumerate() {
                    let clashes = |&(id, a): &(u8, Access)| {
                        task.iter().any(|&(it, b)| it == id && (a.writes() || b.writes()))
                    };
                    assert!(
                        follows[index] >> earlier & 1 == 1 || !tasks[index].iter().any(clashes),
                        "seed {seed}"
                    );
                }
            }
        }
    }
}
