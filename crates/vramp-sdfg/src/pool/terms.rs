//! Turns expressions and conditions into sums of variables, each of which keeps one value for good.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::sets::{Shape, Sum, Var};
use super::uses::Uses;
use crate::Sdfg;
use crate::model::Range;
use crate::symbolic::{Expr, Op, not, parse, words};

/// The most cases of a condition, and the most terms of a product that is multiplied out.
const MOST: usize = 16;

/// The values of a graph's symbols at one point.
#[derive(Clone)]
pub struct Names<'a> {
    pub graph: usize,
    /// Stands for this run of the graph.
    run: Var,
    values: Rc<BTreeMap<&'a str, Sum>>,
}

impl Names<'_> {
    pub fn len(&self) -> usize {
        self.values.len()
    }
}

/// What a variable stands for, if it may be met again.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Meaning<'a> {
    /// A name as a run of its graph finds it.
    Given(&'a str, Var),
    Product(Vec<Var>),
    Applied(Op, Vec<Sum>),
}

struct Facts {
    /// The newest variable that it depends on, which may be itself.
    newest: Var,
    is_integer: bool,
    /// Its factors, if it is a product.
    factors: Vec<Var>,
}

pub struct Terms<'a> {
    sdfg: &'a Sdfg,
    uses: &'a [Uses<'a>],
    vars: Vec<Facts>,
    known: FxHashMap<Meaning<'a>, Var>,
}

/// DaCe may save an estimate beside an expression.
fn parse_exact(text: &str) -> Expr<'_> {
    let exact = match text.strip_prefix("SymExpr(") {
        Some(both) => {
            let mut depth = 0;
            let is_end = |c| {
                depth += i32::from(c == '(') - i32::from(c == ')');
                c == ',' && depth == 0
            };
            both.split(is_end).next()
        }
        None => text.split("(~").next(),
    };
    exact
        .filter(|exact| !exact.contains("SymExpr"))
        .and_then(|exact| parse(exact).ok())
        .unwrap_or(Expr::Opaque(text))
}

/// Whether one of two conditions always holds.
pub fn are_opposites(conditions: &[&str]) -> bool {
    let [one, other] = conditions else { return false };
    let (one, other) = (parse_exact(one), parse_exact(other));
    not(one.clone()) == other || not(other) == one
}

impl<'a> Terms<'a> {
    pub fn new(sdfg: &'a Sdfg, uses: &'a [Uses<'a>]) -> Self {
        Terms { sdfg, uses, vars: Vec::new(), known: FxHashMap::default() }
    }

    pub fn fresh(&mut self, is_integer: bool) -> Var {
        self.vars.push(Facts { newest: self.vars.len(), is_integer, factors: vec![self.vars.len()] });
        self.vars.len() - 1
    }

    /// Whether `var` depends on `first` or on any later variable.
    pub fn is_since(&self, var: Var, first: Var) -> bool {
        self.vars[var].newest >= first
    }

    fn is_integer(&self, sum: &Sum) -> bool {
        sum.terms.iter().all(|term| self.vars[term.0].is_integer)
    }

    fn shared(&mut self, meaning: Meaning<'a>, is_integer: bool) -> Sum {
        let vars = &mut self.vars;
        Sum::var(*self.known.entry(meaning).or_insert_with_key(|meaning| {
            let parts = match meaning {
                Meaning::Given(_, run) => vec![*run],
                Meaning::Product(factors) => factors.clone(),
                Meaning::Applied(_, operands) => super::sets::vars(operands).collect(),
            };
            let newest = parts.iter().map(|&part| vars[part].newest).max().unwrap_or(0);
            let factors = if let Meaning::Product(_) = meaning { parts } else { vec![vars.len()] };
            vars.push(Facts { newest, is_integer, factors });
            vars.len() - 1
        }))
    }

    pub fn enter(&mut self, graph: usize) -> Names<'a> {
        Names { graph, run: self.fresh(true), values: Rc::default() }
    }

    /// Whether the graph declares a symbol as an integer; `None` if it does not declare it.
    fn declared(&self, names: &Names, name: &str) -> Option<bool> {
        self.sdfg.graphs[names.graph].is_integer.get(name).copied()
    }

    pub fn forget(&mut self, names: &mut Names<'a>, name: &'a str) {
        let unknown = Sum::var(self.fresh(self.declared(names, name) == Some(true)));
        Rc::make_mut(&mut names.values).insert(name, unknown);
    }

    pub fn assign(&mut self, names: &mut Names<'a>, name: &'a str, value: Sum) {
        match self.is_integer(&value) {
            true => _ = Rc::make_mut(&mut names.values).insert(name, value),
            false => self.forget(names, name),
        }
    }

