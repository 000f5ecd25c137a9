//! Sets of array elements, as linear inequalities over integer variables.

/// An integer whose value is not known.
pub type Var = usize;

/// No coefficient is let past this, so that products of two stay far within 128 bits.
const LARGEST: i128 = 1 << 40;

/// A constant plus multiples of variables. As a constraint, it is at least zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Sum {
    /// Sorted, and without zeros.
    pub terms: Vec<(Var, i128)>,
    pub constant: i128,
}

impl Sum {
    pub fn number(constant: i128) -> Sum {
        Sum { terms: Vec::new(), constant }
    }

    pub fn var(var: Var) -> Sum {
        Sum { terms: vec![(var, 1)], constant: 0 }
    }

    pub fn as_number(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn is_small(&self) -> bool {
        self.terms.iter().map(|term| term.1).chain([self.constant]).all(|n| n.abs() <= LARGEST)
    }

    /// This, plus `times` the other.
    pub fn plus(&self, times: i128, other: &Sum) -> Sum {
        let mut terms = self.terms.clone();
        for &(var, factor) in &other.terms {
            match terms.binary_search_by_key(&var, |term| term.0) {
                Ok(at) => terms[at].1 += times * factor,
                Err(at) => terms.insert(at, (var, times * factor)),
            }
        }
        terms.retain(|term| term.1 != 0);
        Sum { terms, constant: self.constant + times * other.constant }
    }

    pub fn minus(&self, other: &Sum) -> Sum {
        self.plus(-1, other)
    }

    pub fn times(&self, factor: i128) -> Sum {
        Sum::default().plus(factor, self)
    }

    pub fn shifted(mut self, by: i128) -> Sum {
        self.constant += by;
        self
    }

    pub fn renamed(&self, old: Var, new: Var) -> Sum {
        self.plus(self.factor(old), &Sum::var(new).minus(&Sum::var(old)))
    }

    fn factor(&self, var: Var) -> i128 {
        self.terms.iter().find(|term| term.0 == var).map_or(0, |term| term.1)
    }
}

/// The points that meet all of these constraints. A list of shapes is their union.
pub type Shape = Vec<Sum>;

pub fn vars(shape: &Shape) -> impl Iterator<Item = Var> {
    shape.iter().flat_map(|sum| sum.terms.iter().map(|term| term.0))
}

/// Tightens each constraint and drops those that add nothing. `None` if one can never hold.
fn tidy(mut shape: Shape) -> Option<Shape> {
    for sum in &mut shape {
        let divisor = sum.terms.iter().fold(0, |mut a, &(_, mut b)| {
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a.abs()
        });
        if divisor > 1 {
            sum.terms.iter_mut().for_each(|term| term.1 /= divisor);
            sum.constant = sum.constant.div_euclid(divisor);
        } else if divisor == 0 && sum.constant < 0 {
            return None;
        }
    }
    shape.retain(|sum| !sum.terms.is_empty());
    shape.sort();
    shape.dedup_by(|looser, tighter| looser.terms == tighter.terms);
    Some(shape)
}

/// Which way a result may be off.
#[derive(Clone, Copy, PartialEq)]
pub enum Slack {
    /// It has every point that it should, as suits reads.
    More,
    /// It has no point that it should not, as suits writes.
    Fewer,
}

/// Operations that count their work. Once it is spent they return at once, and no result holds.
pub struct Solver {
    pub work_left: usize,
}

impl Solver {
    pub fn spend(&mut self, work: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work);
        self.work_left > 0
    }

