//! The demo's problem: a plate of cells, its division into tiles, and its heat at the start.

/// The cells in a row.
pub const WIDTH: usize = 4096;
/// The bytes in a row.
pub const ROW_BYTES: u64 = (WIDTH * size_of::<u32>()) as u64;
/// How often heat spreads.
pub const SWEEPS: usize = 4;
/// The plate is at least this many times the budget.
pub const TIMES_BUDGET: u64 = 4;

/// A launch names two tiles and two rows, which leaves most of the budget to the pager.
const TILES_IN_BUDGET: u64 = 16;
/// Bounds the host's copy of a tile.
const LARGEST_TILE: u64 = 64 << 20;

/// A plate, cut into tiles of whole rows.
#[derive(Clone, Copy, Debug)]
pub struct Plate {
    pub tiles: usize,
    pub tile_rows: usize,
}

impl Plate {
    /// The smallest plate of [`TIMES_BUDGET`] times `budget` bytes.
    pub fn for_budget(budget: u64) -> Plate {
        let tile_rows = (budget / TILES_IN_BUDGET).min(LARGEST_TILE).div_ceil(ROW_BYTES);
        let tiles = budget.saturating_mul(TIMES_BUDGET).div_ceil(tile_rows * ROW_BYTES);
        Plate { tiles: tiles as usize, tile_rows: tile_rows as usize }
    }

    pub fn rows(self) -> usize {
        self.tiles * self.tile_rows
    }

    pub fn tile_bytes(self) -> u64 {
        self.tile_rows as u64 * ROW_BYTES
    }

    pub fn bytes(self) -> u64 {
        self.tile_bytes().saturating_mul(self.tiles as u64)
    }
}

/// A cell's heat at the start. It is noise, so that no page can pass for another.
#[inline]
pub fn initial_heat(cell: usize) -> u32 {
    let spread = (cell as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((spread ^ (spread >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 34) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plate_is_four_budgets_and_less_than_a_tile_more() {
        for budget in [16 << 20, (16 << 20) + 1, 123_456_789, 12 << 30, (80 << 30) - 1] {
            let plate = Plate::for_budget(budget);
            assert!((4 * budget..4 * budget + plate.tile_bytes()).contains(&plate.bytes()), "{budget}");
            assert!(plate.tile_bytes() < budget / 15, "{budget}");
        }
    }
}
