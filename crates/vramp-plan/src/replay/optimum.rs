//! The fewest bytes that any pager must fetch for a trace: Belady's rule, byte by byte.

use std::collections::BTreeMap;

use crate::trace::{Event, Trace, Used};

/// For each buffer, the offsets at which some launch's part starts or ends. They cut it into
/// pieces that are always named together.
struct Pieces {
    cuts: Vec<Vec<u64>>,
    /// The number of each buffer's first piece.
    firsts: Vec<usize>,
}

/// A buffer that is cut in more places than this is cut at this many, evenly spaced, instead.
const MOST_CUTS: u64 = 256;

fn launches(trace: &Trace) -> impl DoubleEndedIterator<Item = (usize, &[Used])> {
    trace.events.iter().enumerate().filter_map(|(index, event)| match event {
        Event::Launch { uses, .. } => Some((index, &uses[..])),
        _ => None,
    })
}

impl Pieces {
    fn new(trace: &Trace) -> Self {
        let size =
            |event: &Event| if let Event::Allocate { bytes, .. } = *event { Some(bytes) } else { None };
        let mut cuts: Vec<_> = trace.events.iter().filter_map(size).map(|bytes| vec![0, bytes]).collect();
        for Used { buffer, part } in launches(trace).flat_map(|(_, uses)| uses) {
            let cuts = &mut cuts[*buffer as usize];
            let bytes = cuts[1];
            cuts.extend(part.iter().flat_map(|part| [part.start.min(bytes), part.end.min(bytes)]));
        }
        let mut count = 0;
        let firsts = cuts.iter_mut().map(|cuts| {
            let bytes = cuts[1];
            cuts.sort_unstable();
            cuts.dedup();
            if cuts.len() as u64 > MOST_CUTS {
                *cuts = (0..=MOST_CUTS)
                    .map(|cut| bytes.div_ceil(MOST_CUTS).saturating_mul(cut).min(bytes))
                    .collect();
            }
            count += cuts.len();
            count - cuts.len()
        });
        Pieces { firsts: firsts.collect(), cuts }
    }

    fn count(&self) -> usize {
        self.firsts.last().zip(self.cuts.last()).map_or(0, |(first, cuts)| first + cuts.len())
    }

    /// The number and the size of each piece that a launch names, once each.
    fn named(&self, uses: &[Used]) -> Vec<(usize, u64)> {
        let mut named = Vec::new();
        for Used { buffer, part } in uses {
            let (cuts, first) = (&self.cuts[*buffer as usize], self.firsts[*buffer as usize]);
            let overlaps =
                |piece: &[u64]| part.as_ref().is_none_or(|part| part.start < piece[1] && piece[0] < part.end);
            let pieces = (first..).zip(cuts.windows(2)).filter(|(_, piece)| overlaps(piece));
            named.extend(pieces.map(|(number, piece)| (number, piece[1] - piece[0])));
        }
        named.sort_unstable();
        named.dedup();
        named
    }
}

/// The bytes fetched by a pager that knows the future and wastes nothing. A first use fetches
/// nothing, and a launch that names more than `budget` is let off the excess.
pub fn optimal_bytes_in(trace: &Trace, budget: u64) -> u64 {
    let pieces = Pieces::new(trace);
    let mut upcoming = vec![None; pieces.count()];
    let mut next_uses = Vec::new();
    for (index, uses) in launches(trace).rev() {
        next_uses.extend(pieces.named(uses).iter().rev().map(|&(piece, _)| upcoming[piece].replace(index)));
    }

    // The resident bytes of each piece that will be used again, by that use.
    let mut resident = BTreeMap::<(usize, usize), u64>::new();
    let mut is_written = vec![false; pieces.count()];
    let (mut held, mut fetched) = (0, 0u64);
    for (index, uses) in launches(trace) {
        let named = pieces.named(uses);
        for &(piece, bytes) in &named {
            let missing = bytes - resident.remove(&(index, piece)).unwrap_or(0);
            held += missing;
            fetched =
                fetched.saturating_add(missing * u64::from(std::mem::replace(&mut is_written[piece], true)));
        }
        while held > budget
            && let Some(mut last) = resident.last_entry()
        {
            let evicted = (held - budget).min(*last.get());
            held -= evicted;
            *last.get_mut() -= evicted;
            if *last.get() == 0 {
                last.remove();
            }
        }
        for (piece, bytes) in named {
            match next_uses.pop().flatten() {
                Some(next) => _ = resident.insert((next, piece), bytes),
                None => held -= bytes,
            }
        }
    }
    fetched
}
