//! How an MPI call is wrapped, and how the library's own functions are called.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

use vramp_capi::figures::say;
use vramp_capi::host;

pub use crate::abi::symbols::Symbol;
use crate::large::{self, Argument};
use crate::{Error, Mpi, Result, Word, mpi};

/// Calls a function of the library, in an `unsafe` context. Each argument is cast to a word.
macro_rules! native {
    ($name:ident($($arg:expr),* $(,)?)) => {{
        static REAL: $crate::export::Symbol = $crate::export::Symbol::new(concat!(stringify!($name), "\0"));
        #[allow(clippy::unnecessary_cast)]
        let arguments = [$($arg as $crate::Word),*];
        $crate::export::call_native(&REAL, &arguments)
    }};
}

/// Exports calls as `MPI_X` and `PMPI_X`. Each is written as
/// `fn MPI_X | MPI_X_c (buffer, count: Count, .., comm) if (condition) { body }`.
///
/// The condition and the body are `unsafe` contexts, in which the two names given first are the
/// [`Mpi`] and the [`Call`], and each argument is a [`Word`]. Unless the condition holds, the call goes
/// straight on. The body gives a `Result<()>`, whose error goes to the handler of the argument named
/// `comm`, `window` or `file`. An argument that is wider in the `_c` form is marked with its [`Argument`].
macro_rules! wrappers {
    (|$mpi:ident, $call:ident| $(
        fn $name:ident $(| $large:ident)? ($($args:tt)*) if ($condition:expr) $body:block
    )*) => {$(
        wrappers!(@call $mpi, $call, $name $($large)?, ($($args)*), $condition, $body);
    )*};
    (@call $mpi:ident, $call:ident, $name:ident $($large:ident)?,
        ($($arg:ident $(: $kind:ident)?),* $(,)?), $condition:expr, $body:block) => {
        const _: () = {
            use std::ops::ControlFlow;

            use $crate::export::{Call, Symbol};
            const ARGUMENTS: &[(&str, &[$crate::large::Argument])] =
                &[$((stringify!($arg), &[$($crate::large::Argument::$kind)?])),*];

            #[allow(unused_variables, unused_unsafe, clippy::too_many_arguments)]
            unsafe fn serve($($arg: $crate::Word,)* $call: &Call, $mpi: &'static $crate::Mpi) -> $crate::Result<()> {
                // SAFETY: the program passes what MPI documents, which is all that a body relies on.
                unsafe { $body }
            }

            /// The call's code, or else the function that it goes on to. Nothing unwinds out of this.
            #[inline(always)]
            #[allow(unused_variables, unused_unsafe, clippy::too_many_arguments, improper_ctypes_definitions)]
            unsafe extern "C" fn decide($($arg: $crate::Word,)* $call: &Call) -> ControlFlow<i32, usize> {
                // SAFETY: the program passes what MPI documents.
                unsafe {
                    if let Some($mpi) = $crate::mpi()
                        && ($condition)
                        && !$crate::export::is_inside()
                    {
                        $call.guard($mpi, &[$($arg),*], &|| serve($($arg,)* $call, $mpi))?;
                    }
                    match $call.next.address() {
                        Some(next) => ControlFlow::Continue(next),
                        None => ControlFlow::Break($call.pass(&[$($arg),*])),
                    }
                }
            }

            /// A C++ program's error handler may throw through a call that goes straight on.
            #[inline(always)]
            #[allow(clippy::too_many_arguments)]
            unsafe fn enter($($arg: $crate::Word,)* call: &Call) -> i32 {
                type Function = unsafe extern "C-unwind" fn($(wrappers!(@word $arg)),*) -> i32;
                // SAFETY: the program passes what MPI documents, and `next` takes the same.
                unsafe {
                    match decide($($arg,)* call) {
                        ControlFlow::Continue(next) => std::mem::transmute::<usize, Function>(next)($($arg),*),
                        ControlFlow::Break(code) => code,
                    }
                }
            }

            wrappers!(@forms $name $($large)?, ($($arg),*));
        };
    };
    (@word $arg:ident) => { $crate::Word };
    (@forms $name:ident $($large:ident)?, $args:tt) => {
        wrappers!(@export "", $name, $name, false, $args);
        wrappers!(@export "P", $name, $name, false, $args);
        $(
            wrappers!(@export "", $large, $name, true, $args);
            wrappers!(@export "P", $large, $name, true, $args);
        )?
    };
    (@export $prefix:literal, $name:ident, $small:ident, $is_large:literal, ($($arg:ident),*)) => {
        const _: () = {
            static NEXT: Symbol = Symbol::new(concat!($prefix, stringify!($name), "\0"));
            static SMALL: Symbol = Symbol::new(concat!($prefix, stringify!($small), "\0"));
            static CALL: Call =
                Call { name: stringify!($name), is_large: $is_large, next: &NEXT, small: &SMALL, arguments: ARGUMENTS };

            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            unsafe extern "C-unwind" fn export($($arg: $crate::Word),*) -> i32 {
                // SAFETY: these are the program's own arguments.
                unsafe { enter($($arg,)* &CALL) }
            }
        };
    };
}

