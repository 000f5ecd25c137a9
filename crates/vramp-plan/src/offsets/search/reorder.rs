//! Better and better quick plans: the blocks that ended up too high go earlier in the next one.

use super::part::Part;
use super::skyline::Skyline;

/// The weights of size against length that the first plans try. Which is best differs from model to model.
const SURVEY: [f32; 6] = [0.0, 0.25, 1.0, 4.0, 16.0, 256.0];
/// Plans without a gain, after which it starts again from other preferences.
const PATIENCE: u32 = 48;

/// One thread's series of plans for a part.
pub struct Reorder<'a> {
    part: &'a Part,
    skyline: Skyline<'a>,
    /// The peak that each weight of the survey gave.
    survey: Vec<(u64, f32)>,
    by_size: f32,
    preferences: Vec<f32>,
    best: u64,
    misses: u32,
}

impl<'a> Reorder<'a> {
    pub fn new(part: &'a Part) -> Self {
        let (skyline, survey, preferences) = (Skyline::new(part), Vec::new(), Vec::new());
        Reorder { part, skyline, survey, by_size: 0.0, preferences, best: u64::MAX, misses: PATIENCE }
    }

    /// Makes the next plan, and learns from how it missed `bytes`.
    pub fn next(&mut self, bytes: u64, rng: &mut fastrand::Rng) -> Vec<i64> {
        if let Some(&by_size) = SURVEY.get(self.survey.len()) {
            let offsets = self.skyline.place(&self.part.preferences(by_size, 0.0, rng));
            self.survey.push((self.part.peak(&offsets), by_size));
            return offsets;
        }
        if self.misses >= PATIENCE {
            self.survey.sort_by_key(|&(peak, _)| peak);
            let rank = if self.best == u64::MAX {
                0
            } else {
                rng.usize(..SURVEY.len()).min(rng.usize(..SURVEY.len()))
            };
            (self.by_size, self.best) = (self.survey[rank].1, u64::MAX);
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
        offsets
    }
}
