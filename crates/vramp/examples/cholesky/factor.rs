//! The algorithm: A = L L^T, in place, as tasks in program order.

use vramp::{Result, Tasks};

use crate::kernels::Kernels;
use crate::matrix::Matrix;

/// Submits the factorisation. It finishes a square of `block` by `block` tiles before it turns to the
/// next, so each tile that is fetched serves several products, and the copies hide behind them.
pub fn factor(tasks: &Tasks, kernels: &'static dyn Kernels, a: &Matrix, block: usize) -> Result<()> {
    let potrf = |k: usize| {
        let data = (a[(k, k)].read_write(), a.bad_minors.read_write());
        tasks.task("potrf").run(data, move |frame, (tile, minors)| kernels.potrf(frame, tile, minors, k))
    };
    let trsm = |i: usize, k: usize| {
        let data = (a[(k, k)].read(), a[(i, k)].read_write());
        tasks.task("trsm").run(data, move |frame, (l, tile)| kernels.trsm(frame, l, tile))
    };
    let syrk = |i: usize, k: usize| {
        let data = (a[(i, k)].read(), a[(i, i)].read_write());
        tasks.task("syrk").run(data, move |frame, (l, tile)| kernels.syrk(frame, l, tile))
    };
    let gemm = |i: usize, j: usize, k: usize| {
        let data = (a[(i, k)].read(), a[(j, k)].read(), a[(i, j)].read_write());
        tasks.task("gemm").run(data, move |frame, (l, r, tile)| kernels.gemm(frame, l, r, tile))
    };

    for left in (0..a.count).step_by(block) {
        for top in (left..a.count).step_by(block) {
            let (right, bottom) = (a.count.min(left + block), a.count.min(top + block));
            for k in 0..right {
                if k >= left {
                    if top == left {
                        potrf(k)?;
                    }
                    (top.max(k + 1)..bottom).try_for_each(|i| trsm(i, k))?;
                }
                for j in left.max(k + 1)..right {
                    (top.max(j)..bottom).try_for_each(|i| if i == j { syrk(i, k) } else { gemm(i, j, k) })?;
                }
            }
        }
    }
    Ok(())
}
