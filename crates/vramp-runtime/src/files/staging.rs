//! Buffers that pieces pass through, reused once their copies have run. They are pinned memory that is made
//! as needed, or else a stock of another's.

use std::sync::Arc;

use smallvec::SmallVec;
use vramp_device::{Addr, Device, Event, Result, Stream};
use vramp_io::{ALIGN, File};

use super::Route;
use super::pieces::Piece;
use crate::Queue;
use crate::sync::Mutex;

/// Beyond the depth, this many buffers are for the pager, and as many for queues that have none. A queue
/// that is held up thus stops neither the pager nor another queue.
const RESERVE: usize = 4;
/// Shorter reads go through the page cache, which reads ahead of them.
const LEAST_DIRECT_READ: u64 = 64 << 10;

/// Whose stream must move on before a buffer comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Pager,
    Queue(Queue),
}

/// A buffer that was given back before its copies had run.
struct Draining {
    mailbox: Addr,
    holder: Holder,
    event: Event,
    context: usize,
}

#[derive(Default)]
struct Pool {
    free: Vec<Addr>,
    /// The oldest comes first.
    draining: Vec<Draining>,
    /// Buffers whose copies cannot be followed, and that are therefore never reused.
    lost: Vec<Addr>,
    /// One for each buffer that is leased or draining.
    holders: Vec<Holder>,
    is_pinning_refused: bool,
}

impl Pool {
    fn let_go(&mut self, holder: Holder) {
        let index = self.holders.iter().position(|&other| other == holder);
        self.holders.swap_remove(index.expect("it holds a buffer"));
    }

    /// Frees the draining buffers that `is_done` picks.
    fn reap(&mut self, device: &dyn Device, mut is_done: impl FnMut(&Draining) -> bool) {
        for done in self.draining.extract_if(.., |buffer| is_done(buffer)).collect::<SmallVec<[_; 4]>>() {
            // SAFETY: the event is the pool's own.
            _ = unsafe { device.destroy_event(done.event) };
            self.free.push(done.mailbox);
            self.let_go(done.holder);
        }
    }
}

pub(crate) struct Staging {
    device: Arc<dyn Device>,
    pub piece_bytes: u64,
    /// 0 if it makes no buffers itself.
    depth: usize,
    pool: Mutex<Pool>,
}

/// A buffer for one piece. Once dropped, it is free as soon as its copies have run.
pub(super) struct Lease<'a> {
    staging: &'a Staging,
    mailbox: Addr,
    holder: Holder,
    copies: Copies,
}

enum Copies {
    None,
    /// They end with this event, of this context.
    Before(Event, usize),
    Unknown,
}

impl Staging {
    pub fn new(device: Arc<dyn Device>, piece_bytes: u64, depth: usize) -> Self {
        Staging { device, piece_bytes, depth, pool: Mutex::default() }
    }

    /// Staging that has only the aligned buffers that it is given.
    pub fn stocked(device: Arc<dyn Device>, piece_bytes: u64) -> Self {
        Staging::new(device, piece_bytes, 0)
    }

    pub fn is_stocked(&self) -> bool {
        self.depth == 0
    }

    pub fn stock(&self, buffer: Addr) {
        self.pool.lock().free.push(buffer);
    }

    /// Takes the idle buffers out of the stock.
    pub fn take_idle(&self) -> Vec<Addr> {
        let pool = &mut *self.pool.lock();
        _ = self.poll(pool);
        std::mem::take(&mut pool.free)
    }

    /// Whether the stock has no buffer for `holder`, and none of its own to wait for.
    pub fn is_out_of_stock(&self, holder: Holder) -> bool {
        self.is_stocked() && {
            let pool = self.pool.lock();
            pool.free.is_empty() && !pool.holders.contains(&holder)
        }
    }

