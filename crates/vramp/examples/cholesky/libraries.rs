//! cuBLAS and cuSOLVER, of CUDA 12 or 13, loaded at run time.

use std::ffi::c_int;
use std::ptr::null_mut;

use anyhow::Result;

use crate::common::cuda::{Cuda, Raw, open};
use crate::functions;

const LOWER: c_int = 0;
const RIGHT: c_int = 1;
const AS_IS: c_int = 0;
const TRANSPOSED: c_int = 1;
const NON_UNIT: c_int = 0;

functions!(Blas {
    fn cublasCreate_v2(handle: *mut Raw);
    fn cublasSetStream_v2(handle: Raw, stream: Raw);
    fn cublasDtrsm_v2(
        handle: Raw, side: c_int, fill: c_int, op: c_int, diagonal: c_int, m: c_int, n: c_int,
        alpha: &f64, a: *const f64, lda: c_int, b: *mut f64, ldb: c_int
    );
    fn cublasDsyrk_v2(
        handle: Raw, fill: c_int, op: c_int, n: c_int, k: c_int,
        alpha: &f64, a: *const f64, lda: c_int, beta: &f64, c: *mut f64, ldc: c_int
    );
    fn cublasDgemm_v2(
        handle: Raw, op_a: c_int, op_b: c_int, m: c_int, n: c_int, k: c_int,
        alpha: &f64, a: *const f64, lda: c_int, b: *const f64, ldb: c_int, beta: &f64, c: *mut f64, ldc: c_int
    );
});

functions!(Solver {
    fn cusolverDnCreate(handle: *mut Raw);
    fn cusolverDnSetStream(handle: Raw, stream: Raw);
    fn cusolverDnDpotrf_bufferSize(handle: Raw, fill: c_int, n: c_int, a: *mut f64, lda: c_int, words: *mut c_int);
    fn cusolverDnDpotrf(
        handle: Raw, fill: c_int, n: c_int, a: *mut f64, lda: c_int, work: *mut f64, words: c_int, info: *mut c_int
    );
});

/// The handles and the workspace of one stream. Tasks on different streams overlap, and so cannot share.
///
/// The unsafe methods queue work, whose tiles must have `side` squared entries and last until it has run.
pub struct Handles {
    blas: (Blas, Raw),
    solver: (Solver, Raw),
    workspace: (*mut f64, c_int),
    side: c_int,
}

// SAFETY: any thread may use a handle, one at a time.
unsafe impl Send for Handles {}

impl Handles {
    /// They are on the default stream at first. `tile` is any tile on the device.
    pub unsafe fn new(cuda: &Cuda, side: c_int, tile: *mut f64) -> Result<Handles> {
        let blas = Blas::find(open(&["libcublas.so.13", "libcublas.so.12"])?)?;
        // Its number is one behind CUDA's.
        let solver = Solver::find(open(&["libcusolver.so.12", "libcusolver.so.11"])?)?;
        let (mut blas, mut solver, mut words) = ((blas, null_mut()), (solver, null_mut()), 0);
        // SAFETY: the calls write their results.
        unsafe {
            blas.0.cublasCreate_v2(&mut blas.1)?;
            solver.0.cusolverDnCreate(&mut solver.1)?;
            solver.0.cusolverDnDpotrf_bufferSize(solver.1, LOWER, side, tile, side, &mut words)?;
        }
        Ok(Handles { blas, solver, workspace: (cuda.alloc(words as usize * 8)? as *mut f64, words), side })
    }

    /// `stream` must outlive their use.
    pub unsafe fn set_stream(&self, stream: Raw) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            self.blas.0.cublasSetStream_v2(self.blas.1, stream)?;
            self.solver.0.cusolverDnSetStream(self.solver.1, stream)
        }
    }

    pub unsafe fn potrf(&self, tile: *mut f64, info: *mut c_int) -> Result<()> {
        let ((solver, handle), (work, words), n) = (self.solver, self.workspace, self.side);
        // SAFETY: as the caller promises.
        unsafe { solver.cusolverDnDpotrf(handle, LOWER, n, tile, n, work, words, info) }
    }

    pub unsafe fn trsm(&self, l: *const f64, tile: *mut f64) -> Result<()> {
        let ((blas, handle), n) = (self.blas, self.side);
        // SAFETY: as the caller promises.
        unsafe { blas.cublasDtrsm_v2(handle, RIGHT, LOWER, TRANSPOSED, NON_UNIT, n, n, &1.0, l, n, tile, n) }
    }

    pub unsafe fn syrk(&self, l: *const f64, tile: *mut f64) -> Result<()> {
        let ((blas, handle), n) = (self.blas, self.side);
        // SAFETY: as the caller promises.
        unsafe { blas.cublasDsyrk_v2(handle, LOWER, AS_IS, n, n, &-1.0, l, n, &1.0, tile, n) }
    }

    pub unsafe fn gemm(&self, l: *const f64, r: *const f64, tile: *mut f64) -> Result<()> {
        let ((blas, handle), n) = (self.blas, self.side);
        // SAFETY: as the caller promises.
        unsafe { blas.cublasDgemm_v2(handle, AS_IS, TRANSPOSED, n, n, n, &-1.0, l, n, r, n, &1.0, tile, n) }
    }
}
