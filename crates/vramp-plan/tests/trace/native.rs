//! vramp's own traces read back whole, cut anywhere, and never damaged.

use std::io::{self, Read};

use vramp_plan::trace::limits::{MAX_NAME_BYTES, MAX_OPERATIONS, MAX_STREAMS};
use vramp_plan::trace::{Event, Format, PassedOver, Recording, Trace, Used, VERSION, Writer, read, write};

use crate::{allocate, assert_refused, free, gzip};

/// Never to be written again: every later vramp must read these very bytes.
const VERSION_1: &[u8] = include_bytes!("fixtures/version1.vramp");
const HEADER_BYTES: usize = 12;

fn launch(operation: u32, stream: u32, uses: &[Used], nanos: u64) -> Event {
    Event::Launch { operation, stream, uses: uses.to_vec(), nanos }
}

fn whole(buffer: u32) -> Used {
    Used { buffer, part: None }
}

fn sample() -> Trace {
    let events = vec![
        allocate(5 << 30, 0),
        Event::Think { nanos: 1500 },
        allocate(300, 0),
        launch(0, 0, &[Used { buffer: 0, part: Some(128..1 << 32) }], 70_000_000),
        launch(1, 0, &[whole(1), whole(0)], 2500),
        Event::Wait { stream: 1, on: 0, launches_back: 1 },
        launch(1, 1, &[], 900),
        Event::Sync { stream: Some(1) },
        free(0, 1),
        Event::Sync { stream: None },
    ];
    Trace { events, operations: vec!["copy to device".into(), "añadir".into()] }
}

fn trace_of(file: &[u8]) -> (Trace, PassedOver) {
    let mut recording = read(file).unwrap();
    (recording.devices.remove(0).1, recording.passed_over)
}

fn block(records: &[u8]) -> Vec<u8> {
    let (len, mut crc) = (records.len() as u32, flate2::Crc::new());
    crc.update(records);
    [[len, !len, crc.sum()].map(u32::to_le_bytes).as_flattened(), records].concat()
}

fn file_of(records: &[u8]) -> Vec<u8> {
    [&VERSION_1[..HEADER_BYTES], &block(records)].concat()
}

fn random_trace(rng: &mut fastrand::Rng, steps: usize) -> Trace {
    let mut events = vec![allocate(1, 0), Event::Wait { stream: 1, on: 0, launches_back: 0 }];
    let (mut live, mut buffers, mut launches) = (vec![(0, 1)], 1, [0; 2]);
    for _ in 0..steps {
        let (stream, amount) = (rng.u32(..2), 1 + (rng.u64(..) >> rng.u32(24..64)));
        events.push(match rng.u8(..6) {
            0 => {
                live.push((buffers, amount));
                buffers += 1;
                allocate(amount, stream)
            }
            1 if live.len() > 1 => free(live.swap_remove(rng.usize(..live.len())).0, stream),
            2 => Event::Think { nanos: amount },
            3 => Event::Wait {
                stream: 1 - stream,
                on: stream,
                launches_back: rng.u32(..=launches[stream as usize]),
            },
            4 => Event::Sync { stream: rng.bool().then_some(stream) },
            _ => {
                launches[stream as usize] += 1;
                let named = rng.choose_multiple(live.iter().copied().rev().take(20), amount as usize % 5);
                let used =
                    |(buffer, bytes)| Used { buffer, part: rng.bool().then(|| rng.u64(..bytes)..bytes) };
                let uses: Vec<_> = named.into_iter().map(used).collect();
                launch(rng.u32(..2), stream, &uses, amount)
            }
        });
    }
    Trace { events, ..sample() }
}

#[test]
fn the_version_1_sample_reads() {
    let devices = vec![(0, sample())];
    let expected = Recording { format: Format::VrampTrace, devices, passed_over: PassedOver::default() };
    assert_eq!(read(VERSION_1).unwrap(), expected);
    assert_eq!(read(&gzip(VERSION_1)[..]).unwrap(), expected);
}

#[test]
fn what_is_written_reads_back() {
    // The longest takes several blocks.
    for (seed, steps) in (0..100).map(|seed| (seed, 200)).chain([(100, 400_000)]) {
        let trace = random_trace(&mut fastrand::Rng::with_seed(seed), steps);
        assert!(trace_of(&write(&trace)) == (trace, PassedOver::default()), "seed {seed}");
    }
}

#[test]
fn every_cut_past_the_header_reads_as_far_as_it_goes() {
    let untimed = |mut events: Vec<Event>| {
        for event in &mut events {
            if let Event::Launch { nanos, .. } = event {
                *nanos = 0;
            }
        }
        events
    };
    let (all, mut counts) = (untimed(sample().events), Vec::new());
    for end in 2..HEADER_BYTES {
        assert_refused(&VERSION_1[..end], "ends inside its header");
    }
    for end in HEADER_BYTES..VERSION_1.len() {
        let (trace, passed_over) = trace_of(&VERSION_1[..end]);
        counts.push(trace.events.len());
        assert!(passed_over.cut_short && all.starts_with(&untimed(trace.events)), "cut at {end}");
    }
    counts.dedup();
    assert_eq!(counts, Vec::from_iter(0..=all.len()));
}

#[test]
fn a_cut_gzip_file_reads_too() {
    let trace = random_trace(&mut fastrand::Rng::with_seed(1), 50_000);
    let packed = gzip(&write(&trace));
    let (start, passed_over) = trace_of(&packed[..packed.len() / 2]);
    assert!(
        passed_over.cut_short && (10_000..40_000).contains(&start.events.len()),
        "{}",
        start.events.len()
    );
    assert!(trace.events.starts_with(&start.events[..start.events.len() - 1]));
}

