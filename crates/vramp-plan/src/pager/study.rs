//! Feeds the predictor. The program's threads only take notes; a *study* reads them and makes the
//! forecast, and needs nothing of the pager meanwhile, so it can run outside the pager's lock.
//!
//! Forecasts are spaced by their own cost, so the work for each launch does not grow with the
//! number of pages or buffers.

use smallvec::SmallVec;

use super::{Claim, Pager, Tier};
use crate::policy::Policy;
use crate::predict::{Forecast, Part, Predictor, Track};

/// How many pages or items of history a forecast may look at for each launch since the last, and
/// for each page that those launches named.
const EFFORT_PER_LAUNCH: u64 = 192;
const EFFORT_PER_PAGE: u64 = 8;
/// Notes are read this many times between forecasts, so that a new phase is soon noticed.
const READINGS_PER_FORECAST: u64 = 4;
/// With this many notes a study is due in any case, and with the most it cannot be put off.
const MANY_NOTES: usize = 1 << 12;
const MOST_NOTES: usize = 1 << 16;

/// A buffer's slot in the pager, its offset and its size.
type Noted = (u32, u64, u64);

#[derive(Clone, Copy, Debug)]
enum Note {
    Allocated(Noted),
    Freed(u32),
    Named(Noted, Part),
    /// An operation, after the buffers that it named.
    Launched(u64),
}

/// The predictor, with the notes that it has yet to read.
#[derive(Debug)]
pub struct Study {
    predictor: Predictor,
    tracks: Vec<Option<Track>>,
    notes: Vec<Note>,
    /// The launches and the live pages when it began.
    pub(super) launches: u64,
    pub(super) live_pages: u32,
    /// Whether a forecast is of any use, and whether one has been paid for.
    is_wanted: bool,
    is_due: bool,
    phase: (u64, bool),
    /// A new forecast, which is empty if the job has stopped repeating itself.
    forecast: Option<Forecast>,
}

impl Study {
    /// Does the work, and returns how many notes and items of history that took.
    pub fn run(&mut self) -> u64 {
        let (predictor, mut uses) = (&mut self.predictor, SmallVec::<[_; 8]>::new());
        let effort = self.notes.len() as u64;
        for note in self.notes.drain(..) {
            if let Note::Allocated((slot, ..)) | Note::Named((slot, ..), _) | Note::Freed(slot) = note {
                self.tracks.resize(self.tracks.len().max(slot as usize + 1), None);
            }
            match note {
                Note::Allocated((slot, start, bytes)) => {
                    self.tracks[slot as usize] = Some(predictor.allocated(start, bytes));
                }
                Note::Freed(slot) => {
                    self.tracks[slot as usize].take().into_iter().for_each(|track| predictor.freed(track));
                }
                Note::Named((slot, start, bytes), part) => {
                    let track =
                        self.tracks[slot as usize].get_or_insert_with(|| predictor.adopt(start, bytes));
                    uses.push((*track, part));
                }
                Note::Launched(operation) => predictor.launched(operation, &std::mem::take(&mut uses)),
            }
        }
        let phase = predictor.phase();
        let is_new = phase != self.phase && (phase.1 || self.phase.1);
        if self.is_wanted && (is_new || (self.is_due && phase.1)) {
            (self.forecast, self.phase) = (Some(predictor.forecast().unwrap_or_default()), phase);
        }
        effort + self.forecast.as_ref().map_or(0, |forecast| forecast.effort)
    }
}

#[derive(Debug, Default)]
pub(super) struct Learning {
    /// Off under LRU, and until the job comes near its budget.
    pub is_on: bool,
    /// Whether the program has said what comes next.
    pub is_told: bool,
    /// Whether the pager's driver runs the studies. If not, `next_step` does.
    is_delegated: bool,
    notes: Vec<Note>,
    /// Absent while it is being run.
    study: Option<Box<Study>>,
    /// What the last forecast took, and what has been earned since it and since the last study.
    effort: u64,
    credit: u64,
    fresh_credit: u64,
}

