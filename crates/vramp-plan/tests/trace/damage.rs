//! Files that are cut, altered or of another kind give an error of one line, and never a panic.

use vramp_plan::trace::{Event, read};

use crate::rmm::LOG;
use crate::snapshot::PROTOCOLS;
use crate::{assert_refused, gzip};

#[test]
fn other_kinds_of_file_are_named() {
    assert_refused("", "empty");
    assert_refused("PK\x03\x04rest", "zip archive");
    assert_refused("{\"traceEvents\": []}", "neither a pickle nor a log's header");
    assert_refused(gzip(&gzip(LOG.as_bytes())), "gzipped twice");
}

#[test]
fn every_cut_of_a_pickle_or_a_gzip_file_is_refused() {
    for file in [PROTOCOLS[0].to_vec(), PROTOCOLS[3].to_vec(), gzip(PROTOCOLS[2]), gzip(LOG.as_bytes())] {
        for end in 2..file.len() {
            assert_refused(&file[..end], "cut short");
        }
    }
}

#[test]
fn a_wrong_gzip_checksum_is_refused() {
    for mut file in [gzip(PROTOCOLS[2]), gzip(LOG.as_bytes())] {
        let checksum = file.len() - 8;
        file[checksum] ^= 1;
        assert_refused(file, "gzip data");
    }
}

#[test]
fn altered_files_give_a_sound_trace_or_one_line() {
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..20_000 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut file = [PROTOCOLS[0], PROTOCOLS[2], LOG.as_bytes()][rng.usize(..3)].to_vec();
        for _ in 0..rng.u8(1..4) {
            let at = rng.usize(..file.len());
            let byte = if rng.bool() { rng.u8(..) } else { file[rng.usize(..file.len())] };
            match rng.u8(..3) {
                0 => file[at] = byte,
                1 => file.insert(at, byte),
                _ => drop(file.remove(at)),
            }
        }
        match read(&file[..]) {
            Ok(recording) => {
                accepted += 1;
                for (_, trace) in recording.devices {
                    assert!(frees_only_live_buffers(&trace.events), "seed {seed}");
                }
            }
            Err(error) => {
                refused += 1;
                assert!(!error.to_string().contains(char::is_control), "seed {seed}: {error}");
            }
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}

fn frees_only_live_buffers(events: &[Event]) -> bool {
    let mut live = Vec::new();
    for event in events {
        match *event {
            Event::Allocate { .. } => live.push(true),
            Event::Free { buffer, .. } if live.get(buffer as usize) == Some(&true) => {
                live[buffer as usize] = false
            }
            Event::Free { .. } => return false,
            _ => {}
        }
    }
    true
}
