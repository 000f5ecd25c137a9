//! PyTorch snapshots: those that `fixtures/make.py` writes, and pickles put together here.

use std::io::{self, Read};

use vramp_plan::trace::limits::MAX_NESTING;
use vramp_plan::trace::{Format, PassedOver, Recording, Tally, Trace, read};

use crate::{allocate, assert_refused, free, gzip};

pub const PROTOCOLS: [&[u8]; 4] = [
    include_bytes!("fixtures/protocol2.pickle"),
    include_bytes!("fixtures/protocol3.pickle"),
    include_bytes!("fixtures/protocol4.pickle"),
    include_bytes!("fixtures/protocol5.pickle"),
];

fn text(text: &str) -> Vec<u8> {
    [&[0x8c, text.len() as u8], text.as_bytes()].concat()
}

pub fn event(action: &str, address: i32, size: i32) -> Vec<u8> {
    let number = |key, value: i32| [&text(key)[..], b"J", &value.to_le_bytes()].concat();
    let fields =
        [text("action"), text(action), number("addr", address), number("size", size), number("stream", 0)];
    [b"}(", &fields.concat()[..], b"u"].concat()
}

/// A snapshot whose `device_traces` list holds whatever `devices` pushes.
fn with_devices(devices: &[u8]) -> Vec<u8> {
    [b"\x80\x04}", &text("device_traces")[..], b"](", devices, b"es."].concat()
}

pub fn with_events(events: &[Vec<u8>]) -> Vec<u8> {
    with_devices(&[b"](", &events.concat()[..], b"e"].concat())
}

#[test]
fn every_protocol_gives_the_same_recording() {
    let expected = Recording {
        format: Format::PyTorchSnapshot,
        devices: vec![
            (1, Trace::from(vec![allocate(300, 0), allocate(100, 1), free(0, 0), allocate(9, 1)])),
            (2, Trace::from(vec![allocate(5 << 30, 0)])),
        ],
        passed_over: PassedOver {
            unmatched_frees: Tally { count: 1, bytes: 40 },
            untraced_blocks: Tally { count: 1, bytes: 700 },
            failed_allocations: Tally { count: 1, bytes: 1 << 40 },
            ..PassedOver::default()
        },
    };
    for file in PROTOCOLS {
        assert_eq!(read(file).unwrap(), expected);
        assert_eq!(read(&gzip(file)[..]).unwrap(), expected);
    }
}

#[test]
fn without_completions_a_block_ends_at_the_request() {
    let file = with_events(&[event("alloc", 64, 5), event("free_requested", 64, 5), event("alloc", 128, 3)]);
    assert_eq!(read(&file[..]).unwrap().devices[0].1.events, [allocate(5, 0), free(0, 0), allocate(3, 0)]);
}

#[test]
fn missing_frees_and_unknown_actions_are_counted() {
    let file = with_events(&[event("alloc", 64, 5), event("teleport", 64, 5), event("alloc", 64, 3)]);
    let recording = read(&file[..]).unwrap();
    assert_eq!(recording.devices[0].1.events, [allocate(5, 0), free(0, 0), allocate(3, 0)]);
    assert_eq!(recording.passed_over.missing_frees, Tally { count: 1, bytes: 5 });
    assert_eq!(recording.passed_over.unknown_events, 1);
}

#[test]
fn opcodes_that_run_code_are_refused_by_name() {
    assert_refused(b"\x80\x02cbuiltins\nprint\n)R.", "byte 2 of the pickle: opcode GLOBAL");
    assert_refused([b"\x80\x04", &text("builtins")[..], &text("print"), b"\x93."].concat(), "STACK_GLOBAL");
    assert_refused(b"\x80\x04))R.", "byte 4 of the pickle: opcode REDUCE");
}

#[test]
fn other_pickles_are_told_from_snapshots() {
    assert_refused(b"\x80\x04].", "memory_snapshot()");
    assert_refused(b"\x80\x04}.", "no `device_traces`");
    assert_refused(b"\x80\x06}.", "protocol 6");
    assert_refused(with_events(&[]), "_record_memory_history");
    assert_refused(
        with_events(&[event("alloc", 0, 1), event("alloc", 64, -1)]),
        "device_traces[0][1]: `size`",
    );
    assert_refused([PROTOCOLS[0], PROTOCOLS[0]].concat(), "more data follows");
}

#[test]
fn shared_objects_are_not_expanded() {
    // Each tuple holds the one before it twice: 2^50 leaves, under a key that is never read.
    let mut frames = b"(]\x94".to_vec();
    (0..50).for_each(|slot| frames.extend([b'h', slot, b'h', slot, 0x86, 0x94]));
    let event = [&event("alloc", 64, 5)[..], &text("frames"), &frames, b"ts"].concat();
    assert_eq!(read(&with_events(&[event])[..]).unwrap().devices[0].1.events, [allocate(5, 0)]);
}

#[test]
fn a_small_file_cannot_list_a_billion_events() {
    let device = [b"]\x94(", &event("alloc", 64, 5)[..], b"\x94", &b"h\x01".repeat(40_000), b"e"].concat();
    assert_refused(with_devices(&[device, b"h\x00".repeat(25_000)].concat()), "over and over");
}

#[test]
fn nesting_is_limited() {
    let nested = |depth| [&b"\x80\x04"[..], &b"]".repeat(depth), &b"a".repeat(depth - 1), b"."].concat();
    assert_refused(nested(MAX_NESTING.into()), "it is a list");
    assert_refused(nested(usize::from(MAX_NESTING) + 1), "nest deeper");
}

#[test]
fn endless_input_is_refused_before_the_size_limit() {
    for (start, byte, words) in
        [(&b"\x80\x04"[..], b'(', "nest deeper"), (b"", 0, "neither"), (b"", b'\n', "neither")]
    {
        let message = read(start.chain(io::repeat(byte))).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
