//! Tests of the trace readers, and of what is counted from their journals.

mod damage;
mod native;
mod recorded;
mod rmm;
mod snapshot;
mod usage;

use std::io::Write;

use vramp_plan::trace::{Event, read};

fn allocate(bytes: u64, stream: u32) -> Event {
    Event::Allocate { bytes, stream }
}

fn free(buffer: u32, stream: u32) -> Event {
    Event::Free { buffer, stream }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, words: &str) {
    let message = read(file.as_ref()).expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}
