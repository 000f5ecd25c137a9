//! Allocating and freeing, and the accounts that buffers are charged to.

use std::ops::Range;

use vramp_device::Addr;
use vramp_plan::order::{Marks, StreamId};
use vramp_plan::pager::{Ask, BufferInfo, Effort, Gauge, NotABuffer, Pager};

use super::memory::LARGEST_ALIGNMENT;
use super::mover::Guard;
use super::{Queue, Runtime, Shared, State};
use crate::{Error, Mode, Result};

/// What to allocate.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The size, above zero.
    pub bytes: u64,
    /// A power of two. Every buffer is aligned to at least 512 bytes.
    pub align: u64,
    /// The account to charge: a small number of the caller's choosing.
    pub account: u32,
}

impl From<u64> for Layout {
    fn from(bytes: u64) -> Self {
        Layout { bytes, align: 1, account: 0 }
    }
}

/// A live buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// Its address.
    pub start: Addr,
    /// The size that was asked for.
    pub bytes: u64,
    /// Its number, which no other buffer of the runtime ever has.
    pub serial: u64,
    /// The account that it is charged to.
    pub account: u32,
}

/// An account's figures, whose peaks the caller may reset.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    /// The sizes of its live buffers.
    pub used: Gauge,
    /// Those, and the VRAM that the runtime holds beyond all live bytes.
    pub reserved: Gauge,
}

impl State {
    #[inline]
    fn account(&mut self, number: u32) -> &mut Account {
        if self.accounts.len() <= number as usize {
            self.accounts.resize(number as usize + 1, Account::default());
        }
        &mut self.accounts[number as usize]
    }

    #[inline]
    pub(super) fn charge(&mut self, number: u32, bytes: u64) -> &mut Account {
        let counters = self.pager.counters();
        let spare = counters.held.now.saturating_sub(counters.live.now);
        let account = self.account(number);
        account.used.add(bytes);
        account.reserved.now = account.used.now;
        account.reserved.add(spare);
        account
    }

    #[inline]
    pub(super) fn free_buffer(
        &mut self,
        start: u64,
        stream: Option<StreamId>,
        also_after: &Marks,
    ) -> std::result::Result<BufferInfo, NotABuffer> {
        self.pager
            .free(start, stream, also_after)
            .inspect(|_| self.sources.note_free(start, &self.pager.clocks))
    }

    /// Frees an account's buffers, which no work may be using.
    pub(super) fn free_account(&mut self, number: u32, shared: &Shared) {
        for buffer in self.pager.live_buffers().filter(|buffer| buffer.tag == number).collect::<Vec<_>>() {
            self.free_buffer(buffer.start, None, &Marks::default()).expect("it is live");
            shared.note_free(&self.pager, &buffer, None);
        }
        self.account(number).used.now = 0;
    }
}

