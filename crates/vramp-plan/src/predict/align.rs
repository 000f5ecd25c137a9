//! Finds the earlier launch that the present one repeats, and pairs their buffers.
//!
//! Kernels and sizes change with shapes, so the firmest evidence is a *return*: a buffer named after
//! a long absence, such as a weight or a saved activation. Returns are also what paging must foresee.

use smallvec::SmallVec;

use super::history::Track;
use super::phrases::LENGTHS;
use super::{Part, Predictor};

/// How far from the expected place a launch is looked for before the whole history is.
const LOOK_BACK: u64 = 12;
const LOOK_AHEAD: u64 = 32;
/// An absence of this many launches makes a use a return.
const LONG_ABSENCE: u64 = 48;
/// How many of a launch's buffers are compared, and how many of its returns suggest places.
const MOST_COMPARED: usize = 24;
const MOST_SUGGESTING: usize = 2;
/// How many earlier launches and returns make up a launch's context.
pub(super) const CONTEXT: usize = 8;

// What each piece of evidence is worth.
const SAME_OPERATION: i32 = 12;
const SAME_BUFFER: i32 = 4;
const SAME_ROLE: i32 = 8;
const SAME_RETURN: i32 = 24;
const MISSING_RETURN: i32 = -12;
const CONTEXT_OPERATION: i32 = 3;
const CONTEXT_RETURN: i32 = 12;
const LONGER_PHRASE: i32 = 24;
const CONVINCING: i32 = 6;

#[derive(Clone, Copy)]
struct Named {
    track: Track,
    twin: Option<Track>,
    born: u64,
    is_return: bool,
}

/// How well the present launch agrees with the one at `time`.
#[derive(Clone, Copy)]
struct Match {
    time: u64,
    score: i32,
    returns_found: u32,
    returns_missed: u32,
}

impl Predictor {
    /// Moves the cursor to the launch that this one repeats, before it enters the history.
    pub(super) fn align(&mut self, operation: u64, uses: &[(Track, Part)]) {
        let now = self.history.span().end;
        let named: SmallVec<[Named; 8]> = (uses.iter().take(MOST_COMPARED))
            .map(|&(track, _)| {
                let life = &self.history.lives[track];
                Named { track, twin: life.twin, born: life.born, is_return: self.is_return(track) }
            })
            .collect();
        let phrases = self.phrases.extend(operation, &self.history);
        let near = self.cursor.and_then(|cursor| self.follow(cursor, operation, &named));

        // Among several returns, one is found nearby by chance as often as not.
        let is_foreseen = near
            .is_some_and(|near| near.returns_found > near.returns_missed && Some(near.time) > self.cursor);
        let could_be_foreseen = |named: &Named| {
            named.is_return && (named.twin.is_some() || self.cursor.is_none_or(|cursor| named.born <= cursor))
        };
        if is_foreseen || named.iter().any(could_be_foreseen) {
            self.trust += (f32::from(u8::from(is_foreseen)) - self.trust) / 12.0;
        }

        let is_settled = near.is_some_and(|near| near.returns_missed == 0) && self.is_trusted();
        let far = (!is_settled).then(|| self.relocate(operation, &named, near, phrases)).flatten();
        let continues = |found: Match| Some(found.time) == self.cursor.map(|cursor| cursor + 1);
        let found = far.or(near);
        let is_exact = found.is_some_and(|found| self.history.operation(found.time) == Some(operation));
        self.run = if is_exact && found.is_some_and(continues) { self.run + 1 } else { 0 };
        if let Some(far) = far {
            self.jumps += 1;
            // A phrase that led here is a run already.
            let phrase = (0..LENGTHS.len()).rfind(|&level| phrases[level] == Some(far.time));
            self.run = phrase.map_or(0, |level| LENGTHS[level]);
        }
        if let Some(found) = found {
            self.cursor = Some(found.time);
            self.pair(&named, found.time);
        }
        if let Some(returned) = named.iter().find(|named| named.is_return) {
            self.latest_returns.truncate(CONTEXT - 1);
            self.latest_returns.push_front((returned.track, now));
        }
    }

    /// Whether a use of this buffer now would end a long absence.
    pub(super) fn is_return(&self, track: Track) -> bool {
        let (life, now) = (&self.history.lives[track], self.history.span().end);
        life.first_use.is_some()
            && (now - life.last_use >= LONG_ABSENCE || self.volume - life.last_volume >= self.long_volume)
    }

    fn compare(&self, time: u64, operation: u64, named: &[Named]) -> Option<Match> {
        let score = if self.history.operation(time)? == operation { SAME_OPERATION } else { 0 };
        let mut found = Match { time, score, returns_found: 0, returns_missed: 0 };
        let earlier: SmallVec<[Track; 8]> = self.history.named(time).take(MOST_COMPARED).collect();
        for named in named {
            let is_same = earlier.contains(&named.track);
            let is_there =
                is_same || named.twin.is_some_and(|twin| named.born > time && earlier.contains(&twin));
            found.score += match (is_there, named.is_return) {
                (true, true) => {
                    found.returns_found += 1;
                    SAME_RETURN
                }
                (true, false) if is_same => SAME_BUFFER,
                (true, false) => SAME_ROLE,
                (false, true) if named.born <= time || named.twin.is_some() => {
                    found.returns_missed += 1;
                    MISSING_RETURN
                }
                (false, _) => 0,
            };
        }
        Some(found)
    }

