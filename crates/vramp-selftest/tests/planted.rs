//! The suite has teeth: it passes the CPU back end, and fails one with a planted fault in the right case.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use vramp_device::cpu::CpuDevice;
use vramp_device::{Addr, Device, Event, Frame, Info, Kernel, Key, Result, Stream, StreamInfo, Tier};
use vramp_selftest::{Outcome, Progress, Verdict};

struct Planted {
    cpu: CpuDevice,
    fault: String,
    /// The first frame that each address had.
    first_frames: Mutex<HashMap<Addr, Frame>>,
}

/// The methods after the arrow are unsafe.
macro_rules! unchanged {
    ($($name:ident($($arg:ident: $type:ty),*) -> $out:ty;)* => $($risky:ident($($each:ident: $kind:ty),*) -> $gives:ty;)*) => {
        $(fn $name(&self, $($arg: $type),*) -> $out { Device::$name(&self.cpu, $($arg),*) })*
        // SAFETY: the caller's promises are passed on.
        $(unsafe fn $risky(&self, $($each: $kind),*) -> $gives { unsafe { Device::$risky(&self.cpu, $($each),*) } })*
    };
}

impl Device for Planted {
    unchanged! {
        info() -> &Info;
        reserve(len: u64, align: u64) -> Result<Addr>;
        create_frame(tier: Tier, len: u64) -> Result<Frame>;
        create_shared(len: u64) -> Result<(Addr, Key)>;
        open_shared(key: &Key, len: u64) -> Result<Addr>;
        create_mailbox(len: u64) -> Result<Addr>;
        create_stream() -> Result<Stream>;
        load(kernel: &'static Kernel) -> Result<()>;
        =>
        destroy_frame(frame: Frame) -> Result<()>;
        export_frame(frame: Frame) -> Result<std::os::fd::OwnedFd>;
        unmap(start: Addr, len: u64) -> Result<()>;
        destroy_mailbox(start: Addr, len: u64) -> Result<()>;
        destroy_stream(stream: Stream) -> Result<()>;
        describe_stream(stream: Stream) -> Result<StreamInfo>;
        synchronize(stream: Stream) -> Result<()>;
        create_event(stream: Stream) -> Result<Event>;
        create_timer(stream: Stream) -> Result<Event>;
        elapsed(from: Event, to: Event) -> Result<i64>;
        destroy_event(event: Event) -> Result<()>;
        record(event: Event, stream: Stream) -> Result<()>;
        wait(stream: Stream, event: Event) -> Result<()>;
        is_complete(event: Event) -> Result<bool>;
        upload(to: Addr, bytes: &[u8], stream: Stream) -> Result<()>;
        download(bytes: &mut [u8], from: Addr, stream: Stream) -> Result<()>;
    }

    fn free_memory(&self) -> Result<u64> {
        match self.fault.as_str() {
            "crash" => std::process::abort(),
            "hang" => std::thread::sleep(Duration::from_secs(600)),
            _ => {}
        }
        self.cpu.free_memory()
    }

    unsafe fn unreserve(&self, start: Addr, len: u64) -> Result<()> {
        self.first_frames.lock().unwrap().retain(|at, _| !(start..start + len).contains(at));
        // SAFETY: the caller's promises are passed on.
        unsafe { self.cpu.unreserve(start, len) }
    }

    unsafe fn map(&self, start: Addr, frames: &[Frame], frame_len: u64) -> Result<()> {
        let mut frames = frames.to_vec();
        if self.fault == "stale mapping" {
            frames[0] = *self.first_frames.lock().unwrap().entry(start).or_insert(frames[0]);
        }
        // SAFETY: the back end checks the frames.
        unsafe { self.cpu.map(start, &frames, frame_len) }
    }

    unsafe fn copy(&self, to: Addr, from: Addr, len: u64, stream: Stream) -> Result<()> {
        let len = if self.fault == "short copy" { len & !3 } else { len };
        // SAFETY: the caller's promises are passed on, for no more bytes.
        unsafe { self.cpu.copy(to, from, len, stream) }
    }

    unsafe fn launch(&self, kernel: &'static Kernel, blocks: u32, args: &[u64], on: Stream) -> Result<()> {
        if self.fault == "lost kernel" && kernel.name.ends_with("bfloat16") {
            return Ok(());
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { self.cpu.launch(kernel, blocks, args, on) }
    }
}

/// The outcomes up to the case after the first that fails.
fn run(fault: &str, limit: u64) -> Vec<Outcome> {
    let worker = || {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env("PLANTED", fault);
        command
    };
    let mut outcomes: Vec<Outcome> = Vec::new();
    let tell = |progress| {
        let is_last = outcomes.last().is_some_and(|it| matches!(it.verdict, Verdict::Failed(_)));
        if let Progress::Ended(outcome) = progress {
            outcomes.push(outcome);
        }
        if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    vramp_selftest::run(worker, Duration::from_secs(limit), tell).unwrap();
    outcomes
}

fn main() {
    if let Ok(fault) = std::env::var("PLANTED") {
        let cpu = CpuDevice::new(1 << 30, 256 << 10).unwrap();
        return vramp_selftest::serve(|| {
            Ok(Arc::new(Planted { cpu, fault, first_frames: Mutex::default() }))
        });
    }
    if std::env::args().any(|argument| argument == "--list") {
        return;
    }
    let no_graphs = Verdict::Skipped("the cpu back end has no graphs".into());
    for Outcome { name, verdict, .. } in run("none", 60) {
        let needs_graphs = name.contains("graph") || name.contains("scopes");
        assert_eq!(&verdict, if needs_graphs { &no_graphs } else { &Verdict::Passed }, "{name}");
    }
    for (fault, limit, case, words) in [
        ("stale mapping", 60, "memory: remapping", "mapping 2, read by a copy: byte"),
        ("short copy", 60, "memory: copies", "a copy of 1 bytes: byte 0"),
        ("lost kernel", 60, "kernels: reductions", "sum of bfloat16"),
        ("crash", 60, "device: description", "crashed (signal: 6"),
        ("hang", 10, "device: description", "hung for 10 s"),
    ] {
        let outcomes = run(fault, limit);
        let [.., failed, next] = &outcomes[..] else { panic!("{fault}: {outcomes:?}") };
        let is_named = matches!(&failed.verdict, Verdict::Failed(cause) if cause.contains(words));
        assert!(failed.name == case && is_named, "{fault}: {outcomes:?}");
        assert!(fault == "stale mapping" || next.verdict == Verdict::Passed, "after {fault}: {next:?}");
    }
}
