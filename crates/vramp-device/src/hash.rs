//! A keyed, position-dependent 128-bit hash of device memory, which tells whether a page changed.
//!
//! Each 16-byte cell goes through a Feistel permutation keyed by the key and the cell's position,
//! and the results are summed, so threads may work in any order. A change to one cell always
//! changes the sum. It guards against accidents, not against someone who knows the key.

use crate::Kernel;

/// The hash reads memory in cells of this many bytes.
pub const CELL: u64 = 16;

/// Arguments: the frame's address, the first cell, the number of cells, two key words, and the
/// address of a pair of words for each block. The cells' hash is added to the sum of those pairs.
pub static KERNEL: Kernel = Kernel {
    name: "vramp_hash",
    source: &[include_str!("../kernels/hash.cu")],
    ptx: include_str!("../kernels/hash.ptx"),
    cpu: run,
};

fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Hashes `cells`, which start at position `first` of their frame.
pub fn of_cells(cells: &[[u64; 2]], first: u64, key: [u64; 2]) -> [u64; 2] {
    cells.iter().zip(first..).fold([0, 0], |sum: [u64; 2], (cell, position)| {
        let mut left = cell[0] ^ mix(key[0].wrapping_add(position));
        let mut right = cell[1] ^ mix(key[1].wrapping_add(position));
        left ^= mix(right.wrapping_add(key[0]));
        right ^= mix(left.wrapping_add(key[1]));
        left ^= mix(right ^ key[0]);
        right ^= mix(left ^ key[1]);
        [sum[0].wrapping_add(left), sum[1].wrapping_add(right)]
    })
}

unsafe fn run(args: &[u64]) {
    let &[frame, first, count, key0, key1, sum] = args else { panic!("the hash takes six arguments") };
    // SAFETY: the launcher keeps the cells and the sum mapped, and no other stream writes them.
    let (cells, sum) = unsafe {
        let start = (frame + first * CELL) as *const [u64; 2];
        (std::slice::from_raw_parts(start, count as usize), &mut *(sum as *mut [u64; 2]))
    };
    let part = of_cells(cells, first, [key0, key1]);
    *sum = [sum[0].wrapping_add(part[0]), sum[1].wrapping_add(part[1])];
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: [u64; 2] = [0x1234, 0x9876];

    #[test]
    fn swapped_words_and_flipped_signs_change_the_hash() {
        let cells: Vec<[u64; 2]> = (0..64).map(|i| [i, i + 100]).collect();
        let edits: [fn(&mut [[u64; 2]]); 4] = [
            |cells| cells.swap(3, 40),
            |cells| cells[7].swap(0, 1),
            |cells| cells[..2].iter_mut().for_each(|cell| cell[0] ^= 1 << 63),
            |cells| cells.iter_mut().flatten().for_each(|word| *word ^= 0x8000_0000_8000_0000),
        ];
        for edit in edits {
            let mut edited = cells.clone();
            edit(&mut edited);
            let (before, after) = (of_cells(&cells, 0, KEY), of_cells(&edited, 0, KEY));
            assert!(before[0] != after[0] && before[1] != after[1]);
        }
    }

    #[test]
    fn zeros_hash_by_position_length_and_key() {
        let hash = of_cells(&[[0; 2]; 4], 0, KEY);
        assert_ne!(hash, of_cells(&[[0; 2]; 4], 1, KEY));
        assert_ne!(hash, of_cells(&[[0; 2]; 5], 0, KEY));
        assert_ne!(hash, of_cells(&[[0; 2]; 4], 0, [1, 2]));
    }
}
