//! Hands a closure to the C interface as a task's body.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use smallvec::SmallVec;

use super::access::{Addresses, List};
use super::{Frame, Outcome};
use crate::{Device, Error, Result, c, check};

/// The alignment of vramp's copy of a closure.
const COPY_ALIGNMENT: usize = 16;

/// A task but for its body.
pub(super) struct Header<'a, 'data> {
    pub name: &'a str,
    pub list: &'a List<'data>,
    pub place: c_int,
    pub device: c_int,
}

impl Header<'_, '_> {
    /// A body would get a `&mut` and another reference to the same items.
    fn refuse_aliases(&self) -> Result<()> {
        let mut sorted = self.list.0.clone();
        sorted.sort_unstable_by_key(|(data, _)| data.raw);
        let clash = sorted
            .windows(2)
            .find(|two| two[0].0.raw == two[1].0.raw && two[0].1 | two[1].1 != c::VRAMP_READ);
        clash.map_or(Ok(()), |two| {
            let (task, data) = (self.name, &two[0].0.name);
            Err(Error::invalid(format!(
                "task `{task}` writes `{data}` and names it twice; name it once, with read_write"
            )))
        })
    }

    /// Gives the task to `call`, which must be one that takes it for good.
    ///
    /// # Safety
    /// `body` must be fit to run on another thread at any later time.
    pub unsafe fn hand_over<F: FnMut(&Frame, &mut Addresses<'_>) -> Outcome>(
        self,
        body: F,
        call: impl FnOnce(&c::RawTask, usize) -> c::Status,
    ) -> Result<()> {
        self.refuse_aliases()?;
        match align_of::<F>() <= COPY_ALIGNMENT {
            true => self.copy_in(body, call),
            false => self.copy_in(Box::new(body), call),
        }
    }

    fn copy_in<F: FnMut(&Frame, &mut Addresses<'_>) -> Outcome>(
        self,
        body: F,
        call: impl FnOnce(&c::RawTask, usize) -> c::Status,
    ) -> Result<()> {
        let mut name = SmallVec::<[u8; 64]>::from_slice(self.name.as_bytes());
        name.push(0);
        let accesses: SmallVec<[_; 8]> =
            self.list.0.iter().map(|&(data, mode)| c::RawAccess { data: data.raw, mode }).collect();
        let mut body = ManuallyDrop::new(body);
        let task = c::RawTask {
            name: name.as_ptr().cast(),
            accesses: accesses.as_ptr(),
            count: accesses.len(),
            body: Some(run::<F>),
            user: (&raw mut body).cast(),
            user_bytes: size_of::<F>(),
            release: std::mem::needs_drop::<F>().then_some(release::<F>),
            place: self.place,
            device: self.device,
        };
        check(call(&task, size_of::<c::RawTask>()))
    }
}

unsafe extern "C" fn run<F: FnMut(&Frame, &mut Addresses<'_>) -> Outcome>(
    raw: *const c::RawFrame,
    user: *mut c_void,
) -> c_int {
    // SAFETY: vramp passes a frame and its copy of the closure, to one call at a time.
    let (raw, body) = unsafe { (&*raw, &mut *user.cast::<F>()) };
    // SAFETY: the frame has that many addresses, at a pointer that is never null.
    let rest = unsafe { std::slice::from_raw_parts(raw.addresses, raw.count) }.iter();
    let frame = Frame { device: Device { number: raw.device }, stream: raw.stream };
    let call =
        || body(&frame, &mut Addresses { rest, is_plain: frame.is_cpu() }).map_err(|error| describe(&*error));
    let reason = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => return c::VRAMP_OK,
        Ok(Err(reason)) => reason,
        Err(panic) => {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            format!("it panicked: {}", text.unwrap_or("no message"))
        }
    };
    // SAFETY: it is a C string.
    unsafe { c::vramp_fail((reason.replace('\0', "\\0") + "\0").as_ptr().cast()) }
}

/// An error with its causes.
fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// # Safety
/// `user` must point to a `T` that is never used again.
pub(super) unsafe extern "C" fn release<T>(user: *mut c_void) {
    // SAFETY: as the caller promises.
    _ = catch_unwind(AssertUnwindSafe(|| unsafe { user.cast::<T>().drop_in_place() }));
}
