//! Looking ahead: when each page is due, when VRAM will run short, and what to move before then.

use std::collections::VecDeque;

use super::steps::QUEUE_DEPTH;
use super::{PageId, Pager, Step, Tier};
use crate::predict::Forecast;

/// A round of the future is cut into at most this many periods.
const PERIODS: u64 = 256;
/// A page leaves early for a shortage only if its absence is this many times the head start.
const ABSENCE_PER_HEAD_START: u64 = 8;

/// Pages are mapped ahead for this share of a round.
const NEAR_FUTURES_PER_ROUND: u64 = 16;
/// Fetches are spread evenly over this many stretches of a round.
const STRETCHES: usize = 32;

/// Some launches in a row.
#[derive(Clone, Copy, Debug, Default)]
struct Period {
    /// The most pages that will be live in it.
    live: i64,
    /// The pages that are due in it and have no frame, or are giving theirs up.
    away: i64,
}

#[derive(Debug, Default)]
pub(super) struct Outlook {
    /// Whether the job has been over its budget lately. One that fits is left alone.
    pub has_overflowed: bool,
    /// The number of the last launch that the forecast knows of.
    pub reviewed_at: u64,
    /// The launches in a period. The last period stands for all that lies beyond the forecast.
    width: u64,
    /// The launches that the forecast covers.
    round: u64,
    has_steady_sizes: bool,
    periods: Vec<Period>,
    /// If the job is over its budget all through the round: the fair share of fetches of a stretch.
    fair_share: Option<i64>,
    /// The pages to fetch, soonest first.
    pub wanted: VecDeque<PageId>,
}

impl Outlook {
    pub fn has_forecast(&self) -> bool {
        !self.periods.is_empty()
    }

    fn period_of(&self, launch: u64) -> usize {
        ((launch.saturating_sub(self.reviewed_at + 1) / self.width) as usize).min(self.periods.len() - 1)
    }

    pub fn start_of_period_with(&self, launch: u64) -> u64 {
        self.start_of(self.period_of(launch))
    }

    /// The launches in a round, and how many of them make the near future, if sizes repeat
    /// so that addresses will.
    pub fn round_and_lead(&self) -> Option<(u64, u64)> {
        (self.has_forecast() && self.has_steady_sizes)
            .then(|| (self.round, self.round.div_ceil(NEAR_FUTURES_PER_ROUND)))
    }

    /// The most pages that will be live in the `launches` after `now`.
    pub fn most_live_within(&self, now: u64, launches: u64) -> i64 {
        let periods = &self.periods[self.period_of(now + 1)..=self.period_of(now + launches)];
        periods.iter().map(|period| period.live).max().unwrap_or(0)
    }

    fn stretch(&self) -> usize {
        self.periods.len().div_ceil(STRETCHES)
    }

    /// Whether the stretch around `launch` has its share of fetches already. A job that never has
    /// room to fetch far ahead keeps the link busy only if its fetches are spread evenly.
    pub fn is_crowded(&self, launch: u64) -> bool {
        self.fair_share.is_some_and(|share| {
            let (period, beyond) = (self.period_of(launch), self.periods.len() - 1);
            let end = (period + 1 + self.stretch() / 2).min(beyond);
            let stretch = &self.periods[end.saturating_sub(self.stretch())..end];
            period < beyond && stretch.iter().map(|period| period.away).sum::<i64>() >= share
        })
    }

    fn start_of(&self, period: usize) -> u64 {
        self.reviewed_at + 1 + period as u64 * self.width
    }
}

impl Pager {
    /// Gives each live page its due time from a forecast, and ranks the victims. The forecast was
    /// begun after launch number `then`, with `live_pages`, and says nothing of pages used since.
    pub(super) fn review(&mut self, forecast: &Forecast, then: u64, live_pages: u32) {
        self.outlook.reviewed_at = then;
        self.cut_periods(forecast, live_pages);
        self.pages.iter_mut().for_each(|page| (page.due, page.foreseen, page.is_away) = (u64::MAX, 0, false));
        self.outlook.wanted.clear();
        for expected in &forecast.expected {
            for id in self.pages_of(expected.range.clone()).map(PageId) {
                let page = &mut self.pages[id];
                page.is_dying = !expected.is_use && page.buffers.len() == 1;
                if expected.is_use && page.due == u64::MAX && !page.is_resident() {
                    self.outlook.wanted.push_back(id);
                }
                (page.due, page.foreseen) = (page.due.min(then + 1 + expected.after), page.foreseen + 1);
            }
        }
        for id in (0..self.pages.count()).map(PageId) {
            self.guess_if_unforeseen(id);
            let page = &self.pages[id];
            if page.is_live() && !page.is_wanted() && (page.leaving || !page.is_in_vram()) {
                self.note_away(id, true);
            }
        }
        self.rank_victims();
        self.plan_reads();
    }