    /// A buffer, or nothing if `holder` has to wait for one.
    pub(super) fn take(&self, holder: Holder) -> Result<Option<Lease<'_>>> {
        let mut pool = self.pool.lock();
        self.poll(&mut pool)?;
        let count = |wanted| pool.holders.iter().filter(|&&other| other == wanted).count();
        let (own, of_queues) = (count(holder), pool.holders.len() - count(Holder::Pager));
        let is_entitled = match holder {
            Holder::Pager => own < RESERVE,
            Holder::Queue(_) => own == 0 && of_queues < self.depth + RESERVE,
        };
        let may_take = match self.is_stocked() {
            // The last quarter is for those who have none.
            true => pool.free.len() > if own == 0 { 0 } else { (pool.free.len() + pool.holders.len()) / 4 },
            false => is_entitled || pool.holders.len() < self.depth,
        };
        if !may_take || (pool.free.is_empty() && pool.is_pinning_refused && own > 0) {
            return Ok(None);
        }
        pool.holders.push(holder);
        let free = pool.free.pop();
        drop(pool);
        match free.map_or_else(|| self.device.create_mailbox(self.mailbox_bytes()), Ok) {
            Ok(mailbox) => Ok(Some(Lease { staging: self, mailbox, holder, copies: Copies::None })),
            Err(error) => {
                let pool = &mut *self.pool.lock();
                pool.let_go(holder);
                pool.is_pinning_refused = true;
                // With fewer buffers a transfer is only slower.
                if own > 0 { Ok(None) } else { Err(error) }
            }
        }
    }

    /// A mailbox need not be aligned.
    fn mailbox_bytes(&self) -> u64 {
        self.piece_bytes + ALIGN
    }

    fn poll(&self, pool: &mut Pool) -> Result<()> {
        let (mut busy, mut result) = (SmallVec::<[Holder; 4]>::new(), Ok(()));
        pool.reap(&*self.device, |buffer| {
            if busy.contains(&buffer.holder) {
                return false;
            }
            // SAFETY: the event is the pool's own.
            let is_done =
                unsafe { self.device.is_complete(buffer.event) }.map_err(|error| result = Err(error));
            if is_done != Ok(true) {
                busy.push(buffer.holder);
            }
            is_done == Ok(true)
        });
        result
    }

    /// Frees the buffers that wait for a context whose work has finished.
    pub fn forget_context(&self, context: usize) {
        self.pool.lock().reap(&*self.device, |buffer| buffer.context == context);
    }

    /// Destroys the buffers that are not leased, or makes them idle in the stock. All their copies must have run.
    pub fn clear(&self) {
        let pool = &mut *self.pool.lock();
        pool.reap(&*self.device, |_| true);
        pool.is_pinning_refused = false;
        if self.is_stocked() {
            return pool.free.append(&mut pool.lost);
        }
        for mailbox in pool.free.drain(..).chain(pool.lost.drain(..)) {
            // SAFETY: the mailbox is the pool's own, and no work uses it.
            _ = unsafe { self.device.destroy_mailbox(mailbox, self.mailbox_bytes()) };
        }
    }
}

impl Lease<'_> {
    /// The aligned start of the buffer, for the device's copies.
    pub fn start(&self) -> Addr {
        self.mailbox.next_multiple_of(ALIGN)
    }

    fn bytes(&mut self) -> &mut [u8] {
        assert!(matches!(self.copies, Copies::None), "the device is done with the buffer");
        // SAFETY: the host can use a mailbox, this one is leased, and no copy of it is running.
        unsafe { std::slice::from_raw_parts_mut(self.start() as *mut u8, self.staging.piece_bytes as usize) }
    }

    /// The file's side of a read: brings a piece into the buffer.
    pub fn read(&mut self, file: &File, piece: &Piece) -> vramp_io::Result<Route> {
        let is_cached = file.is_cached(piece.offset, piece.bytes);
        if is_cached || piece.bytes < LEAST_DIRECT_READ {
            let start = piece.place_of(piece.offset) as usize;
            file.read_at(piece.offset, &mut self.bytes()[start..][..piece.bytes as usize])?;
        } else {
            file.read_blocks(piece.offset, piece.bytes, self.bytes())?;
        }
        Ok(if is_cached { Route::CachedRead } else { Route::DiskRead })
    }

    /// The file's side of a write: takes a piece from the buffer.
    pub fn write(&mut self, file: &File, piece: &Piece) -> vramp_io::Result<Route> {
        let start = piece.place_of(piece.offset) as usize;
        file.write_at(piece.offset, &self.bytes()[start..][..piece.bytes as usize])?;
        Ok(Route::DiskWrite)
    }

    /// Calls `enqueue`, which queues copies of the buffer on `stream`, and follows them even if it fails.
    ///
    /// # Safety
    /// The stream must be valid, and name its context.
    pub unsafe fn copying(
        &mut self,
        stream: Stream,
        enqueue: impl FnOnce() -> crate::Result<()>,
    ) -> crate::Result<()> {
        let device = &*self.staging.device;
        // SAFETY: the stream is valid, and the event is this lease's own.
        unsafe {
            let event = device.create_event(stream)?;
            self.copies = Copies::Unknown;
            let queued = enqueue();
            device.record(event, stream).inspect_err(|_| _ = device.destroy_event(event))?;
            self.copies = Copies::Before(event, stream.context);
            queued
        }
    }

    /// Whether its copies have run.
    pub fn is_settled(&mut self) -> Result<bool> {
        let device = &*self.staging.device;
        // SAFETY: the event is this lease's own.
        unsafe {
            if let Copies::Before(event, _) = self.copies
                && device.is_complete(event)?
            {
                self.copies = Copies::None;
                _ = device.destroy_event(event);
            }
        }
        Ok(matches!(self.copies, Copies::None))
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let (pool, mailbox, holder) = (&mut *self.staging.pool.lock(), self.mailbox, self.holder);
        match self.copies {
            Copies::Before(event, context) => {
                return pool.draining.push(Draining { mailbox, holder, event, context });
            }
            Copies::None => pool.free.push(mailbox),
            Copies::Unknown => pool.lost.push(mailbox),
        }
        pool.let_go(holder);
    }
}