    /// The points for which the `hidden` variables have values within `shape`: Fourier-Motzkin
    /// elimination, with Pugh's dark shadow for [`Slack::Fewer`]. `None` if there are none.
    pub fn hide(&mut self, shape: Shape, hidden: impl Fn(Var) -> bool, slack: Slack) -> Option<Shape> {
        let mut shape = tidy(shape)?;
        loop {
            if slack == Slack::Fewer && !shape.iter().all(Sum::is_small) {
                return None;
            }
            shape.retain(Sum::is_small);
            let mut choices: Vec<_> = vars(&shape).filter(|&var| hidden(var)).collect();
            choices.sort_unstable();
            choices.dedup();
            // Exact steps go first: those in which all bounds on one side have the factor 1.
            let cost = |&var: &Var| {
                let count = |test: fn(i128) -> bool| shape.iter().filter(|sum| test(sum.factor(var))).count();
                (count(|n| n > 1) * count(|n| n < -1) > 0, count(|n| n > 0) * count(|n| n < 0))
            };
            let Some((var, (_, pairs))) = choices.iter().map(|var| (*var, cost(var))).min_by_key(|c| c.1)
            else {
                return Some(shape);
            };
            if !self.spend(pairs + shape.len() * choices.len()) {
                return Some(Shape::new());
            }
            let (bounds, mut rest): (Shape, Shape) = shape.into_iter().partition(|sum| sum.factor(var) != 0);
            for lower in bounds.iter().filter(|sum| sum.factor(var) > 0) {
                for upper in bounds.iter().filter(|sum| sum.factor(var) < 0) {
                    let (a, b) = (lower.factor(var), -upper.factor(var));
                    let margin = if slack == Slack::Fewer { (a - 1) * (b - 1) } else { 0 };
                    rest.push(lower.times(b).plus(a, upper).shifted(-margin));
                }
            }
            shape = tidy(rest)?;
        }
    }

    /// The points in both, or `None` if there surely are none.
    pub fn meet(&mut self, one: &[Sum], other: &[Sum]) -> Option<Shape> {
        let both = tidy([one, other].concat())?;
        self.hide(both.clone(), |_| true, Slack::More).map(|_| both)
    }

    /// The points of `set` that meet all `conditions`, and maybe more.
    pub fn within<'a>(
        &mut self,
        mut set: Vec<Shape>,
        conditions: impl Iterator<Item = &'a [Shape]>,
    ) -> Vec<Shape> {
        for cases in conditions {
            if cases.len() <= 1 || set.len() * cases.len() <= 32 {
                let pairs = set.iter().flat_map(|shape| cases.iter().map(move |case| (shape, case)));
                set = pairs.filter_map(|(shape, case)| self.meet(shape, case)).collect();
            }
        }
        set
    }

    /// Exactly the points of `set` that are in none of `holes`.
    pub fn without<'a>(
        &mut self,
        mut set: Vec<Shape>,
        holes: impl IntoIterator<Item = &'a Shape>,
    ) -> Vec<Shape> {
        for hole in holes {
            if set.is_empty() || !self.spend(set.len()) {
                break;
            }
            for mut shape in std::mem::take(&mut set) {
                if self.work_left == 0 || self.meet(&shape, hole).is_none() {
                    set.push(shape);
                    continue;
                }
                for side in hole {
                    if !shape.contains(side) {
                        set.extend(self.meet(&shape, &[side.times(-1).shifted(-1)]));
                        shape.push(side.clone());
                    }
                }
            }
        }
        set
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPAN: std::ops::RangeInclusive<i128> = -4..=4;

    fn random(rng: &mut fastrand::Rng) -> Shape {
        let bounds = (0..3).flat_map(|var| [1, -1].map(|sign| Sum::var(var).times(sign).shifted(4)));
        let mut sum =
            || (0..3).fold(Sum::number(rng.i128(-5..9)), |sum, v| sum.plus(rng.i128(-3..4), &Sum::var(v)));
        bounds.chain([sum(), sum(), sum()]).collect()
    }

    fn has(shape: &Shape, point: [i128; 3]) -> bool {
        shape
            .iter()
            .all(|sum| sum.terms.iter().map(|&(var, n)| n * point[var]).sum::<i128>() + sum.constant >= 0)
    }

    #[test]
    fn operations_agree_with_trying_every_point() {
        let mut solver = Solver { work_left: usize::MAX };
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let (shape, hole) = (random(rng), random(rng));
            let rest = solver.without(vec![shape.clone()], [&hole]);
            let [fewer, more] =
                [Slack::Fewer, Slack::More].map(|slack| solver.hide(shape.clone(), |v| v > 0, slack));
            for x in SPAN {
                let mut is_there = false;
                for point in SPAN.flat_map(|y| SPAN.map(move |z| [x, y, z])) {
                    is_there |= has(&shape, point);
                    let is_left = rest.iter().any(|piece| has(piece, point));
                    assert_eq!(is_left, has(&shape, point) && !has(&hole, point), "seed {seed}");
                }
                let [fewer, more] =
                    [&fewer, &more].map(|found| found.as_ref().is_some_and(|s| has(s, [x, 0, 0])));
                assert!(fewer <= is_there && is_there <= more, "seed {seed}");
            }
        }
    }
}
