//! The exporter's side: the buffers that have handles, and the thread that hands their frames out.

use std::io;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::rand::{GetRandomFlags, getrandom};
use vramp_device::cuda::sys::Status;
use vramp_runtime::Buffer;

use super::socket::{Link, Listener};
use super::{Exporter, Ticket};
use crate::process::{self, Active};
use crate::{hook, report};

/// What a failed `accept` is followed by, since its cause may last.
const PAUSE: Duration = Duration::from_millis(10);
/// The text of a message that carries a frame. Any other says why there is none.
pub const FRAME: &[u8] = b"frame";

#[derive(Clone, Copy)]
struct Export {
    active: &'static Active,
    buffer: Buffer,
    ticket: Ticket,
}

impl Export {
    fn is_live(&self) -> bool {
        self.active.runtime.find(self.buffer.start) == Some(self.buffer)
    }
}

static EXPORTER: Mutex<Option<Exporter>> = Mutex::new(None);
static EXPORTS: Mutex<Vec<Export>> = Mutex::new(Vec::new());

fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    // A request this short is never cut.
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(bytes)
}

/// Whether this process is `exporter`.
pub fn is_own(exporter: Exporter) -> bool {
    !process::all().is_empty() && *EXPORTER.lock() == Some(exporter)
}

/// This process's name as an exporter. The first call starts the thread that answers to it.
fn exporter() -> io::Result<Exporter> {
    let mut known = EXPORTER.lock();
    if let Some(exporter) = *known {
        return Ok(exporter);
    }
    let exporter = random()?;
    let (listener, thread) = (Listener::new(exporter)?, std::thread::Builder::new().name("vramp-ipc".into()));
    vramp_runtime::without_signals(|| thread.spawn(move || serve(&listener)))?;
    Ok(*known.insert(exporter))
}

fn serve(listener: &Listener) {
    hook::bypass_on_this_thread();
    loop {
        // The importer reports whatever goes wrong.
        if listener.accept().and_then(|link| answer(&link)).is_err() {
            std::thread::sleep(PAUSE);
        }
    }
}

fn answer(link: &Link) -> io::Result<()> {
    let (handle, _) = link.receive()?;
    let export = EXPORTS.lock().iter().find(|export| export.ticket.to_handle().0[..] == handle).copied();
    let Some(Export { active, buffer, ticket }) = export.filter(Export::is_live) else {
        return link.send(b"its buffer has been freed, or the handle is damaged", None);
    };
    for page in 0..ticket.pages() {
        match active.runtime.export_page(buffer, page) {
            Ok(file) => link.send(FRAME, Some(&file))?,
            Err(error) => return link.send(error.to_string().as_bytes(), None),
        }
    }
    Ok(())
}

/// Pins a buffer, and gives the ticket that it has from then on.
pub fn share(active: &'static Active, buffer: Buffer) -> Result<Ticket, Status> {
    let known = |exports: &[Export]| exports.iter().find(|it| it.buffer == buffer).map(|it| it.ticket);
    if let Some(ticket) = known(&EXPORTS.lock()) {
        return Ok(ticket);
    }
    let (exporter, token) = exporter().and_then(|exporter| Ok((exporter, random()?))).map_err(|error| {
        report::refusal(&format!(
            "sharing GPU memory needs a thread and a socket: {error}; raise ulimit -n or -u"
        ))
    })?;
    let page_bytes = active.runtime.share(buffer).map_err(report::failure)?;
    let ticket =
        Ticket { exporter, token, offset: buffer.start % page_bytes, bytes: buffer.bytes, page_bytes };
    let mut exports = EXPORTS.lock();
    // Another thread may have shared it meanwhile.
    Ok(known(&exports).unwrap_or_else(|| {
        exports.retain(Export::is_live);
        exports.push(Export { active, buffer, ticket });
        ticket
    }))
}
