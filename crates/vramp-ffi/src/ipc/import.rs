//! The importer's side: other processes' buffers, mapped outside every heap.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering};

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_device::cuda::Window;
use vramp_device::cuda::sys::{self, Status};

use super::socket::Link;
use super::{Ticket, export};
use crate::hooks::{capture, context};
use crate::{ledger, report};

struct Import {
    ticket: Ticket,
    window: Window,
    opens: u64,
}

impl Import {
    fn range(&self) -> Range<Addr> {
        let start = self.window.start() + self.ticket.offset;
        start..start + self.ticket.bytes
    }
}

static IMPORTS: Mutex<Vec<Import>> = Mutex::new(Vec::new());
/// The process that the imports are in, or 0. The child of a fork has none, and may find the lock taken.
static IMPORTER: AtomicU32 = AtomicU32::new(0);

fn has_imports() -> bool {
    let importer = IMPORTER.load(Ordering::Acquire);
    importer != 0 && importer == std::process::id()
}

/// The addresses of the open buffer that `address` is in.
pub fn imported(address: Addr) -> Option<Range<Addr>> {
    has_imports().then(|| IMPORTS.lock().iter().map(Import::range).find(|range| range.contains(&address)))?
}

#[cold]
fn unreachable(error: io::Error) -> Status {
    let hint = "it must still be running, as the same user and in the same network namespace";
    report::bad_handle(&format!("an IPC handle's exporter does not answer: {error}; {hint}"))
}

fn receive_frame(link: &Link) -> Result<OwnedFd, Status> {
    match link.receive().map_err(unreachable)? {
        (_, Some(file)) => Ok(file),
        (text, None) if text == export::FRAME => {
            Err(report::bad_handle("no descriptor is left to open an IPC handle; raise ulimit -n"))
        }
        (why, None) => Err(report::bad_handle(&format!(
            "the exporter refuses an IPC handle: {}; export the buffer again, and keep it until it is open",
            String::from_utf8_lossy(&why)
        ))),
    }
}

fn map(ticket: Ticket) -> Result<Window, Status> {
    let link = Link::to(ticket.exporter).map_err(unreachable)?;
    link.send(&ticket.to_handle().0, None).map_err(unreachable)?;
    // The sizes can be trusted once the exporter has accepted the handle.
    let mut first = Some(receive_frame(&link)?);
    let failure = |error: vramp_device::Error| report::failure(error.into());
    let mut window = Window::reserve(ticket.pages(), ticket.page_bytes).map_err(failure)?;
    for _ in 0..ticket.pages() {
        let file = first.take().map_or_else(|| receive_frame(&link), Ok)?;
        window.map_next(file.as_fd()).map_err(failure)?;
    }
    Ok(window)
}

/// Maps a ticket's buffer for the current device, unless it is open already.
pub fn open(ticket: Ticket) -> Result<Addr, Status> {
    let device = context::current_device().ok_or(sys::INVALID_CONTEXT)?;
    if export::is_own(ticket.exporter) {
        // The driver gives the same answer.
        return Err(sys::INVALID_CONTEXT);
    }
    IMPORTER.store(std::process::id(), Ordering::Release);
    let place =
        |imports: &[Import]| imports.iter().position(|it| it.ticket.to_handle() == ticket.to_handle());
    let mut imports = IMPORTS.lock();
    if place(&imports).is_none() {
        let window = parking_lot::MutexGuard::unlocked(&mut imports, || map(ticket))?;
        // Another thread may have opened it meanwhile.
        if place(&imports).is_none() {
            imports.push(Import { ticket, window, opens: 0 });
        }
    }
    let index = place(&imports).expect("it was just added");
    match ledger::with_room(|| imports[index].window.allow(device)) {
        sys::SUCCESS => {
            imports[index].opens += 1;
            Ok(imports[index].range().start)
        }
        status => {
            imports.retain(|import| import.opens > 0);
            Err(status)
        }
    }
}

/// Ends one opening of the buffer at `address`, if that is one of these.
pub fn close(address: Addr) -> Option<Status> {
    let mut imports = has_imports().then(|| IMPORTS.lock())?;
    let index = imports.iter().position(|import| import.range().contains(&address))?;
    if imports[index].range().start != address {
        return Some(sys::INVALID_VALUE);
    }
    imports[index].opens -= 1;
    if imports[index].opens == 0 {
        let _mapped_until_drained = imports.swap_remove(index);
        drop(imports);
        // An unmap waits for no kernel. Waiting would end a capture.
        if !capture::is_any_open() {
            // SAFETY: 0 is the current context.
            unsafe { context::drain(0) };
        }
    }
    Some(sys::SUCCESS)
}
