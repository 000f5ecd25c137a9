//! Counts where a recorded program's memory went: live and held bytes over time, the owners at the
//! peak, and the waste. Moment 0 is the start, and moment `n` follows the journal's `n`th change.

mod segments;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use self::segments::Segments;
use crate::replay::{Setup, replay};
use crate::size::Bytes;
use crate::trace::limits::MAX_LIVE_BYTES;
use crate::trace::{Block, Change, Journal, Tally, Trace};

/// PyTorch rounds each block up to a multiple of this, at least.
const BLOCK_UNIT: u64 = 512;

/// What the counting found.
#[derive(Debug)]
pub struct Usage {
    /// The moments at which each of the journal's blocks is live.
    pub lives: Vec<Range<usize>>,
    /// The live bytes at each moment, those of older blocks included.
    pub live: Vec<u64>,
    /// The first moment with the most live bytes.
    pub peak: usize,
    /// Who has the live bytes then, the largest first.
    pub owners: Vec<Owner>,
    /// Absent only if the file does not record it, and vramp's heap cannot hold the trace.
    pub held: Option<Held>,
}

/// The blocks of one call site that are live at the peak.
#[derive(Debug, PartialEq, Eq)]
pub struct Owner {
    /// An index into the journal's sites.
    pub site: Option<u32>,
    /// Whether these are the older blocks that have no site.
    pub is_older: bool,
    /// Its blocks.
    pub blocks: Tally,
    /// Those that a library allocated for it, by the library's site, the largest first.
    pub through: Vec<(u32, Tally)>,
}

/// The memory that the allocator has from the driver.
#[derive(Debug)]
pub struct Held {
    /// The bytes at each moment, never below the live ones.
    pub bytes: Vec<u64>,
    /// The most of them.
    pub peak: u64,
    /// Why that is more than the peak of live bytes. Absent if the file does not record what was
    /// held: the figures are then what vramp's heap would hold.
    pub waste: Option<Waste>,
}

/// The peak of held bytes less that of live bytes, by cause. The first three are at the live peak.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waste {
    /// What rounding each block up to 512 bytes adds.
    pub rounding: u64,
    /// The rest of the segments that have a live block.
    pub fragments: u64,
    /// Segments without one.
    pub idle: u64,
    /// What is held beyond all that, at another time.
    pub other_times: u64,
}

/// Blocks older than the history that no machine could hold.
#[derive(Debug, thiserror::Error)]
#[error(
    "the blocks that are never allocated pass the limit of {}; the file is damaged",
    Bytes(MAX_LIVE_BYTES)
)]
pub struct TooLarge;

impl Usage {
    /// Counts a device's `journal`, whose trace is `trace`.
    ///
    /// ```
    /// # use vramp_plan::trace::{Event, Journal, Trace};
    /// # use vramp_plan::usage::Usage;
    /// let allocate = |bytes| Event::Allocate { bytes, stream: 0 };
    /// let trace = Trace::from(vec![allocate(5), allocate(3), Event::Free { buffer: 0, stream: 0 }]);
    /// let usage = Usage::count(&Journal::of(&trace), &trace).unwrap();
    /// assert_eq!((usage.live, usage.peak), (vec![0, 5, 8, 3], 2));
    /// ```
    pub fn count(journal: &Journal, trace: &Trace) -> Result<Usage, TooLarge> {
        let mut older = journal.blocks.iter().filter(|block| block.is_older);
        let start = older.try_fold(0, |sum, block| block.bytes.checked_add(sum));
        let mut now = start.filter(|&bytes| bytes <= MAX_LIVE_BYTES).ok_or(TooLarge)?;
        let mut lives = vec![0..journal.changes.len() + 1; journal.blocks.len()];
        let mut live = vec![now];
        for (moment, change) in (1..).zip(&journal.changes) {
            match *change {
                Change::Allocate(block) => {
                    now += journal.blocks[block as usize].bytes;
                    lives[block as usize].start = moment;
                }
                Change::Free(block) => {
                    now -= journal.blocks[block as usize].bytes;
                    lives[block as usize].end = moment;
                }
                _ => {}
            }
            live.push(now);
        }
        let peak = (0..live.len()).min_by_key(|&moment| Reverse(live[moment])).unwrap_or(0);
        let blocks = journal.blocks.iter().zip(&lives);
        let alive: Vec<_> = blocks
            .filter_map(|(block, life)| (block.bytes > 0 && life.contains(&peak)).then_some(block))
            .collect();
        let held = recorded(journal, &live, peak, &alive).or_else(|| simulated(journal, trace, &live));
        Ok(Usage { lives, live, peak, owners: owners(&alive), held })
    }
}

fn owners(alive: &[&Block]) -> Vec<Owner> {
    let mut groups: BTreeMap<_, (Tally, BTreeMap<u32, Tally>)> = BTreeMap::new();
    for &&Block { bytes, origin, is_older, .. } in alive {
        let (blocks, through) = groups.entry((origin.site, is_older && origin.site.is_none())).or_default();
        blocks.add(bytes);
        if let Some(site) = origin.through {
            through.entry(site).or_default().add(bytes);
        }
    }
    let owner = |((site, is_older), (blocks, through))| {
        let mut through: Vec<(u32, Tally)> = Vec::from_iter::<BTreeMap<_, _>>(through);
        through.sort_by_key(|(_, blocks)| Reverse(blocks.bytes));
        Owner { site, is_older, blocks, through }
    };
    let mut owners: Vec<_> = groups.into_iter().map(owner).collect();
    owners.sort_by_key(|owner| Reverse(owner.blocks.bytes));
    owners
}

/// What the file says was held, unless its segments cannot have held the live blocks.
fn recorded(journal: &Journal, live: &[u64], peak: usize, alive: &[&Block]) -> Option<Held> {
    let mut segments = Segments::at_start(journal);
    let (mut bytes, mut at_peak) = (vec![segments.bytes], segments.clone());
    for (moment, change) in (1..).zip(&journal.changes) {
        segments.apply(change);
        bytes.push(segments.bytes);
        if moment == peak {
            at_peak = segments.clone();
        }
    }
    let most = bytes.iter().copied().max().filter(|&most| most > 0)?;
    bytes.iter().zip(live).all(|(held, live)| held >= live).then_some(())?;

    let mut rounding = 0;
    for block in alive {
        at_peak.take_touched(&(block.address..block.address.saturating_add(block.bytes)));
        rounding += block.bytes.next_multiple_of(BLOCK_UNIT) - block.bytes;
    }
    let spare = bytes[peak] - live[peak];
    let idle = at_peak.bytes.min(spare);
    let rounding = rounding.min(spare - idle);
    let waste = Waste { rounding, fragments: spare - idle - rounding, idle, other_times: most - bytes[peak] };
    Some(Held { bytes, peak: most, waste: Some(waste) })
}

/// What vramp's heap would hold for the trace. Older blocks come on top, at their own size.
fn simulated(journal: &Journal, trace: &Trace, live: &[u64]) -> Option<Held> {
    let mut levels = replay(trace, Setup::default()).ok()?.levels.into_iter();
    let (mut spare, mut bytes) = (0, vec![live[0]]);
    for (change, live) in journal.changes.iter().zip(&live[1..]) {
        if let Change::Allocate(block) | Change::Free(block) = *change
            && !journal.blocks[block as usize].is_older
        {
            spare = levels.next().map(|(live, held)| held.saturating_sub(live))?;
        }
        bytes.push(live + spare);
    }
    Some(Held { peak: bytes.iter().copied().max()?, bytes, waste: None })
}