impl Shared {
    #[inline]
    fn reserve_disk(&self, state: &mut Guard<'_>) -> Result<()> {
        while state.pager.lacks_disk_frames() {
            state.failure = None;
            if !self.step_with(state, Pager::next_reserving_step) {
                return Err(state.out_of_memory(0));
            }
            state.failure.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }
}

impl Runtime {
    /// Allocates a buffer that work on `queue` may use from now on, or any work if there is none.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing.
    pub unsafe fn allocate(&self, layout: Layout, queue: Option<Queue>) -> Result<Addr> {
        let Layout { bytes, align, account } = layout;
        if bytes == 0 || !align.is_power_of_two() || align > LARGEST_ALIGNMENT {
            return Err(Error::BadAllocation { bytes, align });
        }
        let _visit = self.shared.visit();
        let (state, device) = (&mut self.shared.lock(), &*self.shared.device);
        let stream = queue.map(|queue| self.shared.enter(state, queue)).transpose()?;
        let ask = Ask { bytes, align, stream, tag: account };
        let allocation = match state.pager.allocate(ask, Effort::Quick) {
            Ok(allocation) => allocation,
            Err(_) => {
                // A queue's own frees are open to it before their marks have passed.
                if stream.is_none() {
                    self.shared.keep_promise(state);
                }
                state.poll_streams(device)?;
                let mut placed = state.pager.allocate(ask, Effort::Full);
                if placed.is_err() && self.shared.regain(state) {
                    placed = state.pager.allocate(ask, Effort::Full);
                }
                placed.map_err(|_| state.out_of_memory(bytes))?
            }
        };
        let serial = state.pager.counters().allocations - 1;
        self.shared.wake_unless_roomy(state);
        let backed = allocation.request.map(|request| {
            self.shared.keep_promise(state);
            self.shared.fulfil(state, request, stream)
        });
        let backed = backed.unwrap_or(Ok(())).and_then(|()| self.shared.reserve_disk(state));
        let backed = backed.and_then(|()| match self.shared.config.mode {
            Mode::Safe => self.open_to_running_work(state, self.shared.memory.address(allocation.start)),
            _ => Ok(()),
        });
        if let Err(error) = backed {
            // A second free of an earlier buffer at this address may have taken it meanwhile.
            if state.pager.find(allocation.start).is_some_and(|buffer| buffer.id.serial == serial) {
                _ = state.pager.free(allocation.start, stream, &Marks::default());
            }
            return Err(if let Error::OutOfMemory { .. } = error {
                state.out_of_memory(bytes)
            } else {
                error
            });
        }
        state.charge(account, bytes);
        self.shared.note_allocation(&state.pager, allocation.start, stream);
        Ok(self.shared.memory.address(allocation.start))
    }

    /// Frees a buffer after the work now on `queue`, or after all work so far if there is none.
    ///
    /// # Safety
    /// The queue must be valid, and not capturing. No later work may use the buffer.
    pub unsafe fn free(&self, address: Addr, queue: Option<Queue>) -> Result<()> {
        let _visit = self.shared.visit();
        let state = &mut self.shared.lock();
        let stream = queue.map(|queue| self.shared.enter(state, queue)).transpose()?;
        self.free_on(state, address, stream)
    }

    #[inline]
    pub(super) fn free_on(
        &self,
        state: &mut Guard<'_>,
        address: Addr,
        stream: Option<StreamId>,
    ) -> Result<()> {
        let device = &*self.shared.device;
        self.shared.promise(state);
        let also_after = match stream {
            Some(stream) => state.queues.implicit_order(stream, &state.pager.clocks),
            None => state.poll_streams(device).map(|()| state.pager.clocks.unfinished())?,
        };
        let freed = state.free_buffer(self.shared.memory.offset(address), stream, &also_after);
        let freed = freed.map_err(|NotABuffer| Error::NotABuffer { address })?;
        let used = &mut state.account(freed.tag).used;
        used.now = used.now.saturating_sub(freed.bytes);
        self.shared.note_free(&state.pager, &freed, stream);
        if stream.is_none() {
            self.shared.keep_promise(state);
        }
        Ok(())
    }

    /// The live buffer that holds the byte at `address`, wherever that byte is now.
    pub fn find(&self, address: Addr) -> Option<Buffer> {
        let memory = &self.shared.memory;
        let found = self.shared.lock().pager.find(memory.offset(address))?;
        let (start, bytes) = (memory.address(found.start), found.bytes);
        (address < start + bytes).then_some(Buffer {
            start,
            bytes,
            serial: found.id.serial,
            account: found.tag,
        })
    }

    /// The bytes of the live buffer that `address` is in, or one past the end of.
    pub fn named_by(&self, address: Addr) -> Option<Range<Addr>> {
        let found = self.shared.lock().pager.find(self.shared.memory.offset(address))?;
        let start = self.shared.memory.address(found.start);
        Some(start..start + found.bytes)
    }

    /// Reads an account, or resets its peaks.
    pub fn with_account<T>(&self, number: u32, visit: impl FnOnce(&mut Account) -> T) -> T {
        visit(self.shared.lock().charge(number, 0))
    }
}
