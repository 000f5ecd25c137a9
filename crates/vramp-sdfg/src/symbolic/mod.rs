//! Works out the values of expressions, wherever in a program they stand.

mod algebra;
mod largest;
mod names;
mod parse;

use std::collections::BTreeMap;

use num_traits::Signed;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{as_written, quoted};
use crate::limits::{MAX_BYTES, MAX_EVALUATED_BYTES, MAX_EVALUATION_DEPTH};
use crate::model::{Descriptor, Range};
use crate::outline::Outline;
use crate::{Error, Result, Symbols};
use algebra::{Algebra, Atom};
pub use algebra::{Op, Outcome, Value};
pub use parse::{Expr, not, parse, words};

/// The work that all searches for largest values may take together.
const SEARCH_EFFORT: usize = 500_000;

/// The first and the last index in each dimension.
pub type Cuboid = Vec<(i128, i128)>;

pub struct Evaluator<'a> {
    outline: &'a Outline<'a>,
    symbols: &'a Symbols,
    algebra: Algebra<'a>,
    /// The value of each name in each scope that may bind it; `None` while it is being worked out.
    names: FxHashMap<(usize, &'a str), Option<Outcome<Value>>>,
    texts: FxHashMap<(usize, &'a str), Value>,
    largest: FxHashMap<Value, i128>,
    /// The atoms that have been searched for missing symbols.
    searched: FxHashSet<usize>,
    /// The missing symbols so far, and whether the program sets each.
    missing: BTreeMap<&'a str, bool>,
    depth: usize,
    effort: usize,
    /// How many more bytes of expressions may be read. One is read again in each scope that uses it.
    allowance: usize,
    /// Whether a value given for a symbol that the program sets stands for it. It is only the largest.
    takes_largest: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(outline: &'a Outline<'a>, symbols: &'a Symbols) -> Self {
        Evaluator {
            outline,
            symbols,
            algebra: Algebra::default(),
            names: FxHashMap::default(),
            texts: FxHashMap::default(),
            largest: FxHashMap::default(),
            searched: FxHashSet::default(),
            missing: BTreeMap::new(),
            depth: 0,
            effort: SEARCH_EFFORT,
            allowance: MAX_EVALUATED_BYTES + outline.sdfg.text.len(),
            takes_largest: true,
        }
    }

    /// One for indices, which must hold for every value that a symbol takes.
    pub fn for_indices(outline: &'a Outline<'a>, symbols: &'a Symbols) -> Self {
        Evaluator { takes_largest: false, ..Evaluator::new(outline, symbols) }
    }

    pub fn value(&mut self, text: &'a str, scope: usize) -> Outcome<Value> {
        self.allowance = self.allowance.saturating_sub(text.len() + 1);
        if self.allowance == 0 {
            return Err(format!("repeated expressions exceed the limit of {MAX_EVALUATED_BYTES} bytes"));
        } else if let Ok(number) = text.parse() {
            return Ok(Value::whole(number));
        } else if let Some(value) = self.texts.get(&(scope, text)) {
            return Ok(value.clone());
        }
        let value = self.evaluate(&parse(text)?, scope, None)?;
        self.texts.insert((scope, text), value.clone());
        Ok(value)
    }

    /// `own` is a name that stands for the given value, whatever the scope says.
    fn evaluate(&mut self, expr: &Expr<'a>, scope: usize, own: Option<(&str, &Value)>) -> Outcome<Value> {
        if self.depth >= MAX_EVALUATION_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let value = match expr {
            Expr::Number(number) => Value::number(*number),
            Expr::Name(name) => match own {
                Some((own, value)) if own == *name => Ok(value.clone()),
                _ => self.name(name, scope),
            },
            Expr::Opaque(text) => Ok(self.algebra.shared(Atom::Opaque(text), None)),
            Expr::Sum(parts) | Expr::Product(parts) | Expr::All(parts) | Expr::Apply(_, parts) => {
                let values = parts.iter().map(|part| self.evaluate(part, scope, own)).collect::<Outcome<_>>();
                values.and_then(|values| self.combine(expr, values))
            }
        };
        self.depth -= 1;
        value
    }

    #[inline(never)]
    fn combine(&mut self, expr: &Expr, values: Vec<Value>) -> Outcome<Value> {
        if let Expr::Apply(op, _) = *expr
            && !matches!(op, Op::Min | Op::Max)
        {
            return self.algebra.apply(op, values);
        }
        let mut values = values.into_iter();
        let first = values.next().unwrap_or_default();
        values.try_fold(first, |all, next| match expr {
            Expr::Apply(op, _) => self.algebra.apply(*op, vec![all, next]),
            Expr::All(_) => self.algebra.apply(Op::If, vec![all, next, Value::default()]),
            Expr::Product(_) => self.algebra.times(all, next),
            _ => all.plus(1, &next),
        })
    }

    /// `value` at its largest, rounded up. `None` if symbols are missing, which [`Self::finish`] then names.
    pub fn bytes(&mut self, value: &Value) -> Outcome<Option<u64>> {
        let Some((least, most)) = self.algebra.bounds(value) else {
            return self.note_missing(value).map(|()| None);
        };
        let bytes = match self.largest.get(value) {
            _ if least == most => most.ceil().to_integer(),
            Some(&bytes) => bytes,
            None => {
                let bytes = self.algebra.largest(value, most, &mut self.effort)?.ceil().to_integer();
                *self.largest.entry(value.clone()).or_insert(bytes)
            }
        };
        match u64::try_from(bytes) {
            Ok(bytes @ ..=MAX_BYTES) => Ok(Some(bytes)),
            _ if bytes < 0 => Err(format!("its size is negative ({bytes} bytes)")),
            _ => Err(format!("its size of {bytes} bytes is over the limit of {MAX_BYTES}")),
        }
    }

    fn note_missing(&mut self, value: &Value) -> Outcome<()> {
        let mut pending: Vec<_> = value.terms.iter().map(|term| term.0).collect();
        while let Some(atom) = pending.pop() {
            match &self.algebra.atoms[atom].0 {
                _ if !self.searched.insert(atom) => {}
                Atom::Missing(name) => _ = self.missing.entry(name).or_insert(false),
                Atom::Varying(name) => _ = self.missing.insert(name, true),
                Atom::Opaque(text) => {
                    return Err(format!("{} is not known until the program runs", quoted(&as_written(text))));
                }
                Atom::Ranged => {}
                Atom::Apply(_, operands) => {
                    pending.extend(operands.iter().flat_map(|v| &v.terms).map(|t| t.0))
                }
            }
        }
        if self.missing.is_empty() {
            Err("it has no bound over the values of its variables".into())
        } else {
            Ok(())
        }
    }

    /// Fails if any size so far needed symbols that have no value.
    pub fn finish(&self) -> Result<()> {
        let names = |only_varying: bool| {
            let wanted = self.missing.iter().filter(|(_, varies)| **varies || !only_varying);
            wanted.map(|(name, _)| name.to_string()).collect()
        };
        match self.missing.is_empty() {
            true => Ok(()),
            false => Err(Error::MissingSymbols { names: names(false), varying: names(true) }),
        }
    }

    fn element_bytes(&mut self, array: &'a Descriptor, scope: usize) -> Outcome<Value> {
        match &array.element_bytes {
            Ok(bytes) => self.value(bytes, scope),
            Err(name) => Err(format!("the size of the type {} is not known", quoted(name))),
        }
    }

    /// The bytes of a whole array, or of all the members of a structure.
    pub fn array_bytes(&mut self, array: &'a Descriptor, scope: usize) -> Outcome<Value> {
        if !array.members.is_empty() {
            let add = |sum: Value, member| sum.plus(1, &self.array_bytes(member, scope)?);
            return array.members.iter().try_fold(Value::default(), add);
        }
        // Two negative extents would make a positive size.
        for extent in &array.shape {
            let value = self.value(extent, scope).ok().and_then(|value| self.algebra.bounds(&value));
            if let Some((_, most)) = value.filter(|(_, most)| most.is_negative()) {
                return Err(format!("its extent {} is negative ({most})", quoted(&as_written(extent))));
            }
        }
        let count = self.value(&array.total_size, scope)?;
        let (count, each) =
            (self.algebra.apply(Op::Ceiling, vec![count])?, self.element_bytes(array, scope)?);
        self.algebra.times(count, each)
    }

    pub fn subset_bytes(
        &mut self,
        array: &'a Descriptor,
        subset: &'a [Range],
        scope: usize,
    ) -> Outcome<Value> {
        let mut bytes = self.element_bytes(array, scope)?;
        for range in subset {
            let mut count = self.value(&range.tile, scope)?;
            if range.start != range.end {
                let length = self.value(&range.end, scope)?.plus(-1, &self.value(&range.start, scope)?)?;
                let step = self.value(&range.step, scope)?;
                let steps = self.whole_steps(length, step)?.plus(1, &Value::whole(1))?;
                let steps = self.algebra.apply(Op::Max, vec![steps, Value::default()])?;
                count = self.algebra.times(count, steps)?;
            }
            bytes = self.algebra.times(bytes, count)?;
        }
        Ok(bytes)
    }

    fn whole_steps(&mut self, length: Value, step: Value) -> Outcome<Value> {
        let steps = self.algebra.over(length, step)?;
        self.algebra.apply(Op::Floor, vec![steps])
    }

    /// The least and the most that `text` can be, rounded outwards.
    pub fn bounds(&mut self, text: &'a str, scope: usize) -> Option<(i128, i128)> {
        let value = self.value(text, scope).ok()?;
        self.algebra
            .bounds(&value)
            .map(|(least, most)| (least.floor().to_integer(), most.ceil().to_integer()))
    }

    /// A cuboid around all that `subset` may name.
    pub fn around(&mut self, subset: &'a [Range], scope: usize) -> Option<Cuboid> {
        let around = |range: &'a Range| {
            let (start, end) = (self.bounds(&range.start, scope)?, self.bounds(&range.end, scope)?);
            (range.tile == "1").then_some((start.0.min(end.0), start.1.max(end.1)))
        };
        subset.iter().map(around).collect()
    }

    /// The cuboid that `subset` is sure to fill as the maps around it run, if it is one.
    pub fn filled(&mut self, subset: &'a [Range], scope: usize) -> Option<Cuboid> {
        let mut unused = self.map_variables(scope)?;
        let filled = |range: &'a Range| {
            let (start, end) = (self.value(&range.start, scope).ok()?, self.value(&range.end, scope).ok()?);
            let width = end.plus(-1, &start).ok()?.as_number()?;
            if let [(atom, stride)] = start.terms[..] {
                // A variable fills one dimension only, and only if it leaves no gaps.
                unused.swap_remove(unused.iter().position(|&variable| variable == atom)?);
                (stride.abs() - 1 <= width).then_some(())?;
            }
            (start.terms.len() <= 1 && range.step == "1" && !width.is_negative()).then_some(())?;
            Some((self.bounds(&range.start, scope)?.0, self.bounds(&range.end, scope)?.1))
        };
        subset.iter().map(filled).collect()
    }
}

fn too_deep() -> String {
    format!("its symbols are defined deeper than the limit of {MAX_EVALUATION_DEPTH}")
}
