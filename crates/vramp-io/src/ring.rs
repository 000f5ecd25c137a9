//! A ring for each thread, which has all the pieces of a transfer in flight at once.
//!
//! The ring only speeds things up. Whatever it leaves undone, plain calls finish or find the cause of.

use std::cell::RefCell;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::LazyLock;
use std::time::Duration;

use io_uring::{IoUring, opcode, types};

use crate::channel::{Span, Way};
use crate::{ALIGN, faults};

const DEPTH: usize = 64;

/// Whether the kernel and its sandbox let this process use io_uring.
fn is_available() -> bool {
    static IS_AVAILABLE: LazyLock<bool> = LazyLock::new(|| !faults::is_forced("threads") && open().is_some());
    *IS_AVAILABLE
}

fn open() -> Option<IoUring> {
    let ring = IoUring::builder().dontfork().build(DEPTH as u32).ok()?;
    // The feature came in Linux 5.6 with the plain read and write. A sandbox may refuse each call apart.
    (ring.params().is_feature_rw_cur_pos() && ring.submit().is_ok()).then_some(ring)
}

/// A thread's ring, and the process that made it.
struct Own(Option<IoUring>, u32);

impl Drop for Own {
    fn drop(&mut self) {
        if self.1 != std::process::id() {
            // A forked child lacks the ring's mappings, and may have put others in their place.
            std::mem::forget(self.0.take());
        }
    }
}

/// Moves what it can of each span, and advances the span by that much.
///
/// # Safety
/// Each span's memory is valid for `way`.
pub unsafe fn advance(fd: BorrowedFd<'_>, way: Way, spans: &mut [Span]) {
    thread_local!(static RING: RefCell<Own> = RefCell::new(Own(open(), std::process::id())));
    if !is_available() {
        return;
    }
    let _ = RING.try_with(|own| {
        let Own(ring, process) = &mut *own.borrow_mut();
        for batch in spans.chunks_mut(DEPTH).take_while(|_| *process == std::process::id()) {
            // SAFETY: the caller vouches for the memory.
            ring.take_if(|ring| !unsafe { run(ring, fd, way, batch) });
        }
    });
}

/// Returns once the kernel is done with all the memory, and says whether the ring is still of use.
unsafe fn run(ring: &mut IoUring, fd: BorrowedFd<'_>, way: Way, spans: &mut [Span]) -> bool {
    let fd = types::Fd(fd.as_raw_fd());
    let mut awaited = 0;
    for (index, span) in spans.iter().enumerate() {
        let entry = match way {
            Way::Read => opcode::Read::new(fd, span.memory, span.bytes as u32).offset(span.offset).build(),
            Way::Write => opcode::Write::new(fd, span.memory, span.bytes as u32).offset(span.offset).build(),
        };
        // SAFETY: the memory and the file outlive the entry, since the loop below awaits it.
        awaited += usize::from(unsafe { ring.submission().push(&entry.user_data(index as u64)) }.is_ok());
    }
    let mut is_sound = true;
    while awaited > 0 {
        if !is_sound {
            std::thread::sleep(Duration::from_millis(1));
        } else if ring.submit_and_wait(awaited).is_err_and(|e| e.raw_os_error() != Some(libc::EINTR)) {
            is_sound = false;
            awaited -= ring.submission().len();
        }
        for done in ring.completion() {
            awaited -= 1;
            let (span, moved) = (&mut spans[done.user_data() as usize], done.result().max(0) as u64);
            span.advance(if moved >= span.needed { moved } else { moved - moved % ALIGN });
        }
    }
    is_sound
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsFd;

    use super::*;

    #[test]
    fn a_ring_leaves_only_what_the_file_lacks() {
        let (mut file, mut memory) = (tempfile::tempfile().unwrap(), vec![0u8; 100 * ALIGN as usize]);
        file.write_all(&vec![7; 99 * ALIGN as usize + 5]).unwrap();
        let blocks = memory.chunks_mut(ALIGN as usize).zip(0..);
        let mut spans: Vec<_> =
            blocks.map(|(block, n)| Span::whole(n * ALIGN, block.as_mut_ptr(), ALIGN)).collect();
        // SAFETY: the spans are the vector's.
        unsafe { advance(file.as_fd(), Way::Read, &mut spans) };
        let done = if is_available() { 99 } else { 0 };
        assert_eq!(spans.iter().map(|span| span.needed).sum::<u64>(), (100 - done) * ALIGN);
        assert!(memory[..(done * ALIGN) as usize].iter().all(|&byte| byte == 7));
    }
}
