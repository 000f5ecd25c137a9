//! The repeating program: a loop of launches that the pager can learn, with a stray access now and then.

use fastrand::Rng;

use crate::program::Thread;
use crate::streams::Access;
use crate::world::{Setup, World};

pub struct Routine {
    /// The size of each role's buffer, and the buffer that has the role now.
    roles: Vec<(u64, Option<usize>)>,
    /// The roles that each launch names, and whether it writes to them.
    launches: Vec<Vec<(usize, bool)>>,
    next: usize,
}

impl Routine {
    /// A loop over about one and a half times the budget.
    pub fn random(setup: &Setup, rng: &mut Rng) -> Self {
        let (page_bytes, count) = (setup.geometry.page_bytes, setup.geometry.vram_frames as usize + 1);
        let roles = (0..count).map(|_| (rng.u64(page_bytes..2 * page_bytes), None)).collect();
        let launch = |role| (role..count).take(rng.usize(1..3)).map(|role| (role, rng.bool())).collect();
        Routine { roles, launches: (0..count).map(launch).collect(), next: 0 }
    }
}

impl World {
    /// Makes the loop's next launch, or allocates a buffer that it lacks. A launch also writes to
    /// whatever is being written out ahead, which the pager has no way to foresee.
    pub fn follow_routine(&mut self) -> Thread {
        let (stream, mut accesses) = (self.any_stream(), Vec::new());
        for (role, writes) in self.routine.launches[self.routine.next].clone() {
            let (bytes, buffer) = self.routine.roles[role];
            match buffer.filter(|buffer| self.live.contains(buffer)) {
                Some(buffer) if self.buffers[buffer].is_known => accesses.push(self.whole(buffer, writes)),
                Some(_) => return Thread::Idle,
                None => {
                    let (buffer, thread) = (self.buffers.len(), self.allocate(bytes, 1, Some(stream)));
                    if buffer < self.buffers.len() {
                        self.routine.roles[role].1 = Some(buffer);
                        return thread;
                    }
                }
            }
        }
        self.routine.next = (self.routine.next + 1) % self.routine.launches.len();
        if !accesses.is_empty() && self.rng.u8(..10) == 0 {
            accesses.push(self.any_access());
        }
        if let Some(buffer) = self.buffer_saving_ahead() {
            accesses.push(Access { named: self.rng.u8(..4) > 0, ..self.whole(buffer, true) });
        }
        self.claim(Some(stream), accesses, Vec::new())
    }
}
