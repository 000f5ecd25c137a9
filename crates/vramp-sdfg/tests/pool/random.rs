//! Random programs are run element by element: none that is pooled may read what it has not written.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::build::*;

const NAMES: [&str; 4] = ["N", "M", "k", "l"];

/// A multiple of one of `NAMES`, plus a number.
#[derive(Clone, Copy)]
struct Term(i64, usize, i64);

enum Piece {
    Write(Term, Term, i64),
    Read(Term, Term),
    If(Term, &'static str, Term, Vec<Piece>, Vec<Piece>),
    /// Sets the name at this index, from the first term until it passes the second.
    For(usize, Term, Term, i64, Vec<Piece>),
    Break,
}

impl Term {
    fn text(self) -> String {
        format!("{}*{} + {}", self.0, NAMES[self.1], self.2)
    }

    fn value(self, values: &[i64; 4]) -> i64 {
        self.0 * values[self.1] + self.2
    }
}

/// The first `known` names have values.
fn pieces(rng: &mut Rng, known: usize, depth: usize) -> Vec<Piece> {
    let piece = |rng: &mut Rng| {
        let mut term = || {
            Term(
                [0, 1, 1, 1, -1, 2][rng.usize(..6)],
                rng.usize(..known).max(rng.usize(..known)),
                rng.i64(-1..2),
            )
        };
        let (a, b) = (term(), term());
        let (low, high) = [(a, a), (a, b), (Term(0, 0, rng.i64(0..2)), Term(1, 0, -1))][rng.usize(..3)];
        let step = [1, 1, 1, 2][rng.usize(..4)];
        match rng.u8(..if depth < 3 { 10 } else { 5 }) {
            0..3 => Piece::Write(low, high, step),
            5 | 6 => {
                let test = ["<", "==", ">=", "!="][rng.usize(..4)];
                Piece::If(a, test, b, pieces(rng, known, depth + 1), pieces(rng, known, depth + 1))
            }
            7 if known > 2 => Piece::If(a, "==", b, vec![Piece::Break], vec![]),
            7.. if known < 4 && rng.bool() => {
                Piece::For(known, low, high, step, pieces(rng, known + 1, depth + 1))
            }
            7.. if known < 4 => Piece::For(known, high, low, -step, pieces(rng, known + 1, depth + 1)),
            _ => Piece::Read(low, high),
        }
    };
    (0..rng.usize(1..4)).map(|_| piece(rng)).collect()
}

fn breaks(pieces: &[Piece]) -> bool {
    pieces.iter().any(|piece| match piece {
        Piece::If(.., yes, no) => breaks(yes) || breaks(no),
        other => matches!(other, Piece::Break),
    })
}

/// Loops become regions or cycles of states.
fn blocks(pieces: &[Piece], rng: &mut Rng) -> Vec<Value> {
    let block = |piece: &Piece| match piece {
        Piece::Write(low, high, step) => write(&format!("{}:{}:{step}", low.text(), high.text())),
        Piece::Read(low, high) => read(&format!("{}:{}", low.text(), high.text())),
        Piece::If(a, test, b, yes, no) => {
            either(&format!("({} {test} {})", a.text(), b.text()), blocks(yes, rng), blocks(no, rng))
        }
        Piece::For(name, from, to, step, body) => {
            let (k, from) = (NAMES[*name], from.text());
            let test = format!("({k} {} {})", if *step > 0 { "<=" } else { ">=" }, to.text());
            if breaks(body) || rng.bool() {
                return repeat(&format!("{k} = {from}; {test}; {k} = {k} + {step}"), blocks(body, rng));
            }
            let (init, update, done) =
                (format!("{k} := {from}"), format!("{k} := {k} + {step}"), format!("(not {test})"));
            let transitions = [(0, 1, &*init), (1, 2, &test), (2, 1, &update), (1, 3, &done)];
            machine(vec![empty(), empty(), chain(blocks(body, rng)), empty()], &transitions)
        }
        Piece::Break => json!({"type": "BreakBlock"}),
    };
    pieces.iter().map(block).collect()
}

#[derive(PartialEq)]
enum Stop {
    Break,
    StaleRead,
}

fn run(pieces: &[Piece], values: &mut [i64; 4], written: &mut BTreeSet<i64>) -> Result<(), Stop> {
    for piece in pieces {
        match piece {
            Piece::Write(low, high, step) => {
                written.extend((low.value(values)..=high.value(values)).step_by(*step as usize))
            }
            Piece::Read(low, high) => {
                let mut within = low.value(values).max(0)..=high.value(values).min(values[0] - 1);
                within.all(|index| written.contains(&index)).then_some(()).ok_or(Stop::StaleRead)?
            }
            Piece::If(a, test, b, yes, no) => {
                let (a, b) = (a.value(values), b.value(values));
                let holds =
                    [("<", a < b), ("==", a == b), (">=", a >= b), ("!=", a != b)].contains(&(test, true));
                run(if holds { yes } else { no }, values, written)?
            }
            Piece::For(name, from, to, step, body) => {
                values[*name] = from.value(values);
                while (to.value(values) - values[*name]) * step >= 0 {
                    match run(body, values, written) {
                        Err(Stop::Break) => break,
                        outcome => outcome?,
                    }
                    values[*name] += step;
                }
            }
            Piece::Break => return Err(Stop::Break),
        }
    }
    Ok(())
}

#[test]
fn pooled_programs_never_read_stale_elements() {
    let (mut safe, mut pooled) = (0, 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut pieces = pieces(rng, 2, 0);
        pieces.push(Piece::Read(Term(0, 0, rng.i64(0..2)), Term(rng.i64(0..2), 0, rng.i64(-1..1))));
        let is_pooled = kept(&program(&["N"], chain(blocks(&pieces, rng)))).is_none();
        let mut sizes = (1..8).flat_map(|n| (-4..10).map(move |m| [n, m, 0, 0]));
        let is_safe = sizes.all(|mut values| run(&pieces, &mut values, &mut BTreeSet::new()).is_ok());
        assert!(is_safe || !is_pooled, "seed {seed}");
        (safe, pooled) = (safe + u32::from(is_safe), pooled + u32::from(is_pooled));
    }
    assert!(pooled > 50 && pooled * 10 >= safe * 9, "{pooled} of {safe}");
}
