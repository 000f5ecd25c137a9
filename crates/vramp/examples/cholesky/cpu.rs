//! Plain kernels for the CPU back end.

use vramp::tasks::{DeviceSliceMut, Frame, Outcome};

use crate::kernels::{In, Kernels, Out, Product};

pub struct Cpu {
    pub side: usize,
}

/// `y -= factor x`
fn subtract(y: &mut [f64], factor: f64, x: &[f64]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y -= factor * x);
}

impl Kernels for Cpu {
    fn generate(&self, _: &Frame, mut tile: Out, row: usize, column: usize, n: usize) -> Outcome {
        for (at, entry) in tile.as_mut_slice()?.iter_mut().enumerate() {
            let (r, c) = ((row + at % self.side) as u64, (column + at / self.side) as u64);
            let bits =
                (0..2).fold(r << 32 | c, |bits, _| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let size = 0.5 + (bits >> 40) as f64 / f64::from(1 << 25);
            *entry = if r == c { n as f64 } else { [size, -size][(bits >> 39 & 1) as usize] };
        }
        Ok(())
    }

    fn multiply(&self, _: &Frame, tile: In, product: Product, x: In, mut y: Out) -> Outcome {
        let (x, y) = (&x.as_slice()?[product.from..], &mut y.as_mut_slice()?[product.to..]);
        for (c, column) in tile.as_slice()?.chunks(self.side).enumerate() {
            for (r, entry) in column.iter().enumerate().skip(c.saturating_add_signed(product.below as isize))
            {
                let (from, to) = if product.is_transposed { (r, c) } else { (c, r) };
                y[to] += entry * x[from];
            }
        }
        Ok(())
    }

    fn potrf(&self, _: &Frame, mut tile: Out, mut minors: DeviceSliceMut<i32>, k: usize) -> Outcome {
        let (side, tile, minor) = (self.side, tile.as_mut_slice()?, &mut minors.as_mut_slice()?[k]);
        *minor = 0;
        for c in 0..side {
            let (done, rest) = tile.split_at_mut(c * side);
            let column = &mut rest[c..side];
            done.chunks(side).for_each(|earlier| subtract(column, earlier[c], &earlier[c..]));
            if column[0].is_nan() || column[0] <= 0.0 {
                *minor = c as i32 + 1;
                break;
            }
            let root = column[0].sqrt();
            column.iter_mut().for_each(|entry| *entry /= root);
        }
        Ok(())
    }

    fn trsm(&self, _: &Frame, l: In, mut tile: Out) -> Outcome {
        let (side, l, tile) = (self.side, l.as_slice()?, tile.as_mut_slice()?);
        for c in 0..side {
            let (done, rest) = tile.split_at_mut(c * side);
            let column = &mut rest[..side];
            done.chunks(side).zip(l.chunks(side)).for_each(|(earlier, l)| subtract(column, l[c], earlier));
            column.iter_mut().for_each(|entry| *entry /= l[c * side + c]);
        }
        Ok(())
    }

    fn syrk(&self, frame: &Frame, l: In, tile: Out) -> Outcome {
        self.gemm(frame, l, l, tile)
    }

    fn gemm(&self, _: &Frame, l: In, r: In, mut tile: Out) -> Outcome {
        let (side, l, r) = (self.side, l.as_slice()?, r.as_slice()?);
        for (c, column) in tile.as_mut_slice()?.chunks_mut(side).enumerate() {
            l.chunks(side).zip(r.chunks(side)).for_each(|(l, r)| subtract(column, r[c], l));
        }
        Ok(())
    }
}
