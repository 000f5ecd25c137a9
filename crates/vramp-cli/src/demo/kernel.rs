//! The demo's kernel: one sweep of heat diffusion over one tile.
//!
//! A cell loses four eighths of its heat, and gains an eighth of each neighbour's. At an edge it
//! stands in for the missing neighbour. Heat is conserved exactly, so a wrong cell never fades away.

use std::slice;

use vramp_device::Kernel;

/// Arguments: the tile to write, the tile to read, the row above it, the row below it, the cells in
/// a row, and the rows in a tile. Any number of blocks does the whole tile.
pub static HEAT: Kernel = Kernel {
    name: "vramp_heat",
    source: &[include_str!("../../kernels/heat.cu")],
    ptx: include_str!("../../kernels/heat.ptx"),
    cpu: run,
};

unsafe fn run(args: &[u64]) {
    let &[next, tile, above, below, width, rows] = args else { panic!("the kernel takes six arguments") };
    let (width, cells) = (width as usize, (width * rows) as usize);
    // SAFETY: the launcher keeps all four mapped, and `next` is a buffer that no other work uses.
    let (next, tile, above, below) = unsafe {
        let read = |start: u64, cells| slice::from_raw_parts(start as *const u32, cells);
        let next = slice::from_raw_parts_mut(next as *mut u32, cells);
        (next, read(tile, cells), read(above, width), read(below, width))
    };
    let ups = [above].into_iter().chain(tile.chunks(width));
    let downs = tile.chunks(width).skip(1).chain([below]);
    for (((next, row), up), down) in next.chunks_mut(width).zip(tile.chunks(width)).zip(ups).zip(downs) {
        for x in 0..width {
            let gained =
                up[x] / 8 + down[x] / 8 + row[x.saturating_sub(1)] / 8 + row[(x + 1).min(width - 1)] / 8;
            next[x] = (row[x] - 4 * (row[x] / 8)).wrapping_add(gained);
        }
    }
}
