//! Traces that no sensible program leaves give figures or an error, and soon.

use vramp_plan::policy::Policy;
use vramp_plan::replay::{Link, Setup, optimal_bytes_in, replay};
use vramp_plan::trace::limits::{MAX_LIVE_BYTES, MAX_NANOS, MAX_STREAMS};
use vramp_plan::trace::{Event, Trace, Used};

use crate::jobs;
use crate::program::{MIB, Program, run};

const POLICIES: [Policy; 2] = [Policy::Predict, Policy::Lru];

#[test]
fn a_buffer_larger_than_any_heap_is_refused() {
    for bytes in [3 << 40, MAX_LIVE_BYTES] {
        let mut program = Program::default();
        program.filled(1, bytes);
        for vram in [None, Some(16 * MIB), Some(u64::MAX)] {
            let error = replay(&program.trace, Setup { vram, ..Setup::default() }).unwrap_err();
            assert!(error.to_string().starts_with("event 0 finds no room"), "{error}");
        }
        assert_eq!(optimal_bytes_in(&program.trace, 16 * MIB), 0);
    }
}

#[test]
fn years_of_device_and_host_time_add_up() {
    let mut trace = jobs::stencil().trace;
    let each = MAX_NANOS / trace.events.len() as u64;
    for event in &mut trace.events {
        if let Event::Launch { nanos, .. } | Event::Think { nanos } = event {
            *nanos = each;
        }
    }
    let least = (trace.launches() * each) as f64 / 1e9;
    for policy in POLICIES {
        let seconds = run(&trace, 1024 * MIB, policy).seconds;
        assert!((least..least * 2.01).contains(&seconds), "{policy}: {seconds}");
    }
}

#[test]
fn the_slowest_and_the_fastest_links_bound_the_time() {
    let trace = jobs::stencil().trace;
    for (one_way, both_ways) in [(1e7, 1e7), (1e13, 1e7), (1e7, 1e13), (1e13, 1e13)] {
        let setup = Setup { vram: Some(1024 * MIB), link: Link { one_way, both_ways }, ..Setup::default() };
        let found = replay(&trace, setup).unwrap();
        assert!(found.seconds >= found.counters.bytes_in as f64 / one_way, "{setup:?}: {}", found.seconds);
        assert!(found.link_seconds > 0.0 && found.link_seconds <= found.seconds, "{setup:?}");
    }
}

#[test]
fn a_chain_of_waits_through_the_most_streams_runs_in_order() {
    let mut program = Program::default();
    let buffers = program.filled(16, 8 * MIB);
    let mut trace = program.trace;
    for stream in 1..MAX_STREAMS as u32 {
        let buffer = (stream % 256 == 0).then(|| buffers[stream as usize / 256 % 16]);
        let uses = buffer.map(|buffer| Used { buffer, part: None }).into_iter().collect();
        trace.events.push(Event::Wait { stream, on: stream - 1, launches_back: 0 });
        trace.events.push(Event::Launch { operation: 0, stream, uses, nanos: 1_000_000 });
    }
    for policy in POLICIES {
        let found = run(&trace, 64 * MIB, policy);
        assert!(found.seconds >= (MAX_STREAMS - 1) as f64 / 1e3 && found.counters.bytes_in > 0, "{policy}");
    }
}

#[test]
fn waits_for_nothing_and_for_oneself_cost_nothing() {
    let mut trace = jobs::stencil().trace;
    let before = run(&trace, 1024 * MIB, Policy::Predict).seconds;
    let waits = [(0, 0, 0), (0, 1, 0), (1, 0, u32::MAX)];
    trace.events.extend(waits.map(|(stream, on, launches_back)| Event::Wait { stream, on, launches_back }));
    trace.events.push(Event::Sync { stream: Some(2) });
    assert_eq!(run(&trace, 1024 * MIB, Policy::Predict).seconds, before);
}

#[test]
fn empty_buffers_launches_and_traces_hold_nothing() {
    let mut program = Program::default();
    for _ in 0..100 {
        let buffers = program.filled(2, 0);
        program.launch("both", &buffers);
        program.launch("none", &[]);
        program.free(buffers[0]);
    }
    for trace in [program.trace, Trace::default()] {
        assert_eq!(run(&trace, 16 * MIB, Policy::Predict).counters.held.peak, 0);
        assert_eq!(optimal_bytes_in(&trace, 16 * MIB), 0);
    }
}

#[test]
fn launches_that_name_more_than_the_budget_run_from_host_memory() {
    for (count, bytes) in [(1, 2 << 30), (3, 64 * MIB), (4000, MIB / 2)] {
        let mut program = Program::default();
        let buffers: Vec<_> = (0..count).map(|_| program.allocate(bytes)).collect();
        (0..6).for_each(|_| program.launch("all", &buffers));
        for policy in POLICIES {
            let counters = run(&program.trace, 64 * MIB, policy).counters;
            assert_eq!(counters.launches_from_host, 6, "{policy}, {count} buffers");
            assert!(counters.held.peak <= 64 * MIB && counters.host.peak <= count * bytes, "{counters:?}");
        }
    }
}

#[test]
fn a_buffer_that_is_named_in_thousands_of_parts_pages_by_part() {
    let mut program = Program::default();
    let buffer = program.filled(1, 256 * MIB)[0];
    let mut trace = program.trace;
    for start in (0..4).flat_map(|_| (0..256 * MIB).step_by(50_000)) {
        let uses = vec![Used { buffer, part: Some(start..(start + 50_000).min(256 * MIB)) }];
        trace.events.push(Event::Launch { operation: 0, stream: 0, uses, nanos: 1000 });
    }
    let least = optimal_bytes_in(&trace, 128 * MIB);
    assert!((4 * 120 * MIB..4 * 136 * MIB).contains(&least), "{least}");
    for policy in POLICIES {
        let fetched = run(&trace, 128 * MIB, policy).counters.bytes_in;
        assert!((least..=4 * 264 * MIB).contains(&fetched), "{policy}: {fetched}");
    }
}
