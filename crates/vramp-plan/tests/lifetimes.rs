//! Tables of lifetimes as users save them, plans as vramp writes them, and the check of a plan.

use vramp_plan::offsets::{Fault, Lifetime, PastLimit, Problem, check, csv};

const TABLE: &str = "\
id,lower,upper,size
007,-2,3,4096
é 😀,3,9,1234567
#3,1000,21000,0
";

fn problem(buffers: &[(&str, i64, i64, u64, u64)]) -> Problem {
    let mut problem = Problem::default();
    for &(id, lower, upper, size, alignment) in buffers {
        problem.add(id.into(), Lifetime { lower, upper, size, alignment }).unwrap();
    }
    problem
}

fn expected() -> Problem {
    problem(&[("007", -2, 3, 4096, 1), ("é 😀", 3, 9, 1_234_567, 1), ("#3", 1000, 21000, 0, 1)])
}

fn each_row(change: impl Fn(&str) -> String) -> String {
    TABLE.lines().map(|row| change(row) + "\n").collect()
}

fn with_column(name: &str, [a, b, c]: [&str; 3]) -> String {
    TABLE.lines().zip([name, a, b, c]).map(|(row, cell)| format!("{row},{cell}\n")).collect()
}

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, words: &str) {
    let message = csv::read(file.as_ref()).expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

#[test]
fn saving_a_table_again_changes_nothing() {
    let texts = [
        TABLE.into(),
        TABLE.replace('\n', "\r\n"),
        TABLE.replace('\n', "\r"),
        TABLE.replace("id,lower", "Buffer_ID,START"),
        TABLE.replace("\n#3", "\n\n , \n# a \"remark\n#3"),
        format!(
            "\u{feff}sep=;\nBuffers;;;\n\n{};;;\n",
            TABLE.replace(',', ";").replace("1234567", "1.234.567")
        ),
        TABLE.replace(',', "\t").replace("21000", "21\u{a0}000"),
        TABLE.replace(',', " , "),
        format!("```csv\n{TABLE}```\n"),
        TABLE.replace("4096", "\"4,096\"").replace(",9,", ",9.0,").replace("21000", "2.1000E+04"),
        each_row(|row| format!("\"{}\"", row.replace(',', "\",\""))),
        each_row(|row| row.rsplit(',').collect::<Vec<_>>().join(",")),
        each_row(|row| format!(",{row},,")),
        with_column("note", ["\"two\nlines\"", "", "x"]),
        with_column("hint", ["-1", "0", "64"]),
        with_column("gaps", ["", "", ""]),
        with_column("offset", ["", "", ""]),
    ];
    let mut files = texts.map(String::into_bytes).to_vec();
    // The titles put a surrogate pair on each side of the end of a decoded piece, and across it.
    for (title, unit) in (2005..2015).zip([u16::to_le_bytes, u16::to_be_bytes].into_iter().cycle()) {
        files.push(format!("\u{feff}{}\n{TABLE}", "t".repeat(title)).encode_utf16().flat_map(unit).collect());
    }
    for file in files {
        let table = csv::Table { problem: expected(), offsets: None, notices: Vec::new() };
        assert!(csv::is_table(&file));
        assert_eq!(csv::read(&file[..]).unwrap(), table, "{}", String::from_utf8_lossy(&file));
    }
    assert!(!csv::is_table(b"id,Thread,Time,Action,Pointer,Size,Stream\n"));
}

#[test]
fn an_inclusive_end_and_a_missing_line_end_get_a_notice() {
    let table = csv::read("buffer,begin,end,size\nx,4,4,8\n".as_bytes()).unwrap();
    assert_eq!(table.problem, problem(&[("x", 4, 5, 8, 1)]));
    assert!(table.notices[0].contains("still live at its `end`"));
    let table = csv::read(TABLE.trim_end().as_bytes()).unwrap();
    assert_eq!(table.problem, expected());
    assert!(table.notices[0].starts_with("line 4 has no line end"));
}

#[test]
fn wrong_rows_are_named_with_their_cause() {
    for (from, to, words) in [
        ("4096", "4.096", "line 2: size \"4.096\" may have decimals or grouped digits"),
        ("1234567", "1.23E+06", "line 3: size \"1.23E+06\" is in scientific notation"),
        ("4096", "4,096", "line 2: the header has 4 columns, but this row has 5"),
        ("4096", "-1", "line 2: size \"-1\" is not a whole number"),
        ("4096", "", "line 2: size is empty"),
        ("4096", "4611686018427387904", "line 2: sizes and alignments add up to more than the limit"),
        (",9,", ",2,", "line 3: upper \"2\" comes before lower, 3"),
        (",9,", ",9.5,", "line 3: upper \"9.5\" is not a whole number"),
        (",9,", ",9223372036854775808,", "line 3: upper \"9223372036854775808\" does not fit"),
        ("#3", "007", "line 4: id \"007\" is on line 2 too"),
        ("#3", "", "line 4: id is empty"),
        ("#3", "a\0", "line 4: id \"a\\0\" has a NUL"),
        ("#3", "\"a", "line 4: a quote is never closed"),
        ("#3,1000,21000,0", "Total,1,12,1238663", "line 4: \"Total\" adds up the rows above it"),
        (
            "#3,1000,21000,0\n",
            "c,1000,21",
            "line 4: the header has 4 columns, but this row has 3; the file ends",
        ),
        ("size", "bytes", "line 1: the header has no size column"),
        ("size", "size,end", "line 1: the columns upper and end mean the same"),
    ] {
        assert_refused(TABLE.replace(from, to), words);
    }
    assert_refused(with_column("gaps", ["", "4-5", ""]), "line 3: gaps \"4-5\" cannot be honoured");
    assert_refused(with_column("offset", ["", "0", ""]), "line 3: some buffers have a fixed offset");
    assert_refused(with_column("offset", ["0", "", ""]), "line 3: some buffers have a fixed offset");
    assert_refused(with_column("alignment", ["0", "", ""]), "line 2: alignment \"0\" is not above 0");
    assert_refused(with_column("note", [""; 3]).replace("4096", "4,096"), "line 2: the header has 5 columns");
    assert_refused(b"id,lower,upper,size\n\xe9,0,1,1\n", "is not UTF-8");
    let (header, rows) = TABLE.split_once('\n').unwrap();
    assert_refused(header, "line 1: no buffer follows");
    assert_refused(rows, "no row names the columns");
    assert_refused(TABLE.repeat(2), "line 5: a second header");
    assert_refused(format!("{TABLE}{}", "x".repeat(70_000)), "line 5: the row is longer");
}

#[test]
fn a_plan_is_written_in_minimallocs_form() {
    let plain = problem(&[("b1", 0, 3, 4, 1), ("-1", 3, 9, 4, 1), ("=A1", 0, 9, 4, 1), ("a,b", 0, 1, 0, 1)]);
    let text = "id,lower,upper,size,offset\nb1,0,3,4,0\n-1,3,9,4,0\n'=A1,0,9,4,4\n\"a,b\",0,1,0,0\n";
    assert_eq!(csv::write(&plain, &[0, 0, 4, 0]), text);
    let aligned = problem(&[("x", 0, 3, 4, 6)]).aligned(4).unwrap();
    assert_eq!(csv::write(&aligned, &[24]), "id,lower,upper,size,alignment,offset\nx,0,3,4,12,24\n");
    assert_eq!(aligned.aligned(u64::MAX - 2), Err(PastLimit::Bytes));
}

#[test]
fn altered_tables_give_one_line_or_a_plan_that_reads_back_the_same() {
    const SIGNS: &[u8] = b"\"\"''=+-@#,;\t|\n\r .e0\\";
    let (start, mut accepted, mut refused) = (with_column("alignment", ["1", "", "64"]), 0, 0);
    for seed in 0..20_000 {
        let (mut rng, mut file) = (fastrand::Rng::with_seed(seed), start.clone().into_bytes());
        if rng.bool() {
            let id: String = (0..rng.u8(1..5)).map(|_| char::from(SIGNS[rng.usize(..SIGNS.len())])).collect();
            file = start.replace("007", &format!("\"{}\"", id.replace('"', "\"\""))).into_bytes();
        }
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..file.len());
            let byte = if rng.bool() { rng.u8(..) } else { SIGNS[rng.usize(..SIGNS.len())] };
            match rng.u8(..3) {
                0 => file[at] = byte,
                1 => file.insert(at, byte),
                _ => drop(file.remove(at)),
            }
        }
        match csv::read(&file[..]) {
            Ok(csv::Table { problem, .. }) => {
                accepted += 1;
                let offsets = vec![seed; problem.ids().len()];
                let again = csv::read(csv::write(&problem, &offsets).as_bytes()).unwrap();
                assert_eq!((again.problem, again.offsets), (problem, Some(offsets)), "seed {seed}");
            }
            Err(error) => {
                refused += 1;
                assert!(!error.to_string().contains(char::is_control), "seed {seed}: {error}");
            }
        }
    }
    assert!(accepted > 1000 && refused > 1000, "{accepted} accepted, {refused} refused");
}

