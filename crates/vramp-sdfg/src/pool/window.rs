//! Turns subsets of an array, or of a view or nested argument of it, into sets of its elements.

use super::proof::Proof;
use super::sets::{Shape, Sum};
use super::terms::Names;
use crate::model::{Descriptor, Range};

/// One dimension of a descriptor.
#[derive(PartialEq)]
pub struct Axis {
    pub extent: Sum,
    stride: Sum,
    offset: Sum,
}

/// One dimension of a subset: its least and greatest index, if they are known.
pub struct Span {
    ends: Option<(Sum, Sum)>,
    has_gaps: bool,
}

impl Span {
    pub fn is_single(&self) -> bool {
        self.ends.as_ref().is_some_and(|(low, high)| low == high)
    }

    pub fn length(&self) -> Option<Sum> {
        self.ends.as_ref().filter(|_| !self.has_gaps).map(|(low, high)| high.minus(low).shifted(1))
    }
}

/// Which elements of the array a descriptor's indices stand for.
#[derive(Clone, PartialEq)]
pub enum Window {
    /// For each dimension of the array: a number, plus the descriptor's index in that dimension if any.
    Exact(Vec<(Sum, Option<usize>)>),
    /// Some of these, but it is not known which.
    Among(Shape),
}

impl Window {
    pub fn whole(layout: &[Axis]) -> Window {
        Window::Exact(layout.iter().enumerate().map(|(at, axis)| (axis.offset.clone(), Some(at))).collect())
    }

    /// The elements that a subset may touch.
    pub fn around(&self, spans: &[Span]) -> Shape {
        let dimensions = match self {
            Window::Exact(dimensions) => dimensions,
            Window::Among(shape) => return shape.clone(),
        };
        let (mut shape, zero) = (Shape::new(), (Sum::default(), Sum::default()));
        for (index, (origin, from)) in dimensions.iter().enumerate() {
            if let Some((low, high)) = from.map_or(Some(&zero), |from| spans.get(from)?.ends.as_ref()) {
                let index = Sum::var(index).minus(origin);
                shape.extend([index.minus(low), high.minus(&index)]);
            }
        }
        shape
    }

    /// The same, if it touches all of them.
    pub fn exactly(&self, spans: &[Span]) -> Option<Shape> {
        let lengths: Vec<_> =
            spans.iter().map(|span| Some(span.length()?.shifted(-1))).collect::<Option<_>>()?;
        matches!(self, Window::Exact(_)).then(|| [self.around(spans), lengths].concat())
    }

    /// The window of a descriptor with the layout `inner`, which starts where `spans` of this one do.
    pub fn narrowed(&self, outer: &[Axis], spans: &[Span], inner: &[Axis]) -> Option<Window> {
        let Window::Exact(dimensions) = self else { return None };
        let starts = spans.iter().map(|span| Some((span.ends.as_ref()?.0.clone(), None)));
        let mut moves: Vec<(Sum, Option<usize>)> = starts.collect::<Option<_>>()?;
        for (from, axis) in inner.iter().enumerate().filter(|(_, axis)| axis.extent != Sum::number(1)) {
            // A longer dimension would run on into the next row.
            let fits = |at: usize| {
                let lengths = spans[at].length().into_iter().chain([outer[at].extent.clone()]);
                lengths.filter_map(|length| length.minus(&axis.extent).as_number()).any(|spare| spare >= 0)
            };
            let at = (0..outer.len())
                .find(|&at| moves[at].1.is_none() && outer[at].stride == axis.stride && fits(at))?;
            moves[at] = (moves[at].0.plus(1, &axis.offset), Some(from));
        }
        let mut dimensions = dimensions.clone();
        for (origin, from) in &mut dimensions {
            if let Some(at) = *from {
                (*origin, *from) = (origin.plus(1, &moves[at].0), moves[at].1);
            }
        }
        Some(Window::Exact(dimensions))
    }
}

/// The subset that has every element.
pub fn all_of(layout: &[Axis]) -> Vec<Span> {
    let ends = |axis: &Axis| (axis.offset.times(-1), axis.extent.minus(&axis.offset).shifted(-1));
    layout.iter().map(|axis| Span { ends: Some(ends(axis)), has_gaps: false }).collect()
}

/// Whether a subset starts at the first element.
pub fn starts_at_origin(layout: &[Axis], spans: &[Span]) -> bool {
    layout
        .iter()
        .zip(spans)
        .all(|(axis, span)| span.ends.as_ref().is_some_and(|ends| ends.0 == axis.offset.times(-1)))
}

impl<'a> Proof<'a> {
    pub fn layout(&mut self, names: &Names<'a>, data: &'a Descriptor) -> Vec<Axis> {
        let mut value =
            |text: Option<&'a String>, default| self.terms.value(names, text.map_or(default, |t| t));
        // A missing stride becomes an unknown, which matches no other.
        let axis = |at| Axis {
            extent: value(data.shape.get(at), ""),
            stride: value(data.strides.get(at), ""),
            offset: value(data.offset.get(at), "0"),
        };
        (0..data.shape.len()).map(axis).collect()
    }

    /// One span for each dimension of `layout`.
    pub fn spans(&mut self, names: &Names<'a>, layout: &[Axis], subset: Option<&'a [Range]>) -> Vec<Span> {
        let Some(ranges) = subset.filter(|ranges| ranges.len() == layout.len()) else {
            return layout.iter().map(|_| Span { ends: None, has_gaps: true }).collect();
        };
        let span = |range: &'a Range| {
            let [start, step, tile] =
                [&range.start, &range.step, &range.tile].map(|t| self.terms.value(names, t));
            let end =
                if range.end == range.start { start.clone() } else { self.terms.value(names, &range.end) };
            let has_gaps = start != end && step.as_number() != Some(1);
            let ends = match step.as_number() {
                _ if tile.as_number() != Some(1) => None,
                Some(1..) => Some((start, end)),
                _ => (start == end).then_some((start, end)),
            };
            Span { ends, has_gaps }
        };
        ranges.iter().map(span).collect()
    }
}
