//! What a back end must do to tiles, which are square, column-major and all of one size.

use vramp::tasks::{DeviceSlice, DeviceSliceMut, Frame, Outcome};

pub type In<'a> = DeviceSlice<'a, f64>;
pub type Out<'a> = DeviceSliceMut<'a, f64>;

/// A product of a tile and part of a vector.
#[derive(Clone, Copy)]
pub struct Product {
    /// Only entries whose row less their column is at least this count.
    pub below: i32,
    pub is_transposed: bool,
    /// Where the parts of `x` and `y` start.
    pub from: usize,
    pub to: usize,
}

/// Of a tile on the diagonal, only the lower triangle matters.
pub trait Kernels: Sync {
    /// Fills the tile that starts at `row` and `column` of a positive definite matrix of order `n`.
    fn generate(&self, frame: &Frame, tile: Out, row: usize, column: usize, n: usize) -> Outcome;
    /// `y += tile x`
    fn multiply(&self, frame: &Frame, tile: In, product: Product, x: In, y: Out) -> Outcome;
    /// Factors the tile. `minors[k]` becomes the order of its first minor that is not positive, or 0.
    fn potrf(&self, frame: &Frame, tile: Out, minors: DeviceSliceMut<i32>, k: usize) -> Outcome;
    /// `tile = tile l^-T`
    fn trsm(&self, frame: &Frame, l: In, tile: Out) -> Outcome;
    /// `tile -= l l^T`
    fn syrk(&self, frame: &Frame, l: In, tile: Out) -> Outcome;
    /// `tile -= l r^T`
    fn gemm(&self, frame: &Frame, l: In, r: In, tile: Out) -> Outcome;
}
