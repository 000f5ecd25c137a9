//! What the examples share: the choice of a device, and a way to launch kernels without a toolkit.

#![allow(dead_code, reason = "no example uses all of it")]

pub mod cuda;

use std::process::ExitCode;

use anyhow::Result;
use vramp::Device;

/// Turns to the CPU back end if there is no GPU and the user asked for none. Says whether it is a GPU.
pub fn choose_backend() -> Result<bool> {
    if std::env::var_os("VRAMP_BACKEND").is_none() && Device::count().is_err() {
        eprintln!("running on the CPU back end, for want of a GPU; VRAMP_BACKEND=cuda says why");
        vramp::configure("backend", "cpu")?;
    }
    Ok(vramp::backend()? == "cuda")
}

/// Prints an example's figures, and gives its exit status, which is 0 only if they say `correct`.
pub fn report(figures: Result<serde_json::Value>, as_json: bool) -> ExitCode {
    let Ok(figures) = figures.inspect_err(|error| eprintln!("error: {error:#}")) else {
        return ExitCode::FAILURE;
    };
    match figures.as_object() {
        Some(fields) if !as_json => fields.iter().for_each(|(name, value)| println!("{name:<24}{value}")),
        _ => println!("{figures}"),
    }
    if figures["correct"] == true {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: the result is wrong: {figures}");
    ExitCode::FAILURE
}

/// The middle one of some times.
pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
