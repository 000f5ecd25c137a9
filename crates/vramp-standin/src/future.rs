//! Entry points that no CUDA header has, as a driver newer than vramp would.

use crate::abi::Out;

entry_points! {
    // It has arguments in both kinds of register and on the stack, and weighs each by its place.
    #[since(13000)]
    fn cuMadeUpSum(sum: Out<u64>, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, x: f64, y: f64) {
        let terms = [a, b, c, d, e, f, g, h, x as u64, y as u64];
        sum.set(terms.into_iter().fold(0, |sum: u64, term| sum.wrapping_mul(10).wrapping_add(term)))
    }

    #[since(99000)]
    fn cuInit_v99(_flags: u32) {
        Ok(())
    }
}