#[test]
fn the_check_names_each_kind_of_fault() {
    let two = problem(&[("x", 0, 2, 8, 1), ("y", 1, 3, 8, 4)]);
    let fault = |offsets: &[u64], capacity| check(&two, offsets, capacity).unwrap_err().to_string();
    assert_eq!(check(&two, &[0, 8], 16), Ok(16));
    assert_eq!(fault(&[0, 4], 16), "\"x\" and \"y\" overlap: both hold byte 4 at time 1");
    assert_eq!(fault(&[0, 9], 99), "the offset of \"y\", 9, is no multiple of its alignment, 4");
    assert_eq!(fault(&[0, 8], 15), "\"y\" at offset 8 ends past byte 15");
    assert!(matches!(check(&two, &[u64::MAX, 8], u64::MAX), Err(Fault::Outside { .. })));
    assert!(matches!(check(&two, &[0], 16), Err(Fault::Count { .. })));
}

#[test]
fn the_check_agrees_with_comparing_every_pair() {
    let mut sound = 0;
    for seed in 0..5000 {
        let (mut rng, mut problem) = (fastrand::Rng::with_seed(seed), Problem::default());
        for id in 0..rng.u8(..9) {
            let lower = rng.i64(-4..4);
            let lifetime = Lifetime { lower, upper: lower + rng.i64(0..5), size: rng.u64(..7), alignment: 1 };
            problem.add(id.to_string(), lifetime).unwrap();
        }
        let placed: Vec<_> = problem.lifetimes().iter().map(|&one| (one, rng.u64(..12))).collect();
        let clash = |&(a, at): &(Lifetime, u64), &(b, bt): &(Lifetime, u64)| {
            a.lower.max(b.lower) < a.upper.min(b.upper) && at.max(bt) < (at + a.size).min(bt + b.size)
        };
        let is_sound = (0..placed.len()).all(|n| placed[..n].iter().all(|other| !clash(other, &placed[n])));
        let offsets: Vec<_> = placed.iter().map(|&(_, offset)| offset).collect();
        assert_eq!(check(&problem, &offsets, u64::MAX).is_ok(), is_sound, "seed {seed}");
        sound += u32::from(is_sound);
    }
    assert!((1000..4500).contains(&sound), "{sound}");
}
