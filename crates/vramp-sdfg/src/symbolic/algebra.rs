//! Exact arithmetic on values that may hold unknowns. A value is a constant plus multiples of *atoms*,
//! so that `(k + 2) - k` is 2 whatever `k` is. An atom is an unknown, or an operation on other values.

use std::collections::BTreeSet;

use num_traits::{CheckedAdd, CheckedDiv, CheckedMul, Signed, Zero};
use rustc_hash::FxHashMap;

pub type Number = num_rational::Ratio<i128>;

/// The least and the greatest that something can be.
pub type Bounds = (Number, Number);

/// A result, or why there is none.
pub type Outcome<T> = Result<T, String>;

const MAX_TERMS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Times,
    Power,
    Mod,
    Floor,
    Ceiling,
    Truncate,
    Abs,
    Min,
    Max,
    Less,
    AtMost,
    Equal,
    If,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value {
    pub constant: Number,
    /// Atoms in rising order, and their factors.
    pub terms: Vec<(usize, Number)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom<'a> {
    /// A symbol without a value.
    Missing(&'a str),
    /// A symbol that the program sets, to values without known bounds.
    Varying(&'a str),
    /// Data that is read, or a function that is not known.
    Opaque(&'a str),
    /// Any whole number within its bounds.
    Ranged,
    Apply(Op, Vec<Value>),
}

#[derive(Default)]
pub struct Algebra<'a> {
    /// Each comes after those that it is made of.
    pub atoms: Vec<(Atom<'a>, Option<Bounds>)>,
    known: FxHashMap<Atom<'a>, usize>,
    traits: Vec<Traits>,
}

#[derive(Clone, Copy)]
struct Traits {
    is_whole: bool,
    needs_a_run: bool,
}

/// Keeps numbers well inside `i128`, so that rounding and negating them cannot overflow.
fn checked(number: Option<Number>) -> Outcome<Number> {
    let fits = |n: &Number| n.numer().unsigned_abs() < 1 << 120 && *n.denom() < 1 << 120;
    number.filter(fits).ok_or_else(|| "a number in it overflows".into())
}

impl Value {
    pub fn whole(number: i64) -> Self {
        Value { constant: i128::from(number).into(), terms: Vec::new() }
    }

    pub fn number(number: Number) -> Outcome<Self> {
        Ok(Value { constant: checked(Some(number))?, terms: Vec::new() })
    }

    pub fn as_number(&self) -> Option<Number> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// `self + factor * other`.
    pub fn plus(&self, factor: impl Into<Number>, other: &Value) -> Outcome<Value> {
        let factor = factor.into();
        let sum = |a: Number, b: Number| checked(b.checked_mul(&factor).and_then(|b| a.checked_add(&b)));
        let mut terms = self.terms.clone();
        for &(atom, times) in &other.terms {
            match terms.binary_search_by_key(&atom, |term| term.0) {
                Ok(place) => terms[place].1 = sum(terms[place].1, times)?,
                Err(place) => terms.insert(place, (atom, sum(Number::ZERO, times)?)),
            }
        }
        terms.retain(|term| !term.1.is_zero());
        if terms.len() > MAX_TERMS {
            return Err(format!("it has more unknown terms than the limit of {MAX_TERMS}"));
        }
        Ok(Value { constant: sum(self.constant, other.constant)?, terms })
    }
}

impl<'a> Algebra<'a> {
    /// An unknown that is no other, even of the same name.
    pub fn fresh(&mut self, atom: Atom<'a>, bounds: Option<Bounds>) -> Value {
        if let Some((least, most)) = bounds
            && least == most
        {
            return Value { constant: least, terms: Vec::new() };
        }
        self.traits.push(match &atom {
            Atom::Apply(op, operands) => Traits {
                is_whole: matches!(op, Op::Floor | Op::Ceiling | Op::Truncate)
                    || *op != Op::Power && operands.iter().all(|value| self.is_whole(value)),
                needs_a_run: operands.iter().any(|value| self.needs_a_run(value)),
            },
            _ => Traits { is_whole: true, needs_a_run: matches!(atom, Atom::Varying(_) | Atom::Opaque(_)) },
        });
        self.atoms.push((atom, bounds));
        Value { constant: Number::ZERO, terms: vec![(self.atoms.len() - 1, Number::ONE)] }
    }

    /// An unknown that is the same wherever it appears.
    pub fn shared(&mut self, atom: Atom<'a>, bounds: Option<Bounds>) -> Value {
        if let Some(&index) = self.known.get(&atom) {
            return Value { constant: Number::ZERO, terms: vec![(index, Number::ONE)] };
        }
        let value = self.fresh(atom.clone(), bounds);
        self.known.extend(value.terms.first().map(|term| (atom, term.0)));
        value
    }

    pub fn bounds(&self, value: &Value) -> Option<Bounds> {
        value.terms.iter().try_fold((value.constant, value.constant), |(least, most), &(atom, times)| {
            let (low, high) = self.atoms[atom].1?;
            let (low, high) = if times.is_negative() { (high, low) } else { (low, high) };
            let add = |sum: Number, end: Number| checked(sum.checked_add(&end.checked_mul(&times)?)).ok();
            Some((add(least, low)?, add(most, high)?))
        })
    }

    fn is_whole(&self, value: &Value) -> bool {
        value.constant.is_integer()
            && value.terms.iter().all(|term| term.1.is_integer() && self.traits[term.0].is_whole)
    }

    /// Whether `value` depends on something that only a run of the program would tell.
    pub fn needs_a_run(&self, value: &Value) -> bool {
        value.terms.iter().any(|term| self.traits[term.0].needs_a_run)
    }

    /// All the atoms that `value` is made of.
    pub fn parts(&self, value: &Value) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut pending: Vec<_> = value.terms.iter().map(|term| term.0).collect();
        while let Some(atom) = pending.pop() {
            if let (true, Atom::Apply(_, operands)) = (found.insert(atom), &self.atoms[atom].0) {
                pending.extend(operands.iter().flat_map(|value| &value.terms).map(|term| term.0));
            }
        }
        found
    }

    pub fn times(&mut self, a: Value, b: Value) -> Outcome<Value> {
        self.apply(Op::Times, vec![a, b])
    }

    pub fn over(&mut self, a: Value, b: Value) -> Outcome<Value> {
        let inverse = self.apply(Op::Power, vec![b, Value::whole(-1)])?;
        self.times(a, inverse)
    }

    pub fn apply(&mut self, op: Op, operands: Vec<Value>) -> Outcome<Value> {
        if let Some(numbers) = operands.iter().map(Value::as_number).collect::<Option<Vec<_>>>() {
            return Value::number(compute(op, &numbers)?);
        }
        match (op, &operands[..]) {
            (Op::Times, [a, b] | [b, a]) if a.terms.is_empty() => {
                return Value::default().plus(a.constant, b);
            }
            (Op::Floor | Op::Ceiling | Op::Truncate, [a]) if self.is_whole(a) => return Ok(a.clone()),
            (Op::If, [test, yes, no]) if test.terms.is_empty() => {
                return Ok(if test.constant.is_zero() { no } else { yes }.clone());
            }
            (Op::Min | Op::Max, [a, b]) => match self.bounds(&a.plus(-1, b)?) {
                Some((least, _)) if !least.is_negative() => {
                    return Ok(if op == Op::Max { a } else { b }.clone());
                }
                Some((_, most)) if !most.is_positive() => {
                    return Ok(if op == Op::Max { b } else { a }.clone());
                }
                _ => {}
            },
            _ => {}
        }
        let bounds = operands.iter().map(|value| self.bounds(value)).collect::<Option<Vec<_>>>();
        let bounds = bounds.and_then(|bounds| enclose(op, &bounds));
        Ok(self.shared(Atom::Apply(op, operands), bounds))
    }
}

fn compute(op: Op, operands: &[Number]) -> Outcome<Number> {
    let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
    let truth = |holds: bool| Some(i128::from(holds).into());
    checked(match op {
        Op::Times => a.checked_mul(&b),
        Op::Power if a.is_zero() && b.is_negative() => return Err("it divides by zero".into()),
        Op::Power if !b.is_integer() => {
            let root = |n: i128| n.checked_isqrt().filter(|root| root * root == n && *b.denom() == 2);
            let (Some(numer), Some(denom)) = (root(*a.numer()), root(*a.denom())) else {
                return Err(format!("({a})**({b}) is not a rational number"));
            };
            return compute(op, &[Number::new(numer, denom), (*b.numer()).into()]);
        }
        Op::Power => u32::try_from(b.numer().unsigned_abs()).ok().and_then(|exponent| {
            let (numer, denom) = (a.numer().checked_pow(exponent)?, a.denom().checked_pow(exponent)?);
            let power = checked(Some(Number::new_raw(numer, denom))).ok()?;
            Some(if b.is_negative() { power.recip() } else { power })
        }),
        Op::Mod if b.is_zero() => return Err("it divides by zero".into()),
        Op::Mod => (-checked(a.checked_div(&b))?.floor()).checked_mul(&b).and_then(|n| n.checked_add(&a)),
        Op::Floor => Some(a.floor()),
        Op::Ceiling => Some(a.ceil()),
        Op::Truncate => Some(a.trunc()),
        Op::Abs => Some(a.abs()),
        Op::Min => Some(a.min(b)),
        Op::Max => Some(a.max(b)),
        Op::Less => truth(a < b),
        Op::AtMost => truth(a <= b),
        Op::Equal => truth(a == b),
        Op::If => Some(if a.is_zero() { operands[2] } else { b }),
    })
}

/// The bounds of an operation's result, from those of its operands.
fn enclose(op: Op, operands: &[Bounds]) -> Option<Bounds> {
    let (a, b) = (operands[0], operands[operands.len().min(2) - 1]);
    let has_zero = |(least, most): Bounds| !least.is_positive() && !most.is_negative();
    let mut corners = vec![[a.0, b.0], [a.0, b.1], [a.1, b.0], [a.1, b.1]];
    match op {
        Op::If => return Some((b.0.min(operands[2].0), b.1.max(operands[2].1))),
        Op::Equal => return Some((Number::ZERO, Number::ONE)),
        Op::Mod => return (!has_zero(b)).then(|| (b.0.min(Number::ZERO), b.1.max(Number::ZERO))),
        Op::Power if b.0 != b.1 && !a.0.is_positive() => return None,
        Op::Abs | Op::Power if has_zero(a) => corners.push([Number::ZERO, b.0]),
        _ => {}
    }
    let results = corners.iter().map(|corner| compute(op, corner).ok()).collect::<Option<Vec<_>>>()?;
    Some((*results.iter().min()?, *results.iter().max()?))
}