    /// The best match close to the cursor.
    fn follow(&self, cursor: u64, operation: u64, named: &[Named]) -> Option<Match> {
        let next = self.compare(cursor + 1, operation, named);
        if next.is_some_and(|next| next.returns_missed == 0)
            && self.history.operation(cursor + 1) == Some(operation)
        {
            return next;
        }
        let times = cursor.saturating_sub(LOOK_BACK)..=cursor + LOOK_AHEAD;
        let worth = |found: &Match| match found.time.checked_sub(cursor + 1) {
            Some(skipped) => found.score - skipped as i32,
            None => found.score - 4 - (cursor - found.time) as i32,
        };
        let matches = times.rev().filter_map(|time| self.compare(time, operation, named));
        matches.max_by_key(worth).filter(|found| worth(found) >= CONVINCING)
    }

    /// A match anywhere in the history that beats `near`.
    fn relocate(
        &self,
        operation: u64,
        named: &[Named],
        near: Option<Match>,
        phrases: [Option<u64>; LENGTHS.len()],
    ) -> Option<Match> {
        let returning = named.iter().filter(|named| named.is_return).take(MOST_SUGGESTING);
        let tracks = returning.flat_map(|named| [Some(named.track), named.twin]).flatten();
        let returns =
            tracks.filter_map(|track| self.history.lives.get(track)).flat_map(|life| life.returns());
        let run = if near.is_some() { self.run } else { 0 };
        let phrases = (1..).zip(LENGTHS).zip(phrases).filter(|&((_, length), _)| length > run + 1);
        let phrases = phrases.filter_map(|((level, _), time)| Some((time?, level * LONGER_PHRASE)));

        let worth = |found: Match| found.score + self.context(found.time);
        // A launch that matches nothing nearby may be just an extra one.
        let stay = near.map(worth).or(self.cursor.map(|cursor| self.context(cursor + 1))).unwrap_or(0);
        let places = returns.map(|&time| (time, 0)).chain(phrases);
        let matches = places.filter_map(|(time, bonus)| {
            let found = self.compare(time, operation, named).filter(|found| found.score >= CONVINCING)?;
            Some((worth(found) + bonus, found))
        });
        let (best, found) = matches.max_by_key(|&(worth, found)| (worth, found.time))?;
        (best > stay + CONVINCING && Some(found.time) != near.map(|near| near.time)).then_some(found)
    }

    /// How much what came before `time` resembles what came before now.
    fn context(&self, time: u64) -> i32 {
        let (history, now) = (&self.history, self.history.span().end);
        let same_operations = (1..=time.min(CONTEXT as u64))
            .filter(|back| history.operation(time - back) == history.operation(now - back));
        let shift = now.saturating_sub(time);
        let same_returns = self.latest_returns.iter().filter(|&&(track, when)| {
            let Some((life, then)) = history.lives.get(track).zip(when.checked_sub(shift)) else {
                return false;
            };
            let lives = [Some(life), life.twin.and_then(|twin| history.lives.get(twin))];
            let slack = 2 + (now - when) / 2;
            let mut returns = lives.into_iter().flatten().flat_map(|life| life.returns());
            returns.any(|&earlier| earlier < time && earlier.abs_diff(then) <= slack)
        });
        same_operations.count() as i32 * CONTEXT_OPERATION + same_returns.count() as i32 * CONTEXT_RETURN
    }

    /// Gives each buffer that is younger than the launch at `time` the role of one that it named.
    fn pair(&mut self, named: &[Named], time: u64) {
        let now = self.history.span().end;
        let earlier: SmallVec<[Track; 8]> = self.history.named(time).take(MOST_COMPARED).collect();
        let lives = &mut self.history.lives;
        let is_taken = |track: Track| {
            named.iter().any(|named| named.track == track || (named.born > time && named.twin == Some(track)))
        };
        let is_permanent =
            |track: Track| lives[track].start.is_some() && lives[track].born + (now - time) < time;
        let open = earlier.iter().copied().enumerate();
        let mut open: SmallVec<[_; 8]> =
            open.filter(|&(_, track)| !is_taken(track) && !is_permanent(track)).collect();
        let is_unpaired =
            |named: &Named| named.born > time && named.twin.is_none_or(|twin| !earlier.contains(&twin));
        let mut unpaired: SmallVec<[_; 8]> =
            named.iter().enumerate().filter(|(_, named)| is_unpaired(named)).collect();
        unpaired.sort_by_key(|(_, named)| std::cmp::Reverse(lives[named.track].bytes));

        for (position, named) in unpaired {
            let life = &lives[named.track];
            let unlikeness = |&(old_position, track): &(usize, Track)| {
                let old = &lives[track];
                let is_other_age = life.first_use.is_none() != (old.first_use == Some(time));
                2 * life.bytes.ilog2().abs_diff(old.bytes.ilog2())
                    + u32::from(life.bytes != old.bytes)
                    + 2 * u32::from(position != old_position)
                    + 12 * u32::from(is_other_age)
            };
            let Some(best) = (0..open.len()).min_by_key(|&index| unlikeness(&open[index])) else { break };
            // A role that it has already is given up only for a close likeness.
            if unlikeness(&open[best]) > if named.twin.is_some() { 9 } else { 24 } {
                continue;
            }
            let (_, twin) = open.remove(best);
            let (bytes, old_bytes) = (life.bytes, lives[twin].bytes);
            if let Some(former) = named.twin.and_then(|twin| lives.get_mut(twin)) {
                former.heir = former.heir.filter(|&heir| heir != named.track);
            }
            lives[twin].heir = Some(named.track);
            (lives[named.track].twin, lives[named.track].keeps_its_size) = (Some(twin), bytes == old_bytes);
            if bytes != old_bytes {
                self.resized_at = now;
            }
            if bytes != old_bytes || !lives[twin].keeps_its_size {
                self.sizes =
                    [(0, bytes), (1, old_bytes)].map(|(side, new)| self.sizes[side] * 0.9 + new as f64);
            }
        }
    }
}