    /// What the forecast does not cover is taken to stay unused for as long as it has been.
    pub(super) fn guess_if_unforeseen(&mut self, id: PageId) {
        let (page, now) = (&mut self.pages[id], self.counters.launches);
        let guess = now + 1 + (now - page.last_use);
        if page.foreseen == 0 || page.last_use > self.outlook.reviewed_at {
            (page.due, page.is_dying) = (guess, false);
        } else if (page.foreseen as usize) < page.buffers.len() {
            (page.due, page.is_dying) = (page.due.min(guess), false);
        }
    }

    fn cut_periods(&mut self, forecast: &Forecast, live_pages: u32) {
        let outlook = &mut self.outlook;
        outlook.has_steady_sizes = forecast.has_steady_sizes;
        outlook.round = forecast.growth.len() as u64;
        outlook.width = outlook.round.div_ceil(PERIODS).max(1);
        let peaks = forecast.growth.chunks(outlook.width as usize).filter_map(|growth| growth.iter().max());
        let live = peaks.map(|growth| i64::from(live_pages) + (growth >> self.page_shift));
        let beyond = forecast.growth.first().map(|_| 0);
        outlook.periods = live.chain(beyond).map(|live| Period { live, away: 0 }).collect();
        let round = outlook.periods.split_last().map_or(&[][..], |(_, round)| round);
        let frames = i64::from(self.frames.pool(Tier::Vram).limit);
        let excesses = || round.iter().map(|period| period.live - frames);
        outlook.fair_share = excesses()
            .min()
            .filter(|&least| least > 0)
            .and(excesses().max())
            .map(|most| (most + most / 7) * outlook.stretch() as i64 / round.len() as i64 + 1);
    }

    /// Counts a page as going without a frame until it is due, or no longer.
    #[inline]
    pub(super) fn note_away(&mut self, id: PageId, is_away: bool) {
        let page = &mut self.pages[id];
        if page.is_away != is_away && self.outlook.has_forecast() {
            page.is_away = is_away;
            let period = self.outlook.period_of(page.due);
            self.outlook.periods[period].away += if is_away { 1 } else { -1 };
        }
    }

    /// How many frames each period from now on will be short of, if no other page leaves.
    fn shortages(&self) -> impl Iterator<Item = (usize, i64)> + Clone + '_ {
        let (periods, now) = (&self.outlook.periods, self.outlook.period_of(self.counters.launches + 1));
        let frames = i64::from(self.frames.pool(Tier::Vram).limit) - i64::from(self.reserve());
        let away: i64 = periods[now..].iter().map(|period| period.away).sum();
        (now..periods.len() - 1).scan(away, move |away, index| {
            *away -= periods[index].away;
            Some((index, periods[index].live - *away - frames))
        })
    }

    /// The next step for the page that is due first, if VRAM has room for it until then.
    pub(super) fn prefetch(&mut self) -> Option<Step> {
        while let Some(&id) = self.outlook.wanted.front() {
            let page = &self.pages[id];
            let is_overtaken = page.is_wanted() || page.last_use > self.outlook.reviewed_at;
            if page.moving && page.is_read_ahead && !is_overtaken {
                return None;
            }
            if page.is_live()
                && page.mapping.is_none()
                && !(page.moving || page.is_unreadable || is_overtaken)
            {
                let due = self.outlook.period_of(page.due);
                let is_short =
                    self.shortages().take_while(|&(period, _)| period < due).any(|(_, short)| short >= 0);
                if is_short && page.is_away {
                    return None;
                }
                let step = self.bring_in(id)?;
                if matches!(step, Step::Map { .. } | Step::Load { .. } | Step::Fill { .. }) {
                    self.outlook.wanted.pop_front();
                }
                return Some(step);
            }
            self.outlook.wanted.pop_front();
        }
        None
    }

    /// Begins an eviction for the first shortage in sight, unless a better victim may yet turn up.
    pub(super) fn write_ahead(&mut self) -> Option<Step> {
        if !self.outlook.has_forecast() || !self.outlook.has_overflowed || self.is_saving_enough() {
            return None;
        }
        let (first, _) = self.shortages().find(|&(_, short)| short > 0)?;
        let (now, short_at) = (self.counters.launches, self.outlook.start_of(first));
        let victim = self.best_victim()?;
        let due = self.pages[victim].due;
        let returns = self.outlook.period_of(due);
        let calm = returns..returns + self.outlook.periods.len() / 16 + 1;
        let returns_to_room = self.shortages().all(|(period, short)| short <= 0 || !calm.contains(&period));
        let is_soon =
            short_at.saturating_sub(now + 1) * ABSENCE_PER_HEAD_START <= due.saturating_sub(short_at);
        // Once pages spill, each frame that waits empty costs a read from disk.
        let has_few_ready =
            self.eviction.leaving < QUEUE_DEPTH * if self.counters.disk.now > 0 { 1 } else { 4 };
        (returns > first && (returns_to_room || (is_soon && has_few_ready))).then(|| self.evict(victim))?
    }
}
