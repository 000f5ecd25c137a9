//! Asks the library how a datatype was built, or else where its bytes are.

use super::layout::{Layout, Runs, scaled};
use crate::export::Symbol;
use crate::{Error, Mpi, Result, Word};

/// A type that is nested deeper is probed instead.
const DEEPEST: u32 = 64;
/// The widest type that can be probed.
const WIDEST_PROBED: i64 = 1 << 30;

/// One item of a datatype.
#[derive(Clone, Debug)]
pub struct Datatype {
    layout: Layout,
    /// Its lower bound.
    pub lower: i64,
    /// The distance from one item to the next.
    pub extent: i64,
}

impl Datatype {
    /// Reads a committed datatype. The null one has no bytes, so that the library gets to refuse it.
    pub fn of(mpi: &Mpi, handle: Word) -> Result<Datatype> {
        if [0, mpi.datatype_null].contains(&mpi.narrow(handle)) {
            return Ok(Datatype { layout: Layout::default(), lower: 0, extent: 0 });
        }
        read(mpi, handle, 0)?.map_or_else(|| with_bounds(handle, probe(mpi, handle)?), Ok)
    }

    /// The layout of `count` items.
    pub fn times(&self, count: i64) -> Result<Layout> {
        self.layout.clone().repeated(count, self.extent)
    }
}

fn with_bounds(handle: Word, layout: Layout) -> Result<Datatype> {
    let (mut lower, mut extent) = (0i64, 0i64);
    // SAFETY: the query only writes its results.
    unsafe { native!(PMPI_Type_get_extent(handle, &raw mut lower, &raw mut extent)) }?;
    Ok(Datatype { layout, lower, extent })
}

/// A type's size, and the first offset and the width of its bytes.
fn measure(handle: Word) -> Result<[i64; 3]> {
    let [mut size, mut first, mut width] = [0i64; 3];
    // SAFETY: the queries only write their results.
    unsafe {
        native!(PMPI_Type_size_x(handle, &raw mut size))?;
        native!(PMPI_Type_get_true_extent(handle, &raw mut first, &raw mut width))?;
    }
    Ok([size, first, width])
}

/// Where the library has large counts, the plain queries refuse a type that was built with them.
fn has_large_counts() -> bool {
    static QUERY: Symbol = Symbol::new("PMPI_Type_get_envelope_c\0");
    QUERY.address().is_some()
}

/// A type's combiner, and how many integers, addresses, large counts and types its constructor took.
fn envelope(handle: Word) -> Result<(i32, [usize; 4])> {
    let (mut combiner, mut wide, mut narrow) = (0i32, [0usize; 4], [0i32; 4]);
    // SAFETY: the queries only write their results.
    unsafe {
        if has_large_counts() {
            let [a, b, c, d] = wide.each_mut().map(std::ptr::from_mut);
            native!(PMPI_Type_get_envelope_c(handle, a, b, c, d, &raw mut combiner))?;
        } else {
            let [a, b, _, d] = narrow.each_mut().map(std::ptr::from_mut);
            native!(PMPI_Type_get_envelope(handle, a, b, d, &raw mut combiner))?;
            wide = narrow.map(|count| count as usize);
        }
    }
    Ok((combiner, wide))
}

/// The arguments of a type's constructor.
struct Contents<'a> {
    mpi: &'a Mpi,
    /// The integers, then the addresses, then the large counts. That is the constructor's own order.
    numbers: Vec<i64>,
    types: Vec<Word>,
}

impl Contents<'_> {
    fn of(mpi: &Mpi, handle: Word, [integers, addresses, large, types]: [usize; 4]) -> Result<Contents<'_>> {
        let (mut narrow, mut wide, mut handles) =
            (vec![0i32; integers], vec![0i64; addresses + large], vec![0; types]);
        let (a, b, d): (_, _, *mut Word) = (narrow.as_mut_ptr(), wide.as_mut_ptr(), handles.as_mut_ptr());
        // SAFETY: each array has the length that the envelope gave.
        let types = unsafe {
            if has_large_counts() {
                native!(PMPI_Type_get_contents_c(
                    handle,
                    integers,
                    addresses,
                    large,
                    types,
                    a,
                    b,
                    b.add(addresses),
                    d
                ))?;
            } else {
                native!(PMPI_Type_get_contents(handle, integers, addresses, types, a, b, d))?;
            }
            (0..types).map(|at| mpi.handle_at(d as Word, at)).collect()
        };
        Ok(Contents { mpi, numbers: narrow.into_iter().map(i64::from).chain(wide).collect(), types })
    }
}

impl Drop for Contents<'_> {
    fn drop(&mut self) {
        let mpi = self.mpi;
        // The darray's combiner follows the subarray's in every ABI.
        let is_derived = |combiner| {
            (mpi.combiner_dup..=mpi.combiner_subarray + 1).contains(&combiner)
                || [mpi.combiner_resized, mpi.combiner_hindexed_block].contains(&combiner)
        };
        for handle in
            self.types.iter_mut().filter(|handle| envelope(**handle).is_ok_and(|it| is_derived(it.0)))
        {
            // SAFETY: the library gave out a reference to each derived type.
            _ = unsafe { native!(PMPI_Type_free(std::ptr::from_mut(handle))) };
        }
    }
}

