//! RMM logs, as RMM writes them and as other programs save them again.

use vramp_plan::trace::{Format, PassedOver, Recording, Tally, Trace, read};

use crate::{allocate, assert_refused, free, gzip};

pub const LOG: &str = "\
Thread,Time,Action,Pointer,Size,Stream
7,10:00:00.000001,free,0x7f0000900000,64,0
7,10:00:00.000002,allocate,0x7f0000000000,37632,0
7,10:00:00.000003,allocate,(nil),0,0
7,10:00:00.000004,allocate,(nil),0,0
8,10:00:00.000005,allocate failure,(nil),99999999999,0
8,10:00:00.000006,free,0x7f0000000000,37632,0x55aa00
8,10:00:00.000007,allocate,0x7f0000000000,8192000,0x55aa00
";

fn expected() -> Recording {
    let events = vec![allocate(37632, 0), allocate(0, 0), allocate(0, 0), free(0, 1), allocate(8_192_000, 1)];
    Recording {
        format: Format::RmmLog,
        devices: vec![(0, Trace::from(events))],
        passed_over: PassedOver {
            unmatched_frees: Tally { count: 1, bytes: 64 },
            failed_allocations: Tally { count: 1, bytes: 99_999_999_999 },
            ..PassedOver::default()
        },
    }
}

fn each_row(change: impl Fn(&str) -> String) -> String {
    LOG.lines().map(|row| change(row) + "\n").collect()
}

#[test]
fn a_log_reads_plain_or_gzipped() {
    let (first, second) = LOG.as_bytes().split_at(100);
    for file in [LOG.into(), gzip(LOG.as_bytes()), [gzip(first), gzip(second)].concat()] {
        assert_eq!(read(&file[..]).unwrap(), expected());
    }
}

#[test]
fn saving_a_log_again_changes_nothing() {
    let files = [
        LOG.replace('\n', "\r\n"),
        LOG.replace('\n', "\r"),
        LOG.trim_end().into(),
        LOG.to_uppercase(),
        LOG.replace("\n8,", "\n# another thread\n#N/A,"),
        format!("\u{feff}{LOG}"),
        format!("sep=;\nMemory log;;;;;\n\n{};;;;;\n", LOG.replace(',', ";").replace("8192000", "8.192.000")),
        LOG.replace(',', "\t"),
        LOG.replace(',', " , "),
        LOG.replace("37632", "\"37,632\"").replace(",0\n", ",0.0\n"),
        each_row(|row| format!("\"{}\"", row.replace(',', "\",\""))),
        each_row(|row| row.rsplit(',').collect::<Vec<_>>().join(",")),
        each_row(|row| format!(",{row},,")),
        LOG.replace("Stream", "Stream,Note").replace("64,0", "64,0,\"two\nlines\""),
    ];
    for file in files {
        assert_eq!(read(file.as_bytes()).unwrap(), expected(), "{file}");
    }
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let file: Vec<u8> = format!("\u{feff}{LOG}").encode_utf16().flat_map(unit).collect();
        assert_eq!(read(&file[..]).unwrap(), expected());
        assert_eq!(read(&file[2..]).unwrap(), expected());
    }
}

#[test]
fn a_cut_anywhere_in_the_last_row_is_refused() {
    let whole = LOG.trim_end();
    for end in whole.rfind('\n').unwrap() + 2..whole.len() {
        assert_refused(&whole[..end], "line 8: the file ");
    }
}

#[test]
fn wrong_rows_are_named_with_their_cause() {
    for (from, to, words) in [
        ("8192000", "8.19E+06", "line 8: Size \"8.19E+06\" is in scientific notation"),
        ("8192000", "8,192,000", "line 8: the header names 6 columns, but this row has 8"),
        ("8192000", "18446744073709551615", "line 8: 18446744073709551615 more bytes pass the limit"),
        ("allocate failure", "resize", "line 6: Action \"resize\""),
        ("0x7f0000900000", "here", "line 2: Pointer \"here\""),
        ("(nil),0", "(nil),8", "line 4: Pointer is null"),
        (",64", ",\"64", "line 2: the file ends in the middle of this row (a quote is never closed)"),
        ("Size", "Bytes", "line 1: an RMM log's header has one Size column, but this has 0"),
    ] {
        assert_refused(LOG.replace(from, to).replace('\n', "\r\n"), words);
    }
    let (header, rows) = LOG.split_once('\n').unwrap();
    assert_refused(header, "records no allocation");
    assert_refused(rows, "no header");
    assert_refused(LOG.repeat(2), "line 9: a second header");
    assert_refused(format!("{LOG}{}", "x".repeat(70_000)), "line 9: the row is longer");
}
