//! The ways to give every rank the whole reduction.

use super::{Buffer, Plan, incoming, outgoing};

/// Up to this size, steps cost more than bytes do.
const LARGEST_DOUBLED: u64 = 4 << 20;
/// A ring with smaller blocks than this has too many steps for them.
const LEAST_RING_BLOCK: u64 = 512 << 10;

/// How an allreduce goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Pairs at doubling distances exchange all that they have: the fewest steps.
    Doubling,
    /// Those pairs split the work and then gather the results: twice the steps, and the fewest bytes.
    Halving,
    /// Blocks go round twice: the fewest bytes for any number of ranks.
    Ring,
}

impl Algorithm {
    /// The one for a size and a number of ranks.
    pub fn choose(bytes: u64, ranks: usize) -> Algorithm {
        if bytes <= LARGEST_DOUBLED || ranks <= 2 {
            Algorithm::Doubling
        } else if ranks.is_power_of_two() || bytes / (ranks as u64) < LEAST_RING_BLOCK {
            Algorithm::Halving
        } else {
            Algorithm::Ring
        }
    }
}

impl Plan {
    /// Reduces `count` elements to all ranks.
    pub fn allreduce(mut self, count: u64, algorithm: Algorithm) -> Plan {
        match algorithm {
            _ if self.ranks == 1 => self.copy((Buffer::Output, 0), (Buffer::Input, 0), count),
            Algorithm::Ring => self.ring(count),
            _ => self.butterfly(count, algorithm == Algorithm::Halving),
        }
        self
    }

    fn ring(&mut self, count: u64) {
        let (rank, ranks) = (self.rank, self.ranks);
        let edge = |index: usize| (u128::from(count) * index as u128 / ranks as u128) as u64;
        let block = |behind: usize| {
            let index = (rank + 2 * ranks - behind) % ranks;
            edge(index)..edge(index + 1)
        };
        for turn in 0..2 * (ranks - 1) {
            let from = if turn == 0 { Buffer::Input } else { Buffer::Output };
            let with = (turn < ranks - 1).then_some(Buffer::Input);
            let [next, previous] = [rank + 1, rank + ranks - 1].map(|peer| peer % ranks);
            self.exchange(outgoing(next, from, &block(turn)), incoming(previous, &block(turn + 1), with));
        }
    }

    /// The first ranks pair up, so that a power of two go on.
    fn butterfly(&mut self, count: u64, halves: bool) {
        let (rank, players, whole) = (self.rank, 1 << self.ranks.ilog2(), 0..count);
        let (pairs, mut from) = (self.ranks - players, Buffer::Input);
        if rank < 2 * pairs && rank.is_multiple_of(2) {
            self.exchange(outgoing(rank + 1, from, &whole), None);
            return self.exchange(None, incoming(rank + 1, &whole, None));
        } else if rank < 2 * pairs {
            self.exchange(
                None,
                incoming(rank - 1, &whole, Some(std::mem::replace(&mut from, Buffer::Output))),
            );
        }
        let place = if rank < 2 * pairs { rank / 2 } else { rank - pairs };
        let (mut own, mut splits) = (whole.clone(), Vec::new());
        for distance in self.distances().take_while(|&distance| distance < players) {
            let other = place ^ distance;
            let (peer, mut theirs) = (if other < pairs { 2 * other + 1 } else { other + pairs }, own.clone());
            if halves {
                let middle = own.start.midpoint(own.end);
                let [lower, upper] = [own.start..middle, middle..own.end];
                (own, theirs) = if place < other { (lower, upper) } else { (upper, lower) };
                splits.push((peer, own.clone(), theirs.clone()));
            }
            self.exchange(outgoing(peer, from, &theirs), incoming(peer, &own, Some(from)));
            from = Buffer::Output;
        }
        for (peer, own, theirs) in splits.into_iter().rev() {
            self.exchange(outgoing(peer, from, &own), incoming(peer, &theirs, None));
        }
        if rank < 2 * pairs {
            self.exchange(outgoing(rank - 1, from, &whole), None);
        }
    }
}