    /// The order of a transition's assignments is not known, so one that names another gives no value.
    pub fn assign_all(&mut self, names: &mut Names<'a>, all: &'a BTreeMap<String, String>) {
        for (name, text) in all {
            if words(text).any(|word| word != name && all.contains_key(word)) {
                self.forget(names, name);
            } else {
                let value = self.value(names, text);
                self.assign(names, name, value);
            }
        }
    }

    /// Gives the symbols that `updates` move by a constant their values in round number `round`.
    pub fn count(
        &mut self,
        before: &Names<'a>,
        names: &mut Names<'a>,
        updates: &[(&'a str, &'a str)],
        round: Var,
    ) {
        let mut step = |&(name, text)| self.value(names, text).minus(&self.name(names, name)).as_number();
        let steps: Vec<_> = updates.iter().map(&mut step).collect();
        for (&(name, _), step) in updates.iter().zip(steps) {
            if let Some(step) = step {
                let value = self.name(before, name).plus(step, &Sum::var(round));
                self.assign(names, name, value);
            }
        }
    }

    /// Gives a map's variable its value by `counter`, and returns that counter's range.
    pub fn iterate(
        &mut self,
        names: &mut Names<'a>,
        name: &'a str,
        range: &'a Range,
        counter: Var,
    ) -> Option<Shape> {
        let step = self.value(names, &range.step).as_number().filter(|&step| step != 0 && range.tile == "1");
        let Some(step) = step else {
            self.forget(names, name);
            return None;
        };
        let (sign, inwards) = if step > 0 { (1, [Op::Max, Op::Min]) } else { (-1, [Op::Min, Op::Max]) };
        let (starts, ends) = (parse_exact(&range.start), parse_exact(&range.end));
        let (value, mut shape) = match step.abs() {
            1 => {
                let starts = self.each(names, &starts, inwards[0]);
                (
                    Sum::var(counter),
                    starts.iter().map(|start| Sum::var(counter).minus(start).times(sign)).collect(),
                )
            }
            _ => (self.evaluate(names, &starts).plus(step, &Sum::var(counter)), vec![Sum::var(counter)]),
        };
        shape.extend(self.each(names, &ends, inwards[1]).iter().map(|end| end.minus(&value).times(sign)));
        self.assign(names, name, value);
        Some(shape)
    }

    /// The sums of which `expr` is the least or the greatest.
    fn each(&mut self, names: &Names<'a>, expr: &Expr<'a>, extreme: Op) -> Vec<Sum> {
        let is_extreme = |expr: &Expr| matches!(expr, Expr::Apply(op, _) if *op == extreme);
        match expr {
            Expr::Apply(_, parts) if is_extreme(expr) => {
                parts.iter().flat_map(|p| self.each(names, p, extreme)).collect()
            }
            Expr::Sum(parts) if parts.iter().filter(|part| is_extreme(part)).count() == 1 => {
                let (one, others): (Vec<_>, Vec<_>) = parts.iter().cloned().partition(is_extreme);
                let rest = self.evaluate(names, &Expr::Sum(others));
                self.each(names, &one[0], extreme).iter().map(|sum| sum.plus(1, &rest)).collect()
            }
            _ => vec![self.evaluate(names, expr)],
        }
    }