/// Follows a type's constructors, unless one is unknown.
fn read(mpi: &Mpi, handle: Word, depth: u32) -> Result<Option<Datatype>> {
    let ([size, first, width], (combiner, lengths)) = (measure(handle)?, envelope(handle)?);
    let layout = match lengths {
        _ if size == 0 => Some(Layout::default()),
        [.., 0] if size == width => Some(Layout::dense(first, size as u64)),
        [.., 0] => Some(probe(mpi, handle)?),
        _ if depth == DEEPEST => None,
        _ => {
            let contents = Contents::of(mpi, handle, lengths)?;
            let members: Result<Option<Vec<_>>> =
                contents.types.iter().map(|&it| read(mpi, it, depth + 1)).collect();
            let Some(members) = members? else { return Ok(None) };
            combine(mpi, combiner, &contents.numbers, lengths[2] > 0, &members)?
        }
    };
    layout
        .filter(|layout| layout.bytes() == size as u64)
        .map(|layout| with_bounds(handle, layout))
        .transpose()
}

fn combine(
    mpi: &Mpi,
    combiner: i32,
    numbers: &[i64],
    is_large: bool,
    members: &[Datatype],
) -> Result<Option<Layout>> {
    let (old, is) = (&members[0], |combiners: &[i32]| combiners.contains(&combiner));
    let counts_items = is(&[mpi.combiner_vector, mpi.combiner_indexed, mpi.combiner_indexed_block]);
    let bytes = |distance| scaled(distance, if counts_items { old.extent } else { 1 });
    let blocks = |length: &dyn Fn(usize) -> i64, places: &[i64]| {
        let block = |at: usize| -> Result<Layout> {
            Ok(members.get(at).unwrap_or(old).times(length(at))?.shifted(bytes(places[at])?))
        };
        if places.len() == 1 {
            return block(0);
        }
        let mut runs = Runs::default();
        (0..places.len()).try_for_each(|at| runs.append(&block(at)?))?;
        Ok(runs.finish())
    };
    Ok(Some(match *numbers {
        _ if is(&[mpi.combiner_dup, mpi.combiner_resized]) => old.layout.clone(),
        [count] if is(&[mpi.combiner_contiguous]) => old.times(count)?,
        [count, length, stride] if is(&[mpi.combiner_vector, mpi.combiner_hvector]) => {
            old.times(length)?.repeated(count, bytes(stride)?)?
        }
        [_, length, ref places @ ..] if is(&[mpi.combiner_indexed_block, mpi.combiner_hindexed_block]) => {
            blocks(&|_| length, places)?
        }
        [_, ref rest @ ..] if is(&[mpi.combiner_indexed, mpi.combiner_hindexed, mpi.combiner_struct]) => {
            blocks(&|at| rest[at], &rest[rest.len() / 2..])?
        }
        [_, order, ref shape @ ..] if is_large && is(&[mpi.combiner_subarray]) => {
            subarray(old, shape, order == i64::from(mpi.order_c))?
        }
        [_, ref shape @ .., order] if is(&[mpi.combiner_subarray]) => {
            subarray(old, shape, order == i64::from(mpi.order_c))?
        }
        _ => return Ok(None),
    }))
}

/// `shape` has the array's sizes, then those of the part, then its starts.
fn subarray(old: &Datatype, shape: &[i64], is_row_major: bool) -> Result<Layout> {
    let (rank, mut layout, mut stride) = (shape.len() / 3, old.layout.clone(), old.extent);
    for axis in (0..rank).map(|step| if is_row_major { rank - 1 - step } else { step }) {
        layout =
            layout.repeated(shape[rank + axis], stride)?.shifted(scaled(shape[2 * rank + axis], stride)?);
        stride = scaled(shape[axis], stride)?;
    }
    Ok(layout)
}

/// Has the library pack a buffer that holds each byte's own offset, one digit at a time.
fn probe(mpi: &Mpi, handle: Word) -> Result<Layout> {
    let [size, first, width] = measure(handle)?;
    if size.max(width) > WIDEST_PROBED {
        return Err(Error::unsupported(format_args!(
            "on device memory, a darray or a datatype nested over {DEEPEST} deep can span 1 GiB; build it from subarrays or vectors"
        )));
    }
    let (mut digits, mut packed) = (vec![0u8; width as usize], vec![0u8; size as usize]);
    let mut offsets = vec![0u32; size as usize];
    for shift in (0..32).step_by(8).filter(|shift| (width - 1) >> shift > 0) {
        digits.iter_mut().enumerate().for_each(|(at, digit)| *digit = (at >> shift) as u8);
        let (base, mut position) = ((digits.as_ptr() as i64).wrapping_sub(first), 0i32);
        // SAFETY: one item lies within `digits`, and the library is told the length of `packed`.
        unsafe {
            native!(PMPI_Pack(base, 1, handle, packed.as_mut_ptr(), size, &raw mut position, mpi.comm_self))
        }?;
        offsets.iter_mut().zip(&packed).for_each(|(offset, &digit)| *offset |= u32::from(digit) << shift);
    }
    let mut runs = Runs::default();
    offsets.into_iter().try_for_each(|offset| runs.push(offset.into(), 1))?;
    Ok(runs.finish().shifted(first))
}
