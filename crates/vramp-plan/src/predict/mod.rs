//! Predicts each buffer's next use from the order of launches, while the job runs.
//!
//! A cursor follows the earlier launch that the present one repeats, and each new buffer takes the
//! role of its *twin*, the one that was named in its place then. What followed the cursor is the
//! forecast. It knows nothing of addresses, and only guesses at sizes.

mod align;
mod history;
mod phrases;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

pub(crate) use history::Track;
use history::{History, Item, Life};

/// The part of a buffer that a launch names, in units of 64 KiB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Part([u32; 2]);

impl Part {
    const SHIFT: u32 = 16;
    const WHOLE: Part = Part([0, u32::MAX]);

    /// The bytes in `range` of a buffer that has `bytes`.
    #[inline]
    pub fn new(range: Range<u64>, bytes: u64) -> Part {
        if range == (0..bytes) {
            return Part::WHOLE;
        }
        Part([range.start >> Self::SHIFT, range.end.div_ceil(1 << Self::SHIFT)].map(|units| units as u32))
    }

    fn within(self, start: u64, bytes: u64) -> Range<u64> {
        let [from, to] = self.0.map(|units| start + bytes.min(u64::from(units) << Self::SHIFT));
        from..to
    }
}

/// Something that is expected of bytes that are live now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expected {
    /// How many launches come before it.
    pub after: u64,
    /// Their offsets in the heap.
    pub range: Range<u64>,
    /// Whether they will be used, or freed without another use.
    pub is_use: bool,
}

/// One round of the future.
#[derive(Debug, Default)]
pub(crate) struct Forecast {
    /// The next use or the free of live bytes, soonest first.
    pub expected: Vec<Expected>,
    /// How many bytes more than now will be live at each launch.
    pub growth: Vec<i64>,
    /// Whether every buffer of the last round had the size of its twin.
    pub has_steady_sizes: bool,
    /// How many items of history were read to make it.
    pub effort: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Predictor {
    history: History,
    phrases: phrases::Phrases,
    /// The launch that the latest one repeated.
    cursor: Option<u64>,
    /// How many launches in a row have repeated the cursor's exactly.
    run: u64,
    /// How often the cursor has moved to another part of the history.
    jumps: u64,
    /// The share of recent returns that were foreseen.
    trust: f32,
    latest_returns: VecDeque<(Track, u64)>,
    /// The bytes that launches have named, and how many of them make an absence long.
    volume: u64,
    long_volume: u64,
    /// The recent sizes of buffers that change with shapes, and those of their twins.
    sizes: [f64; 2],
    /// The last launch at which a buffer differed in size from its twin.
    resized_at: u64,
    forecasts: u64,
}

impl Predictor {
    /// A predictor for a job that has `budget` bytes of VRAM.
    pub fn new(budget: u64) -> Self {
        Predictor { long_volume: budget / 2, ..Predictor::default() }
    }

    pub fn allocated(&mut self, start: u64, bytes: u64) -> Track {
        let track = self.adopt(start, bytes);
        self.history.lives[track].born = self.history.span().end;
        self.history.push(Item::Allocate(track));
        track
    }

    /// Takes on a buffer that is older than the history.
    pub fn adopt(&mut self, start: u64, bytes: u64) -> Track {
        let mut life = Life::default();
        (life.start, life.bytes) = (Some(start), bytes);
        self.history.lives.insert(life)
    }

    pub fn freed(&mut self, track: Track) {
        self.history.lives[track].start = None;
        self.history.push(Item::Free(track));
    }

    /// Notes a launch, with its buffers in the order of its parameters.
    pub fn launched(&mut self, operation: u64, uses: &[(Track, Part)]) {
        self.align(operation, uses);
        let (now, mut volume) = (self.history.span().end, self.volume);
        for &(track, part) in uses {
            let is_return = self.is_return(track);
            let life = &mut self.history.lives[track];
            if is_return || life.first_use.is_none() {
                life.note_return(now);
            }
            let named = part.within(0, life.bytes);
            volume += named.end - named.start;
            (life.first_use, life.last_use) = (life.first_use.or(Some(now)), now);
        }
        uses.iter().for_each(|&(track, _)| self.history.lives[track].last_volume = volume);
        self.volume = volume;
        self.history.push_launch(operation, uses);
    }

    fn is_trusted(&self) -> bool {
        self.trust > 0.5
    }

    /// Changes whenever earlier forecasts lose their meaning.
    pub fn phase(&self) -> (u64, bool) {
        (self.jumps, self.is_trusted())
    }

    /// The next round, unless the job has not been repeating itself.
    pub fn forecast(&mut self) -> Option<Forecast> {
        let span = self.history.span();
        let cursor = self.cursor.filter(|cursor| self.is_trusted() && span.contains(cursor))?;
        self.forecasts += 1;
        let (stamp, mut forecast) = (self.forecasts, Forecast::default());
        forecast.has_steady_sizes = self.resized_at <= cursor;
        let scale = if self.sizes[1] > 0.0 { self.sizes[0] / self.sizes[1] } else { 1.0 };
        let next_size =
            |life: &Life| (life.bytes as f64 * if life.keeps_its_size { 1.0 } else { scale }) as i64;

        // The forecast starts at the last launch, and what came since is counted in it again.
        let since = self.history.after(span.end - 1).map(|index| match self.history.item(index) {
            Item::Allocate(track) => -(self.history.lives[track].bytes as i64),
            Item::Free(track) => self.history.lives[track].bytes as i64,
            Item::Use(..) => 0,
        });
        let mut growth: i64 = since.sum();
        for (after, time) in (0..).zip(cursor..span.end - 1) {
            for index in self.history.after(time) {
                let item = self.history.item(index);
                let (Item::Allocate(track) | Item::Free(track) | Item::Use(track, _)) = item;
                let lives = &mut self.history.lives;
                let life = &lives[track];
                // Who has this role now: its heir, or itself if it has been there all along.
                let heir = life.heir.filter(|&heir| {
                    lives.get(heir).is_some_and(|heir| heir.start.is_some() && heir.born > cursor)
                });
                let actor = heir.or(Some(track).filter(|_| life.born <= cursor && life.start.is_some()));
                match (item, actor) {
                    (Item::Allocate(_), None) => {
                        growth += next_size(life);
                        lives[track].counted_in = stamp;
                    }
                    (Item::Free(_), None) if life.counted_in == stamp => growth -= next_size(life),
                    (Item::Free(_) | Item::Use(..), Some(actor)) => {
                        let actor = &mut lives[actor];
                        let (part, is_use) = match item {
                            Item::Use(_, part) => (part, true),
                            _ => (Part::WHOLE, false),
                        };
                        growth -= if is_use { 0 } else { actor.bytes as i64 };
                        let range = part.within(actor.start.expect("actors are live"), actor.bytes);
                        if actor.found_in != stamp && !range.is_empty() {
                            forecast.expected.push(Expected { after, range, is_use });
                            actor.found_in = if part == Part::WHOLE { stamp } else { 0 };
                        }
                    }
                    _ => {}
                }
                forecast.effort += 1;
            }
            forecast.growth.push(growth);
        }
        Some(forecast).filter(|forecast| !forecast.growth.is_empty())
    }
}
