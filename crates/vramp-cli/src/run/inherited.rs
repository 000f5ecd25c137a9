//! The state that this process started in, kept for the program. It is read before `main`, because
//! Rust's runtime ignores `SIGPIPE` and opens `/dev/null` on standard streams that are closed.

use std::sync::OnceLock;

use libc::{SIGCHLD, SIGPIPE, c_int, sigset_t};

use super::signals;

struct Inherited {
    mask: sigset_t,
    /// The signals whose action changes in the launcher, and whether each was ignored.
    ignored: [(c_int, bool); 2],
    closed: [bool; 3],
}

static AT_START: OnceLock<Inherited> = OnceLock::new();

// SAFETY: the section holds pointers to functions that the C library calls before `main`, and this
// one needs nothing from Rust's runtime.
#[unsafe(link_section = ".init_array")]
#[used]
static RECORD: extern "C" fn() = record;

extern "C" fn record() {
    AT_START.get_or_init(|| Inherited {
        mask: signals::mask(),
        ignored: [SIGPIPE, SIGCHLD].map(|signal| (signal, signals::is_ignored(signal))),
        // SAFETY: reading a descriptor's flags is harmless, whether it is open or not.
        closed: [0, 1, 2].map(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } < 0),
    });
}

/// Puts that state back.
///
/// # Safety
/// Call it only between `fork` and `exec`: it may close standard streams. It neither locks nor allocates.
pub unsafe fn restore() {
    let Some(at_start) = AT_START.get() else { return };
    for (stream, _) in (0..).zip(at_start.closed).filter(|&(_, closed)| closed) {
        // SAFETY: the caller runs nothing more that uses the stream.
        unsafe { libc::close(stream) };
    }
    for (signal, ignored) in at_start.ignored {
        signals::set_ignored(signal, ignored);
    }
    signals::set_mask(&at_start.mask);
}
