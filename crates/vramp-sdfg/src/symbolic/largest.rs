//! The largest value of a size that depends on loop and map variables, by branch and bound.

use std::collections::BinaryHeap;

use num_traits::Signed;
use rustc_hash::FxHashMap;

use super::algebra::{Algebra, Atom, Bounds, Number, Op, Outcome, Value};

/// How often one search may halve a range before it settles for a bound.
const MAX_SPLITS: usize = 1024;

impl Algebra<'_> {
    /// The most that `value` can be, given that it is at most `most`. Once `effort` is spent, a bound on that.
    pub fn largest(&self, value: &Value, most: Number, effort: &mut usize) -> Outcome<Number> {
        let parts: Vec<_> =
            if *effort == 0 { return Ok(most) } else { self.parts(value).into_iter().collect() };
        let ranged = parts.iter().filter(|&&atom| self.atoms[atom].0 == Atom::Ranged);
        let whole: Vec<_> = ranged.filter_map(|&atom| self.atoms[atom].1).collect();
        // Of equal bounds the newest goes first, which soon reaches a point.
        let mut open = BinaryHeap::from([(most, 0, false, whole)]);
        let mut splits = 0;
        loop {
            let (most, _, is_reached, ranges) = open.pop().expect("each turn adds two");
            *effort = effort.saturating_sub(parts.len());
            splits += 1;
            let widest = (0..ranges.len()).max_by_key(|&i| ranges[i].1 - ranges[i].0);
            let Some(widest) = widest.filter(|_| !is_reached && splits <= MAX_SPLITS && *effort > 0) else {
                return Ok(most);
            };
            let (low, high) = ranges[widest];
            let middle = ((low + high) / 2).floor();
            for half in [(low, middle), ((middle + 1).min(high), high)] {
                let mut ranges = ranges.clone();
                ranges[widest] = half;
                open.push(match self.bounds_within(value, &parts, &ranges)? {
                    Some((least, bound)) => (bound.min(most), splits, least == bound, ranges),
                    None => (most, splits, false, ranges),
                });
            }
        }
    }

    /// Builds `value` again with narrower `ranges`, under which more of it may cancel.
    fn bounds_within(&self, value: &Value, parts: &[usize], ranges: &[Bounds]) -> Outcome<Option<Bounds>> {
        let rebuild = |old: &Value, new: &FxHashMap<usize, Value>| {
            old.terms
                .iter()
                .try_fold(Value::number(old.constant)?, |sum, (atom, times)| sum.plus(*times, &new[atom]))
        };
        let (mut narrow, mut new, mut ranges) = (Algebra::default(), FxHashMap::default(), ranges.iter());
        for &part in parts {
            let value = match &self.atoms[part].0 {
                Atom::Apply(op, operands) => narrow
                    .apply(*op, operands.iter().map(|old| rebuild(old, &new)).collect::<Outcome<_>>()?)?,
                _ => narrow.fresh(Atom::Ranged, ranges.next().copied()),
            };
            new.insert(part, value);
        }
        let value = rebuild(value, &new)?;
        Ok(narrow.bounds(&value).map(|(least, most)| (least, narrow.cap(&value, 3).unwrap_or(most))))
    }

    /// An upper bound that sees into `depth` minima, as `Min(N, i + 32) - i` is at most `(i + 32) - i`.
    fn cap(&self, value: &Value, depth: usize) -> Option<Number> {
        let most = self.bounds(value)?.1;
        let minimum = value.terms.iter().rev().find_map(|&(atom, times)| match &self.atoms[atom].0 {
            Atom::Apply(Op::Min, operands) if times.is_positive() => Some((atom, times, operands)),
            Atom::Apply(Op::Max, operands) if times.is_negative() => Some((atom, times, operands)),
            _ => None,
        });
        let Some((atom, times, operands)) = minimum.filter(|_| depth > 0) else { return Some(most) };
        let mut rest = value.clone();
        rest.terms.retain(|term| term.0 != atom);
        let caps =
            operands.iter().filter_map(|operand| self.cap(&rest.plus(times, operand).ok()?, depth - 1));
        caps.chain([most]).min()
    }
}