impl Pager {
    /// Leaves studies to the caller, who is to use [`Pager::begin_study`] often.
    pub fn delegate_studies(&mut self) {
        self.learning.is_delegated = true;
    }

    /// Starts to learn once half the budget is live: in time for a job that will outgrow it.
    #[inline]
    pub(super) fn learn_if_near_budget(&mut self) {
        if self.is_near_budget() && !self.learning.is_on && self.policy == Policy::Predict {
            self.learning.is_on = true;
            self.learning.study = Some(Box::new(Study {
                predictor: Predictor::new(self.limit(Tier::Vram)),
                tracks: Vec::new(),
                notes: Vec::new(),
                launches: 0,
                live_pages: 0,
                is_wanted: false,
                is_due: false,
                phase: (0, false),
                forecast: None,
            }));
        }
    }

    #[inline]
    pub(super) fn note_allocated(&mut self, slot: u32) {
        self.note(Note::Allocated((slot, self.buffers[slot].start, self.buffers[slot].len)));
    }

    #[inline]
    pub(super) fn note_freed(&mut self, slot: u32) {
        self.note(Note::Freed(slot));
    }

    /// Notes a launch, whose claim is as it was named.
    #[inline]
    pub(super) fn note_launched(&mut self, operation: u64, claim: &Claim) {
        if !self.learning.is_on {
            return;
        }
        for &(id, part) in claim.named() {
            let buffer = &mut self.buffers[id.slot];
            if std::mem::replace(&mut buffer.named_in, self.counters.launches) != self.counters.launches {
                self.learning.notes.push(Note::Named((id.slot, buffer.start, buffer.len), part));
            }
        }
        self.learning.fresh_credit += EFFORT_PER_LAUNCH + EFFORT_PER_PAGE * claim.page_count();
        self.note(Note::Launched(operation));
    }

    #[inline]
    fn note(&mut self, note: Note) {
        if self.learning.is_on {
            self.learning.notes.push(note);
            if self.learning.notes.len() >= MOST_NOTES {
                self.study_now(false);
            }
        }
    }

    #[inline]
    fn wants_forecast(&self) -> bool {
        self.outlook.has_overflowed && !self.learning.is_told
    }

    /// Whether [`Pager::begin_study`] has a study to give.
    #[inline]
    pub fn is_study_due(&self) -> bool {
        let Learning { effort, fresh_credit, ref notes, ref study, .. } = self.learning;
        let is_earned = self.wants_forecast() && fresh_credit * READINGS_PER_FORECAST > effort;
        study.is_some() && (is_earned || notes.len() >= MANY_NOTES)
    }

    /// Hands out the study, if one is due. Run it, and give it to [`Pager::end_study`].
    pub fn begin_study(&mut self) -> Option<Box<Study>> {
        let mut study = self.is_study_due().then(|| self.learning.study.take())??;
        let learning = &mut self.learning;
        learning.credit += std::mem::take(&mut learning.fresh_credit);
        std::mem::swap(&mut study.notes, &mut learning.notes);
        (study.launches, study.live_pages) = (self.counters.launches, self.live_pages);
        study.is_due = learning.credit >= learning.effort;
        study.is_wanted = self.wants_forecast();
        Some(study)
    }

    /// Takes a study back, and acts on what it found.
    pub fn end_study(&mut self, mut study: Box<Study>) {
        if let Some(forecast) = study.forecast.take().filter(|_| self.wants_forecast()) {
            (self.learning.effort, self.learning.credit) =
                (forecast.effort + u64::from(self.pages.count()), 0);
            self.review(&forecast, study.launches, study.live_pages);
        }
        self.learning.study = Some(study);
    }

    /// Runs a study that is due, unless that is the driver's job.
    pub(super) fn study_unless_delegated(&mut self) {
        if !self.learning.is_delegated {
            self.study_now(true);
        }
    }

    /// A forecast is acted on only between calls, when the pages agree with the notes.
    fn study_now(&mut self, may_forecast: bool) {
        if let Some(mut study) = self.begin_study() {
            study.is_wanted &= may_forecast;
            study.run();
            self.end_study(study);
        }
    }
}
