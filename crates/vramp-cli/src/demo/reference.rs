//! The answer that the demo is checked against, from plain host code. It shares no code with the
//! kernel and works the other way round: heat is traded between pairs of cells, not gathered.

use std::ops::Range;
use std::thread;

use super::plate::{SWEEPS, WIDTH, initial_heat};

/// The rows that are worked out together: few enough to stay in the processor's cache.
const BAND_ROWS: usize = 64;

/// Counts the wrong cells in `result`, which holds whole rows from `first_row` of a plate of
/// `plate_rows`, as native-endian bytes.
pub fn wrong_cells(result: &[u8], first_row: usize, plate_rows: usize) -> u64 {
    let cells = result.as_chunks().0;
    let bands: Vec<_> = cells.chunks(BAND_ROWS * WIDTH).zip((first_row..).step_by(BAND_ROWS)).collect();
    let check = |&(band, first): &(&[[u8; 4]], usize)| {
        let expected = final_heat(first..first + band.len() / WIDTH, plate_rows);
        band.iter().zip(expected).filter(|&(&got, expected)| u32::from_ne_bytes(got) != expected).count()
            as u64
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let start = |share| {
            let work = move || <[_]>::iter(share).map(check).sum::<u64>();
            (thread::Builder::new().spawn_scoped(scope, work), work)
        };
        let workers: Vec<_> = bands.chunks(bands.len().div_ceil(threads)).map(start).collect();
        // A share whose thread did not start is done here.
        let counts = workers.into_iter().map(|(worker, work)| match worker {
            Ok(worker) => worker.join().expect("the check does not panic"),
            Err(_) => work(),
        });
        counts.sum()
    })
}

/// The heat in `rows` after all sweeps. Heat moves one row in a sweep, so only the rows within
/// `SWEEPS` of these matter.
fn final_heat(rows: Range<usize>, plate_rows: usize) -> Vec<u32> {
    let (top, bottom) = (rows.start.saturating_sub(SWEEPS), (rows.end + SWEEPS).min(plate_rows));
    let mut heat: Vec<u32> = (top * WIDTH..bottom * WIDTH).map(initial_heat).collect();
    let mut shares = Vec::new();
    for _ in 0..SWEEPS {
        shares.clear();
        shares.extend(heat.iter().map(|heat| heat / 8));
        trade(&mut heat, &shares, WIDTH);
        for (heat, shares) in heat.chunks_mut(WIDTH).zip(shares.chunks(WIDTH)) {
            trade(heat, shares, 1);
        }
    }
    heat.truncate((rows.end - top) * WIDTH);
    heat.drain(..(rows.start - top) * WIDTH);
    heat
}

/// Each pair of cells that lie `apart` swap their shares.
fn trade(heat: &mut [u32], shares: &[u32], apart: usize) {
    let pairs = heat.len() - apart;
    for (own, other) in [(0, apart), (apart, 0)] {
        let (heat, given, taken) =
            (&mut heat[own..][..pairs], &shares[own..][..pairs], &shares[other..][..pairs]);
        for pair in 0..pairs {
            heat[pair] = heat[pair].wrapping_sub(given[pair]).wrapping_add(taken[pair]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: usize = 2 * BAND_ROWS + 7;

    #[test]
    fn heat_spreads_and_none_is_lost() {
        let (before, after) =
            ((0..ROWS * WIDTH).map(initial_heat).collect::<Vec<_>>(), final_heat(0..ROWS, ROWS));
        let total = |heat: &[u32]| heat.iter().map(|&heat| u64::from(heat)).sum::<u64>();
        assert_eq!(total(&after), total(&before));
        assert!(after.iter().max() < before.iter().max() && after.iter().min() > before.iter().min());
    }

    #[test]
    fn one_flipped_bit_counts_in_any_band() {
        let mut result: Vec<u8> = final_heat(0..ROWS, ROWS).into_iter().flat_map(u32::to_ne_bytes).collect();
        assert_eq!(wrong_cells(&result, 0, ROWS), 0);
        for (byte, wrong) in [0, result.len() / 2, result.len() - 1].into_iter().zip(1..) {
            result[byte] ^= 1;
            assert_eq!(wrong_cells(&result, 0, ROWS), wrong);
        }
    }
}