    /// The values after either of two paths.
    pub fn join(&mut self, mut one: Names<'a>, other: &Names<'a>) -> Names<'a> {
        if !Rc::ptr_eq(&one.values, &other.values) {
            let all = one.values.keys().chain(other.values.keys()).copied();
            let differing: Vec<_> =
                all.filter(|name| one.values.get(name) != other.values.get(name)).collect();
            differing.into_iter().for_each(|name| self.forget(&mut one, name));
        }
        one
    }

    pub fn value(&mut self, names: &Names<'a>, text: &'a str) -> Sum {
        self.evaluate(names, &parse_exact(text))
    }

    fn name(&mut self, names: &Names<'a>, name: &'a str) -> Sum {
        if let Some(value) = names.values.get(name) {
            return value.clone();
        }
        let graph = &self.sdfg.graphs[names.graph];
        let is_integer = match (graph.find(name), graph.constants.get(name)) {
            (Some(data), _)
                if graph.arrays[data].kind == "Scalar" && !self.uses[names.graph].is_written[data] =>
            {
                graph.arrays[data].is_integer
            }
            (Some(_), _) => return Sum::var(self.fresh(false)),
            (_, Some(constant)) => match constant.as_ref().and_then(|text| text.parse::<i32>().ok()) {
                Some(number) => return Sum::number(number.into()),
                None => false,
            },
            _ => self.declared(names, name).unwrap_or(true),
        };
        self.shared(Meaning::Given(name, names.run), is_integer)
    }

    fn evaluate(&mut self, names: &Names<'a>, expr: &Expr<'a>) -> Sum {
        let mut all =
            |parts: &[Expr<'a>]| parts.iter().map(|part| self.evaluate(names, part)).collect::<Vec<_>>();
        let sum = match expr {
            Expr::Number(number) if number.is_integer() => Some(Sum::number(number.to_integer())),
            Expr::Name(name) => Some(self.name(names, name)),
            Expr::Sum(parts) => Some(all(parts).iter().fold(Sum::default(), |sum, part| sum.plus(1, part))),
            Expr::Product(parts) => Some(all(parts)).map(|factors| self.product(factors)),
            Expr::Apply(op, parts) => Some(all(parts)).map(|operands| self.apply(*op, operands)),
            Expr::Number(_) | Expr::All(_) | Expr::Opaque(_) => None,
        };
        sum.filter(Sum::is_small).unwrap_or_else(|| Sum::var(self.fresh(false)))
    }

    fn apply(&mut self, op: Op, operands: Vec<Sum>) -> Sum {
        let are_integers = operands.iter().all(|operand| self.is_integer(operand));
        match (op, &operands[..]) {
            (Op::Floor | Op::Ceiling | Op::Truncate, [whole]) if are_integers => return whole.clone(),
            (Op::Min | Op::Max, [a, b]) => {
                if let Some(lead) = a.minus(b).as_number() {
                    return if (lead > 0) == (op == Op::Max) { a } else { b }.clone();
                }
            }
            _ => {}
        }
        let is_integer = match op {
            Op::Floor | Op::Ceiling | Op::Truncate => true,
            Op::Min | Op::Max | Op::Mod | Op::Abs | Op::If | Op::Times => are_integers,
            _ => false,
        };
        self.shared(Meaning::Applied(op, operands), is_integer)
    }

    /// Integers are multiplied out, so that equal strides compare equal however they are written.
    fn product(&mut self, factors: Vec<Sum>) -> Sum {
        let mut product = Sum::number(1);
        for factor in &factors {
            let size = product.terms.len() * factor.terms.len();
            let is_deep =
                product.terms.iter().chain(&factor.terms).any(|term| self.vars[term.0].factors.len() > MOST);
            if !self.is_integer(factor) || !product.is_small() || size > MOST || is_deep {
                return self.apply(Op::Times, factors);
            }
            let before = product;
            product = before
                .times(factor.constant)
                .plus(before.constant, factor)
                .shifted(-before.constant * factor.constant);
            for (&(a, m), &(b, n)) in
                before.terms.iter().flat_map(|a| factor.terms.iter().map(move |b| (a, b)))
            {
                let mut vars = [&self.vars[a].factors[..], &self.vars[b].factors].concat();
                vars.sort_unstable();
                product = product.plus(m * n, &self.shared(Meaning::Product(vars), true));
            }
        }
        product
    }

    /// Cases of which one holds whenever the condition has this `truth`.
    pub fn cases(&mut self, names: &Names<'a>, condition: &'a str, truth: bool) -> Vec<Shape> {
        self.cases_of(names, &parse_exact(condition), truth)
    }

    fn cases_of(&mut self, names: &Names<'a>, expr: &Expr<'a>, truth: bool) -> Vec<Shape> {
        let (always, zero) = (vec![Shape::new()], Expr::Number(0.into()));
        let is_test =
            |expr: &Expr| matches!(expr, Expr::All(_) | Expr::Apply(Op::Less | Op::AtMost | Op::Equal, _));
        let (op, left, right, truth) = match expr {
            Expr::All(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.cases_of(names, part, truth)).collect();
                let both = |all: Vec<Shape>, next: &Vec<Shape>| match all.len() * next.len() {
                    ..=MOST => {
                        all.iter().flat_map(|a| next.iter().map(move |b| [&a[..], b].concat())).collect()
                    }
                    _ => all,
                };
                return if truth { parts.iter().fold(always, both) } else { parts.concat() };
            }
            Expr::Apply(Op::Equal, sides) if is_test(&sides[0]) && sides[1] == zero => {
                return self.cases_of(names, &sides[0], !truth);
            }
            Expr::Apply(op, sides) if is_test(expr) => (*op, &sides[0], &sides[1], truth),
            _ => (Op::Equal, expr, &zero, !truth),
        };
        let lead = self.evaluate(names, right).minus(&self.evaluate(names, left));
        let (ahead, behind) = (lead.clone(), lead.times(-1));
        match (op, truth) {
            _ if !self.is_integer(&lead) => always,
            (Op::Less, true) => vec![vec![ahead.shifted(-1)]],
            (Op::Less, false) => vec![vec![behind]],
            (Op::AtMost, true) => vec![vec![ahead]],
            (Op::AtMost, false) => vec![vec![behind.shifted(-1)]],
            (_, true) => vec![vec![ahead, behind]],
            (_, false) => vec![vec![ahead.shifted(-1)], vec![behind.shifted(-1)]],
        }
    }
}
