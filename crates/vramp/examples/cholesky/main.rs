//! Factors a matrix that may be larger than the VRAM budget, and checks the result. The algorithm is
//! in `factor.rs`. On a GPU it needs cuBLAS and cuSOLVER; without one it runs on the CPU back end.
//!
//!     cargo run --release -p vramp --example cholesky -- --budget 0.25

#[path = "../common/mod.rs"]
mod common;
mod cpu;
mod factor;
mod gpu;
mod kernels;
mod libraries;
mod matrix;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use clap::{Parser, value_parser};
use kernels::Kernels;
use matrix::Matrix;
use serde_json::{Value, json};
use vramp::{Device, Tasks};

/// Rounding leaves about 1e-15, and one lost update more than 1e-8.
const LARGEST_RESIDUAL: f64 = 1e-12;
const LEAST_BUDGET: u64 = 16 << 20;

/// Tiled Cholesky factorisation in f64.
#[derive(Parser)]
struct Options {
    /// The order of the matrix, a multiple of the tile's [default: 16 tiles]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1 << 20))]
    n: Option<u32>,
    /// The side of a tile [default: 2048 on a GPU, or else 192]
    #[arg(long, value_parser = value_parser!(u32).range(1..=1 << 15))]
    tile: Option<u32>,
    /// The side, in tiles, of the squares that are finished one after another
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    block: u32,
    /// The VRAM budget as a share of the stored tiles, such as 0.25 [default: what is free]
    #[arg(long, value_name = "SHARE")]
    budget: Option<f64>,
    /// Make the tiles temporaries, with no host memory of the program's
    #[arg(long)]
    temporaries: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn run(options: &Options) -> Result<Value> {
    let is_gpu = common::choose_backend()?;
    let side = options.tile.unwrap_or(if is_gpu { 2048 } else { 192 }) as usize;
    let n = options.n.map_or(16 * side, |n| n as usize);
    ensure!(n.is_multiple_of(side), "--n {n} is not a multiple of --tile {side}; change either");
    ensure!(n / side <= 1024, "--n {n} is more than 1024 tiles of {side}; raise --tile");
    let stored_bytes = n * (n + side) / 2 * size_of::<f64>();
    if let Some(share) = options.budget {
        ensure!(
            share > 0.0 && share.is_finite(),
            "--budget {share} is no share; give one above 0, such as 0.25"
        );
        let budget = (stored_bytes as f64 * share) as u64;
        if budget < LEAST_BUDGET {
            eprintln!("the budget is {} MiB instead, the least that vramp takes", LEAST_BUDGET >> 20);
        }
        vramp::configure("vram", budget.max(LEAST_BUDGET).to_string())?;
    }
    let (device, tasks) = (Device::new(0)?, Tasks::new()?);
    let kernels: &'static dyn Kernels = match is_gpu {
        true => Box::leak(Box::new(gpu::Gpu::new(device, side)?)),
        false => Box::leak(Box::new(cpu::Cpu { side })),
    };
    let a = Matrix::generate(&tasks, kernels, n, side, options.temporaries)?;
    tasks.wait()?;

    let moved = || -> Result<[u64; 2]> {
        let (copied, paged) = (tasks.stats()?, device.stats()?);
        Ok([copied.bytes_to_device + paged.bytes_in, copied.bytes_to_host + paged.bytes_out])
    };
    let (before, start) = (moved()?, Instant::now());
    factor::factor(&tasks, kernels, &a, options.block as usize)?;
    tasks.wait()?;
    let (seconds, after) = (start.elapsed().as_secs_f64(), moved()?);

    if let Some((k, minor)) = a.bad_minors.to_vec()?.into_iter().enumerate().find(|&(_, minor)| minor != 0) {
        bail!("the matrix is not positive definite: potrf gave {minor} for tile ({k}, {k})");
    }
    let residual = a.residual(&tasks)?;
    Ok(json!({
        "backend": vramp::backend()?,
        "n": n,
        "stored_bytes": stored_bytes,
        "peak_held_bytes": device.stats()?.peak_held_bytes,
        "bytes_in": after[0] - before[0],
        "bytes_out": after[1] - before[1],
        "seconds": seconds,
        "tflops": (n as f64).powi(3) / 3e12 / seconds,
        "residual": residual,
        "correct": residual < LARGEST_RESIDUAL,
    }))
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::report(run(&options), options.json)
}