/// No call of MPI takes more.
const MOST_ARGUMENTS: usize = 14;

/// What a call gives when there is no library to say what its codes are. All take it for an error.
const NO_LIBRARY: i32 = 16;

thread_local!(static INSIDE: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in a wrapper's body, so that the library is the caller.
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Runs `body` as the program's own code: the preload sees its driver calls, and it may call vramp.
pub fn unguarded<T>(body: impl FnOnce() -> T) -> T {
    let was_guarded = host::set_guarded(false);
    let outcome = body();
    host::set_guarded(was_guarded);
    outcome
}

/// Calls the function at `address`. The C ABI lets it ignore the arguments past its own.
///
/// # Safety
/// It must be an MPI function that takes these arguments.
pub(crate) unsafe fn invoke(address: usize, arguments: &[Word]) -> i32 {
    type W = Word;
    type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> i32;
    let mut all = [0; MOST_ARGUMENTS];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = all;
    // SAFETY: the caller ensures it.
    unguarded(|| unsafe {
        std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g, h, i, j, k, l, m, n)
    })
}

/// The body of `native!`.
///
/// # Safety
/// The arguments must be as MPI documents them for this function.
pub unsafe fn call_native(symbol: &Symbol, arguments: &[Word]) -> Result<()> {
    let address = symbol.address().ok_or_else(|| missing(symbol))?;
    // SAFETY: the caller ensures it.
    Error::check(unsafe { invoke(address, arguments) })
}

pub(crate) fn missing(symbol: &Symbol) -> Error {
    let name = symbol.name().to_string_lossy();
    Error::unsupported(format_args!("no library in this process has {name}; use an MPI that has it"))
}

/// One exported form of a call.
pub struct Call {
    /// Its name, without the `P`.
    pub name: &'static str,
    /// Whether it is the `_c` form.
    pub is_large: bool,
    /// The definition that this one hides.
    pub next: &'static Symbol,
    /// The same for the form that takes `int`s.
    pub small: &'static Symbol,
    /// The name of each argument, and its mark if it has one.
    pub arguments: &'static [(&'static str, &'static [Argument])],
}

impl Call {
    /// The value of a count or displacement, which is an `int` except in the `_c` form.
    #[inline]
    pub fn count(&self, word: Word) -> i64 {
        if self.is_large { word as i64 } else { word as i32 as i64 }
    }

    /// The same for an element of an array of them.
    ///
    /// # Safety
    /// The array must have that element.
    pub unsafe fn count_at(&self, array: Word, index: usize) -> i64 {
        // SAFETY: the caller ensures it.
        unsafe {
            if self.is_large {
                *(array as *const i64).add(index)
            } else {
                *(array as *const i32).add(index) as i64
            }
        }
    }

    /// Makes this call to the library, with these arguments in place of the program's.
    ///
    /// # Safety
    /// They must be as MPI documents them for this form.
    pub unsafe fn forward(&self, arguments: &[Word]) -> Result<()> {
        assert_eq!(arguments.len(), self.arguments.len(), "{} got the wrong arguments", self.name);
        // SAFETY: the caller ensures it.
        unsafe {
            match (self.next.address(), mpi()) {
                (Some(next), _) => Error::check(invoke(next, arguments)),
                (None, Some(mpi)) if self.is_large => large::narrowed(mpi, self, arguments),
                _ => Err(missing(self.next)),
            }
        }
    }

    /// The argument of this name, if there is one.
    pub(crate) fn named(&self, name: &str, arguments: &[Word]) -> Option<Word> {
        self.arguments.iter().position(|(known, _)| *known == name).map(|at| arguments[at])
    }

    /// Serves a call on host memory in a form that the library lacks.
    ///
    /// # Safety
    /// The arguments must be the program's.
    pub unsafe fn pass(&self, arguments: &[Word]) -> i32 {
        // SAFETY: the caller ensures it.
        let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { self.forward(arguments) }));
        match (outcome.unwrap_or_else(|_| Err(vramp_capi::Error::internal().into())), mpi()) {
            (Ok(()), _) => 0,
            (Err(Error::Native(code)), _) => code,
            (Err(error), Some(mpi)) => mpi.fail(self, arguments, error),
            (Err(error), None) => {
                say(format_args!("{}: {error}", self.name));
                NO_LIBRARY
            }
        }
    }

    /// Runs a wrapper's body as a call of vramp's C interface is run, which stops a panic.
    #[inline(never)]
    pub fn guard(&self, mpi: &Mpi, arguments: &[Word], body: &dyn Fn() -> Result<()>) -> ControlFlow<i32> {
        let mut outcome = Ok(());
        INSIDE.set(true);
        let guarded = host::guarded(&mut || {
            outcome = body();
            Ok(())
        });
        INSIDE.set(false);
        match guarded.map_err(Error::from).and(outcome) {
            Ok(()) => ControlFlow::Break(0),
            Err(Error::NotOurs) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(mpi.fail(self, arguments, error)),
        }
    }
}
