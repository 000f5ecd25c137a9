//! Lays the doctor's findings out for people. Errors are not here: they go to stderr.

use vramp_plan::size::Bytes;

use super::Report;
use super::devices::Gpu;
use super::host::Host;
use super::link::speed;
use super::problems::Severity;
use crate::output::row;

/// The whole report.
pub fn report(report: &Report) -> String {
    let driver = report.cuda_version.as_ref().map(|version| format!("found, for CUDA {version}"));
    let driver = driver.or(report.hip_version.as_ref().map(|version| format!("found, for HIP {version}")));
    let mut text = row("vramp", report.version);
    text += &row("Library", report.preload_library.as_deref().unwrap_or("does not load"));
    text += &row("Driver", driver.as_deref().unwrap_or("none"));
    text.extend(report.devices.iter().map(gpu));
    text += &host(&report.host);
    text += "\n";
    text.extend(report.problems.of(Severity::Warning).map(|warning| row("Warning", warning)));
    text + &row(
        "Result",
        if report.ok { "`vramp run` can work here" } else { "`vramp run` cannot work here" },
    )
}

fn gpu(gpu: &Gpu) -> String {
    let mut budget = format!("{} by default", Bytes(gpu.default_budget_bytes));
    if gpu.budget_bytes != gpu.default_budget_bytes {
        budget = format!("{} from VRAMP_VRAM, {budget}", Bytes(gpu.budget_bytes));
    }
    let link = gpu.link.as_ref().map(|link| {
        let [inward, outward, both] =
            [link.in_bytes_per_second, link.out_bytes_per_second, link.both_bytes_per_second].map(speed);
        format!("{inward} in, {outward} out, {both} both at once (timed on {})", Bytes(link.probe_bytes))
    });
    [
        row(&format!("GPU {}", gpu.index), &gpu.name),
        row("  Memory", format_args!("{}, {} free", Bytes(gpu.total_bytes), Bytes(gpu.free_bytes))),
        row("  Granularity", Bytes(gpu.granularity_bytes)),
        row("  Budget", budget),
        row("  Host frames", if gpu.host_frames { "work" } else { "do not work" }),
        row("  Link", link.as_deref().unwrap_or("not measured")),
    ]
    .concat()
}

fn host(host: &Host) -> String {
    let cgroup = host.cgroup_limit_bytes.map(|limit| Bytes(limit).to_string());
    [
        row(
            "Host memory",
            format_args!("{}, {} available", Bytes(host.ram_bytes), Bytes(host.available_bytes)),
        ),
        row("  Cgroup limit", cgroup.as_deref().unwrap_or("none")),
        row("  For paging", format_args!("up to {}", Bytes(host.host_limit_bytes))),
    ]
    .concat()
}
