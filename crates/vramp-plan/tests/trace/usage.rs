//! Journals of each format, and what is counted from them.

use vramp_plan::replay::{Setup, replay};
use vramp_plan::trace::{Event, Journal, Recording, Tally, Trace, Unpacked, Used, read, write};
use vramp_plan::usage::{Usage, Waste};

use crate::snapshot::{PROTOCOLS, event, with_events};
use crate::{allocate, free};

fn count(file: &[u8]) -> (Recording, Journal, Usage) {
    let (recording, mut journals) = Unpacked::open(file).unwrap().recording_with_journals().unwrap();
    assert_eq!((&recording, journals.len()), (&read(file).unwrap(), recording.devices.len()));
    let usage = Usage::count(&journals[0], &recording.devices[0].1).unwrap();
    (recording, journals.swap_remove(0), usage)
}

#[test]
fn blocks_older_than_a_snapshots_history_are_live_from_its_start() {
    for file in PROTOCOLS {
        let (_, journal, usage) = count(file);
        assert_eq!(usage.live, [740, 740, 700, 1000, 1100, 800, 800, 809]);
        let [owner] = &usage.owners[..] else { panic!("{:?}", usage.owners) };
        assert_eq!(owner.blocks, Tally { count: 3, bytes: 1100 });
        let site = &journal.sites[owner.site.unwrap() as usize];
        assert_eq!((&*site.file, &*site.name), ("/a/path/of/more/than/thirty/bytes/0.py", "étape"));
    }
}

#[test]
fn waste_is_split_by_cause() {
    let (.., usage) = count(&with_events(&[
        event("segment_alloc", 0x10000, 8192),
        event("segment_map", 0x20000, 4096),
        event("segment_map", 0x21000, 4096),
        event("segment_alloc", 0x30000, 2048),
        event("alloc", 0x10000, 1000),
        event("alloc", 0x20200, 4096), // Across two mappings.
        event("free_completed", 0x20200, 4096),
        event("segment_unmap", 0x20800, 4096), // Half of each.
        event("segment_free", 0x40000, 512),   // Older than the history.
        event("segment_alloc", 0x50000, 16384),
    ]));
    let held = usage.held.unwrap();
    assert_eq!(held.bytes, [512, 8704, 12800, 16896, 18944, 18944, 18944, 18944, 14848, 14336, 30720]);
    assert_eq!((usage.peak, usage.live[6]), (6, 5096));
    assert_eq!(held.waste, Some(Waste { rounding: 24, fragments: 11264, idle: 2560, other_times: 11776 }));
}

#[test]
fn segments_too_small_for_their_blocks_are_not_believed() {
    let (.., usage) = count(&with_events(&[event("segment_alloc", 64, 5), event("alloc", 64, 1000)]));
    let held = usage.held.unwrap();
    assert!(held.waste.is_none() && held.peak >= 1000, "{held:?}");
}

#[test]
fn a_logs_clock_runs_on_past_midnight_and_a_coarse_one_is_dropped() {
    let log = |times: [&str; 3]| {
        let rows = (1..).zip(times).map(|(address, time)| format!("1;{time};allocate;0x{address}00;8;0\n"));
        count(format!("Thread;Time;Action;Pointer;Size;Stream\n{}", rows.collect::<String>()).as_bytes()).1
    };
    let day = 86_400_000_000;
    assert_eq!(
        log(["23:59:59.999998", "00:00:00,000001", "23:59:59.999999"]).micros,
        [day - 2, day + 1, day - 1]
    );
    assert_eq!(log(["10:00:00.5", "00:01.5", "10:00:02.5"]).micros, [0; 0]);
}

#[test]
fn a_buffer_of_a_vramp_trace_belongs_to_its_first_operation() {
    let launch = |operation, buffers: &[u32]| {
        let uses = buffers.iter().map(|&buffer| Used { buffer, part: None }).collect();
        Event::Launch { operation, stream: 0, uses, nanos: 1000 }
    };
    let mut events = Vec::from([10, 20, 40, 80].map(|mib: u64| allocate(mib << 20, 0)));
    events.extend([launch(0, &[0]), launch(1, &[0, 1]), launch(2, &[2]), free(1, 0)]);
    let trace = Trace { events, operations: ["fill", "scale", "fill"].map(String::from).into() };
    let (_, journal, usage) = count(&write(&trace));
    let name = |site: u32| &*journal.sites[site as usize].name;
    let owners: Vec<_> = usage.owners.iter().map(|it| (it.site.map(name), it.blocks.bytes >> 20)).collect();
    assert_eq!(owners, [(None, 80), (Some("fill"), 50), (Some("scale"), 20)]);
    assert_eq!(usage.held.unwrap().peak, replay(&trace, Setup::default()).unwrap().counters.held.peak);
}

#[test]
fn altered_files_add_up_or_are_refused() {
    let mut counted = 0;
    for seed in 0..4000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut file = [PROTOCOLS[0], PROTOCOLS[2], crate::rmm::LOG.as_bytes()][rng.usize(..3)].to_vec();
        for _ in 0..rng.u8(1..3) {
            let at = rng.usize(..file.len());
            file[at] = if rng.bool() { rng.u8(..) } else { file[rng.usize(..file.len())] };
        }
        let read = Unpacked::open(&file[..]).and_then(Unpacked::recording_with_journals);
        let Ok((recording, journals)) = read else { continue };
        let Ok(usage) = Usage::count(&journals[0], &recording.devices[0].1) else { continue };
        let peak = usage.live[usage.peak];
        assert_eq!(usage.owners.iter().map(|owner| owner.blocks.bytes).sum::<u64>(), peak, "seed {seed}");
        assert!(peak >= recording.devices[0].1.peak_live_bytes(), "seed {seed}");
        if let Some(held) = usage.held {
            let causes = held.waste.map(|it| it.rounding + it.fragments + it.idle + it.other_times);
            assert!(held.peak >= peak && causes.is_none_or(|sum| sum == held.peak - peak), "seed {seed}");
        }
        counted += 1;
    }
    assert!(counted > 400, "{counted}");
}
