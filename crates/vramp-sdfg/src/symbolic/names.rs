//! Finds what a name stands for: a loop or map variable, a constant, or an assigned, mapped or given symbol.

use num_traits::{Signed, Zero};

use super::Evaluator;
use super::algebra::{Atom, Number, Op, Outcome, Value};
use super::parse::{Expr, parse};
use crate::model::Range;
use crate::outline::{Binding, Counter, Source};

impl<'a> Evaluator<'a> {
    pub(super) fn name(&mut self, name: &'a str, mut scope: usize) -> Outcome<Value> {
        let outline = self.outline;
        loop {
            match &outline.scopes[scope].binding {
                Binding::Map(map) if !map.params.iter().any(|param| param == name) => {}
                Binding::Counter(counter) if counter.name != name => {}
                _ => break,
            }
            scope = outline.scopes[scope].parent;
        }
        match self.names.get(&(scope, name)) {
            Some(Some(value)) => return value.clone(),
            Some(None) => return Ok(self.algebra.fresh(Atom::Varying(name), None)),
            None => _ = self.names.insert((scope, name), None),
        }
        let outside = outline.scopes[scope].parent;
        self.depth += 1;
        let value = match &outline.scopes[scope].binding {
            _ if self.depth >= super::MAX_EVALUATION_DEPTH => Err(super::too_deep()),
            Binding::Graph(_) => self.symbol(name, scope),
            Binding::Counter(counter) => {
                self.counter(counter, outside).map(|value| self.settled(name, value))
            }
            Binding::Map(map) => {
                let place = map.params.iter().position(|param| param == name).expect("the loop stopped here");
                // A range may name the variables before it.
                self.range(&map.ranges[place], if place == 0 { outside } else { scope })
                    .map(|value| self.settled(name, Some(value)))
            }
        };
        self.depth -= 1;
        self.names.insert((scope, name), Some(value.clone()));
        value
    }

    /// What the program sets `name` to, if that is known or only lacks symbols. If not, it is the user's to give.
    fn settled(&mut self, name: &'a str, value: Option<Value>) -> Value {
        match (value, self.symbols.get(name).filter(|_| self.takes_largest)) {
            (Some(value), _) if self.algebra.bounds(&value).is_some() => value,
            (_, Some(&given)) => Value::whole(given),
            (Some(value), None) if !self.algebra.needs_a_run(&value) => value,
            _ => self.algebra.fresh(Atom::Varying(name), None),
        }
    }

    #[inline(never)]
    fn symbol(&mut self, name: &'a str, scope: usize) -> Outcome<Value> {
        let (outline, here) = (self.outline, &self.outline.scopes[scope]);
        let (graph, Binding::Graph(mapping)) = (&outline.sdfg.graphs[here.graph], &here.binding) else {
            unreachable!("symbols belong to graphs")
        };
        if let Some(Some(constant)) = graph.constants.get(name) {
            return self.value(constant, scope);
        }
        let incoming = match mapping {
            Some(mapping) => mapping.get(name).map(|text| self.value(text, here.parent)).transpose()?,
            None => self.symbols.get(name).map(|&given| Value::whole(given)),
        };
        let Some(sources) = outline.sources.get(&(here.graph, name)) else {
            let is_opaque = |value: &Value| {
                value.terms.iter().any(|term| matches!(self.algebra.atoms[term.0].0, Atom::Opaque(_)))
            };
            let is_computed =
                graph.find(name).is_some_and(|a| mapping.is_some() || graph.arrays[a].transient);
            return match incoming {
                Some(value) if !is_opaque(&value) => Ok(value),
                None if !is_computed && mapping.is_some() => self.name(name, here.parent),
                None if !is_computed => Ok(self.algebra.shared(Atom::Missing(name), None)),
                _ => Ok(self.settled(name, None)),
            };
        };
        let mut values = Vec::from_iter(incoming);
        for source in sources {
            match *source {
                // A statement that is no arithmetic leaves the symbol for the user to give.
                Source::Assigned(text, _) if parse(text).is_err() => return Ok(self.settled(name, None)),
                Source::Assigned(text, scope) => values.push(self.value(text, scope)?),
                Source::Bound(scope) => {
                    let value = self.name(name, scope)?;
                    // A loop leaves its variable one step past its last round.
                    if let Binding::Counter(counter) = &outline.scopes[scope].binding {
                        let own = Some((name, &value));
                        values.extend(parse(counter.next).and_then(|next| self.evaluate(&next, scope, own)));
                    }
                    values.push(value);
                }
            }
        }
        let value = self.any_of(values)?;
        Ok(self.settled(name, value))
    }

