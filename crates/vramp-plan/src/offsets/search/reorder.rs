//! Better and better quick plans: the blocks that ended up too high go earlier in the next one.

use std::sync::{Mutex, MutexGuard};

use super::part::Part;
use super::skyline::Skyline;

/// The weights of size against length that the first plans try. Which is best differs from model to model.
const WEIGHTS: [f32; 6] = [0.0, 0.25, 1.0, 4.0, 16.0, 256.0];
/// Plans without a gain, after which it starts again from other preferences.
const PATIENCE: u32 = 48;

/// The peak that each weight gave for a part, or 0 until it is tried. The thread that tries one holds its lock.
#[derive(Default)]
pub struct Survey([Mutex<u64>; WEIGHTS.len()]);

impl Survey {
    /// The place for the peak of a weight that no thread has taken yet.
    fn take(&self, weight: usize) -> Option<MutexGuard<'_, u64>> {
        self.0[weight].try_lock().ok().filter(|peak| **peak == 0)
    }

    /// The weights, best first. It waits for the plans that other threads are making.
    fn ranking(&self) -> Vec<f32> {
        let peaks = self.0.iter().map(|peak| *peak.lock().expect("no worker panics"));
        let mut tried: Vec<_> = peaks.zip(WEIGHTS).collect();
        tried.sort_by_key(|&(peak, _)| peak);
        tried.into_iter().map(|(_, by_size)| by_size).collect()
    }
}

/// One thread's series of plans for a part.
pub struct Reorder<'a> {
    part: &'a Part,
    skyline: Skyline<'a>,
    survey: &'a Survey,
    surveyed: usize,
    /// Empty until the survey is complete.
    ranking: Vec<f32>,
    by_size: f32,
    preferences: Vec<f32>,
    best: u64,
    misses: u32,
}

impl<'a> Reorder<'a> {
    pub fn new(part: &'a Part, survey: &'a Survey) -> Self {
        let (skyline, ranking, preferences) = (Skyline::new(part), Vec::new(), Vec::new());
        Reorder {
            part,
            skyline,
            survey,
            ranking,
            surveyed: 0,
            by_size: 0.0,
            preferences,
            best: u64::MAX,
            misses: PATIENCE,
        }
    }

    /// Takes the survey's next turn, which makes no plan if that one was made before.
    fn survey(&mut self, rng: &mut fastrand::Rng) -> Option<Vec<i64>> {
        // Drawn either way, so that a thread's random numbers do not depend on which thread came first.
        let preferences = self.part.preferences(WEIGHTS[self.surveyed], 0.0, rng);
        let offsets = self.survey.take(self.surveyed).map(|mut peak| {
            let offsets = self.skyline.place(&preferences);
            *peak = self.part.peak(&offsets);
            offsets
        });
        self.surveyed += 1;
        if self.surveyed == WEIGHTS.len() {
            self.ranking = self.survey.ranking();
        }
        offsets
    }

    /// Makes the next plan, and learns from how it missed `bytes`.
    pub fn next(&mut self, bytes: u64, rng: &mut fastrand::Rng) -> Option<Vec<i64>> {
        if self.ranking.is_empty() {
            return self.survey(rng);
        }
        if self.misses >= PATIENCE {
            let rank = if self.best == u64::MAX {
                0
            } else {
                rng.usize(..WEIGHTS.len()).min(rng.usize(..WEIGHTS.len()))
            };
            (self.by_size, self.best) = (self.ranking[rank], u64::MAX);
            self.preferences = self.part.preferences(self.by_size, rng.f32().powi(2) / 2.0, rng);
        }
        let offsets = self.skyline.place(&self.preferences);
        let peak = self.part.peak(&offsets);
        (self.best, self.misses) = if peak < self.best { (peak, 0) } else { (self.best, self.misses + 1) };
        let push = rng.f32() * (1.0 + self.by_size);
        for ((block, offset), preference) in self.part.blocks.iter().zip(&offsets).zip(&mut self.preferences)
        {
            if offset + block.size > self.part.ceiling(block, bytes) {
                *preference += push * rng.f32();
            }
        }
        Some(offsets)
    }
}