#[test]
fn a_missing_duration_is_the_median_of_the_operation_or_of_all() {
    let mut writer = Writer::default();
    let [a, b, c] = ["a", "b", "c"].map(|name| writer.operation(name));
    let launches = [a, a, a, b, b, a, c].map(|operation| writer.launch(operation, 0, &[]));
    launches
        .into_iter()
        .zip([900, 10, 20, 40, 50])
        .for_each(|(launch, nanos)| writer.duration(launch, nanos));
    let (trace, passed_over) = trace_of(&writer.take());
    assert_eq!(trace.events[5..], [launch(a, 0, &[], 20), launch(c, 0, &[], 40)]);
    assert_eq!(passed_over, PassedOver { cut_short: true, untimed_launches: 2, ..PassedOver::default() });
}

#[test]
fn a_newer_version_is_refused_by_its_number() {
    let newer = [&VERSION_1[..8], &(VERSION + 6).to_le_bytes(), &VERSION_1[HEADER_BYTES..]].concat();
    assert_refused(
        newer,
        &format!("format version {}, and this vramp reads up to version {VERSION}", VERSION + 6),
    );
}

#[test]
fn every_flipped_bit_is_refused_in_one_line() {
    for bit in 0..VERSION_1.len() * 8 {
        let mut file = VERSION_1.to_vec();
        file[bit / 8] ^= 1 << (bit % 8);
        let message = read(&file[..]).expect_err(&format!("bit {bit}")).to_string();
        assert!(!message.contains(char::is_control), "bit {bit}: {message}");
    }
}

#[test]
fn records_that_cannot_have_happened_are_refused() {
    const NAMED: &[u8] = &[3, 0];
    const ALLOCATED: &[u8] = &[1, 9, 0];
    const HUGE: &[u8] = &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    let cases: [(&[&[u8]], &str); 17] = [
        (&[&[0]], "no record has the tag 0"),
        (&[&[6], &[0xff; 9], &[2]], "more than 64 bits"),
        (&[&[2, 0, 0]], "never allocated"),
        (&[ALLOCATED, &[2, 0, 0, 2, 0, 0]], "buffer 0 was freed earlier"),
        (&[&[4, 0, 0, 0]], "operation 0 has not been named"),
        (&[NAMED, ALLOCATED, &[4, 0, 0, 1, 1, 5, 5]], "lies outside it"),
        (&[NAMED, ALLOCATED, &[4, 0, 0, 1, 1, 5], HUGE], "lies outside it"),
        (&[&[5, 0, 1]], "belongs to no launch"),
        (&[NAMED, &[4, 0, 0, 0, 5, 0, 1, 5, 0, 1]], "belongs to no launch"),
        (&[&[7, 0, 1, 1]], "reaches back past"),
        (&[&[3, 1, 0xff]], "not UTF-8"),
        (&[&[10, 9]], "more follows"),
        (&[&[3], HUGE], "limit of 4096 bytes in a name"),
        (&[&[1], HUGE, &[0]], "bytes live at once"),
        (&[&[6], HUGE], "nanoseconds"),
        (&[NAMED, &[4, 0, 0, 0, 5, 0], HUGE], "nanoseconds"),
        (&[NAMED, &[4, 0, 0], HUGE], "uses of buffers"),
    ];
    for (records, words) in cases {
        assert_refused(file_of(&records.concat()), words);
    }
    assert_refused([VERSION_1, VERSION_1].concat(), "more follows");
}

#[test]
fn altered_records_with_right_checksums_never_panic() {
    let records = write(&sample()).split_off(HEADER_BYTES + 12);
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..20_000 {
        let (mut rng, mut records) = (fastrand::Rng::with_seed(seed), records.clone());
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..records.len());
            records[at] = if rng.bool() { rng.u8(..) } else { rng.u8(..12) };
        }
        match read(&file_of(&records)[..]) {
            Ok(recording) => {
                accepted += 1;
                let trace = &recording.devices[0].1;
                assert_eq!(trace_of(&write(trace)).0, *trace, "seed {seed}");
            }
            Err(_) => refused += 1,
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}

#[test]
fn counts_are_limited() {
    let streams = (0..=MAX_STREAMS as u32).map(|stream| Event::Sync { stream: Some(stream) });
    assert_refused(write(&Vec::from_iter(streams).into()), "limit of 65536 streams");

    struct Endless(io::Cursor<Vec<u8>>);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
            self.0.read(buffer)
        }
    }
    let operations = Endless(io::Cursor::new(block(&[3, 0].repeat(1000))));
    let message = read(VERSION_1[..HEADER_BYTES].chain(operations)).unwrap_err().to_string();
    assert!(message.contains("limit of 1000000 operations"), "{message}");
}

#[test]
fn the_writer_keeps_within_the_limits() {
    let mut writer = Writer::default();
    writer.operation(&format!("x{}", "é".repeat(MAX_NAME_BYTES)));
    let added = (0..MAX_OPERATIONS).take_while(|_| !writer.is_full() && writer.operation("") > 0).count();
    let operations = trace_of(&writer.take()).0.operations;
    assert!(writer.is_full());
    assert_eq!((operations.len(), operations[0].len()), (added + 1, MAX_NAME_BYTES - 1));
}