    /// A value that may be any of `values`.
    fn any_of(&mut self, mut values: Vec<Value>) -> Outcome<Option<Value>> {
        values.dedup();
        if values.len() < 2 {
            return Ok(values.pop());
        }
        let Some(bounds) = values.iter().map(|value| self.algebra.bounds(value)).collect::<Option<Vec<_>>>()
        else {
            return Ok(Some(self.algebra.fresh(Atom::Apply(Op::Max, values), None)));
        };
        let hull = bounds.into_iter().reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        Ok(Some(self.algebra.fresh(Atom::Ranged, hull.map(|(least, most)| (least.floor(), most.ceil())))))
    }

    fn range(&mut self, range: &'a Range, scope: usize) -> Outcome<Value> {
        let [start, end, step] = [&range.start, &range.end, &range.step].map(|text| self.value(text, scope));
        self.sweep(start?, end?, step?)
    }

    /// A variable that goes from `start` by `step` as far as `end`.
    fn sweep(&mut self, start: Value, end: Value, step: Value) -> Outcome<Value> {
        let last = self.whole_steps(end.plus(-1, &start)?, step.clone())?;
        let last = self.algebra.apply(Op::Max, vec![last, Value::default()])?;
        let round = match self.algebra.bounds(&last) {
            Some((_, most)) => {
                let round = self.algebra.fresh(Atom::Ranged, Some((Number::ZERO, most.floor())));
                self.algebra.apply(Op::Min, vec![round, last])?
            }
            None => self.algebra.fresh(Atom::Apply(Op::Min, vec![last]), None),
        };
        start.plus(1, &self.algebra.times(round, step)?)
    }

    /// The variable of a loop that counts by a fixed step towards a limit.
    #[inline(never)]
    fn counter(&mut self, counter: &Counter<'a>, scope: usize) -> Outcome<Option<Value>> {
        let (Ok(next), Ok(condition), Ok(_)) =
            (parse(counter.next), parse(counter.condition), parse(counter.start))
        else {
            return Ok(None);
        };
        let variable = self.algebra.fresh(Atom::Varying(counter.name), None);
        let own = Some((counter.name, &variable));
        let step = self.evaluate(&next, scope, own)?.plus(-1, &variable)?;
        let mut conditions = vec![&condition];
        while let Some(condition) = conditions.pop() {
            match condition {
                Expr::All(parts) => conditions.extend(parts.iter().rev()),
                Expr::Apply(op @ (Op::Less | Op::AtMost), sides) => {
                    // The loop goes on while `factor * variable + rest <= 0`.
                    let left = self.evaluate(&sides[0], scope, own)?;
                    let excess = left.plus(-1, &self.evaluate(&sides[1], scope, own)?)?;
                    let factor = excess.terms.iter().find(|term| term.0 == variable.terms[0].0);
                    let factor = factor.map_or(Number::ZERO, |term| term.1);
                    let rest = excess.plus(-factor, &variable)?;
                    let recedes = self.algebra.bounds(&step).is_some_and(|(least, most)| {
                        if factor.is_positive() { !least.is_positive() } else { !most.is_negative() }
                    });
                    if factor.is_zero() || recedes {
                        continue;
                    }
                    let mut end = Value::default().plus(-factor.recip(), &rest)?;
                    if *op == Op::Less {
                        let round = if factor.is_positive() { Op::Ceiling } else { Op::Floor };
                        end =
                            self.algebra.apply(round, vec![end])?.plus(-factor.signum(), &Value::whole(1))?;
                    }
                    let start = self.value(counter.start, scope)?;
                    return self.sweep(start, end, step).map(Some);
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// The atoms of the variables of the maps around `scope`, if each of those maps is sure to run them all.
    pub(super) fn map_variables(&mut self, mut scope: usize) -> Option<Vec<usize>> {
        let mut atoms = Vec::new();
        while let Binding::Map(map) = self.outline.scopes[scope].binding {
            (!map.is_consume).then_some(())?;
            for (name, range) in map.params.iter().zip(&map.ranges) {
                let [start, end, step] = [&range.start, &range.end, &range.step]
                    .map(|text| self.value(text, scope).ok()?.as_number());
                (if step?.is_positive() { start? <= end? } else { end? <= start? }).then_some(())?;
                atoms.extend(self.name(name, scope).ok()?.terms.first().map(|term| term.0));
            }
            scope = self.outline.scopes[scope].parent;
        }
        Some(atoms)
    }
}
