//! Carries out one step of a plan in chunks, so that copies, messages and reductions overlap.
//!
//! A chunk is copied into a slot, and then sent. On a shared link the slot is the sender's device memory, the
//! message is empty, the receiver reduces straight from the slot, and a receipt frees it.

use std::collections::VecDeque;

use vramp_device::Addr;
use vramp_plan::collective::{Incoming, Outgoing, Spot, Step};

use super::links::{Links, Shared};
use super::messages::{Channel, Request, Tag};
use super::slots::SHARED_SLOTS;
use super::worker::{MESSAGE_BYTES, MESSAGE_SLOTS, Way, Worker};
use crate::Result;

/// One rank's part in a reduction.
pub struct Run<'a> {
    pub channel: &'a Channel<'a>,
    pub links: &'a Links,
    pub worker: &'a mut Worker,
    /// In the order of `Buffer`.
    pub buffers: [Addr; 3],
    pub rank: usize,
    /// The bytes of an element.
    pub size: u64,
}

/// One direction of a step, and how many of its chunks have passed each stage.
#[derive(Default)]
struct Flow {
    peer: usize,
    start: Addr,
    bytes: u64,
    shared: Option<Shared>,
    begun: u64,
    passed_on: u64,
    ended: u64,
    requests: VecDeque<Request>,
}

impl Flow {
    fn chunk_bytes(&self) -> u64 {
        self.shared.map_or(MESSAGE_BYTES, |shared| shared.slot_bytes)
    }

    fn slots(&self) -> u64 {
        self.shared.map_or(MESSAGE_SLOTS, |_| SHARED_SLOTS)
    }

    fn chunks(&self) -> u64 {
        self.bytes.div_ceil(self.chunk_bytes())
    }

    fn can_begin(&self) -> bool {
        self.begun < self.chunks().min(self.ended + self.slots())
    }

    /// A chunk's offset, its length, and its slot with the address of that.
    fn chunk(&self, index: u64, way: Way, worker: &mut Worker) -> (u64, u64, u64, Addr) {
        let (offset, slot) = (index * self.chunk_bytes(), index % self.slots());
        let staged =
            self.shared.map_or_else(|| worker.staging(way, slot), |it| it.start + slot * it.slot_bytes);
        (offset, self.chunk_bytes().min(self.bytes - offset), slot, staged)
    }

    /// The buffer and the length of a chunk's message.
    fn message(&self, staged: Addr, bytes: u64) -> (Addr, u64) {
        if self.shared.is_some() { (0, 0) } else { (staged, bytes) }
    }
}

impl Run<'_> {
    fn address(&self, (buffer, element): Spot) -> Addr {
        self.buffers[buffer as usize] + element * self.size
    }

    /// # Safety
    /// The step must stay within the buffers, which nothing else may write meanwhile.
    pub unsafe fn step(&mut self, step: &Step) -> Result<()> {
        match *step {
            // SAFETY: as the caller promises.
            Step::Exchange(out, into) => unsafe { self.exchange(out, into) },
            Step::Copy { to, from, count } => {
                let [to, from] = [to, from].map(|spot| self.address(spot));
                if to != from && count > 0 {
                    // SAFETY: likewise, and the places of a copy do not overlap.
                    unsafe { self.worker.begin((Way::In, 0), to, (from, None), count * self.size) };
                    while !self.worker.is_done(Way::In, 0) {
                        std::thread::yield_now();
                    }
                }
                Ok(())
            }
        }
    }

    unsafe fn exchange(&mut self, out: Option<Outgoing>, into: Option<Incoming>) -> Result<()> {
        let flow = |peer, spot, count: u64, shared: Option<&Shared>| Flow {
            peer,
            start: self.address(spot),
            bytes: count * self.size,
            shared: shared.copied(),
            ..Flow::default()
        };
        let mut sending =
            out.map(|it| flow(it.peer, it.from, it.count, self.links.to.get(&it.peer))).unwrap_or_default();
        let mut receiving =
            into.map(|it| flow(it.peer, it.to, it.count, self.links.from.get(&it.peer))).unwrap_or_default();
        let (with, mut notes) = (into.and_then(|it| it.with).map(|spot| self.address(spot)), VecDeque::new());
        let overwrites = sending.start == receiving.start;
        while sending.ended < sending.chunks() || receiving.ended < receiving.chunks() || !notes.is_empty() {
            let copied_out = Some(sending.passed_on * sending.chunk_bytes())
                .filter(|&it| overwrites && it < sending.bytes);
            // SAFETY: as the caller promises.
            let has_advanced = unsafe {
                self.send(&mut sending, &mut notes)?
                    | self.receive(&mut receiving, with, copied_out, &mut notes)?
            };
            while notes.front_mut().map_or(Ok(false), |note| self.channel.is_done(note))? {
                notes.pop_front();
            }
            if !has_advanced {
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    /// Takes each stage of sending a chunk further if it can, and returns whether any was. Empty messages
    /// that nothing else waits for go to `notes`.
    unsafe fn send(&mut self, flow: &mut Flow, notes: &mut VecDeque<Request>) -> Result<bool> {
        let before = flow.begun + flow.passed_on + flow.ended;
        // SAFETY: as the caller promises, and a slot is reused only once its chunk has ended.
        unsafe {
            while flow.can_begin() {
                let (offset, bytes, slot, staged) = flow.chunk(flow.begun, Way::Out, self.worker);
                self.worker.begin((Way::Out, slot), staged, (flow.start + offset, None), bytes);
                flow.begun += 1;
            }
            while flow.passed_on < flow.begun && self.worker.is_done(Way::Out, flow.passed_on % flow.slots())
            {
                let (_, bytes, _, staged) = flow.chunk(flow.passed_on, Way::Out, self.worker);
                let (address, length) = flow.message(staged, bytes);
                let mut request = self.channel.send(flow.peer, Tag::Chunk, address, length)?;
                if flow.shared.is_some() {
                    let receipt = self.channel.receive(flow.peer, Tag::Receipt, 0, 0)?;
                    notes.push_back(std::mem::replace(&mut request, receipt));
                }
                flow.requests.push_back(request);
                flow.passed_on += 1;
            }
        }
        while flow.requests.front_mut().map_or(Ok(false), |request| self.channel.is_done(request))? {
            flow.requests.pop_front();
            flow.ended += 1;
        }
        Ok(flow.begun + flow.passed_on + flow.ended > before)
    }

    /// The same for receiving. While bytes are still to be sent from the same place, only the first
    /// `copied_out` may be overwritten.
    unsafe fn receive(
        &mut self,
        flow: &mut Flow,
        with: Option<Addr>,
        copied_out: Option<u64>,
        notes: &mut VecDeque<Request>,
    ) -> Result<bool> {
        let before = flow.begun + flow.passed_on + flow.ended;
        // SAFETY: as the caller promises, and a slot is reused only once its chunk has ended.
        unsafe {
            while flow.can_begin() {
                let (_, bytes, _, staged) = flow.chunk(flow.begun, Way::In, self.worker);
                let (address, length) = flow.message(staged, bytes);
                flow.requests.push_back(self.channel.receive(flow.peer, Tag::Chunk, address, length)?);
                flow.begun += 1;
            }
            while flow.requests.front_mut().map_or(Ok(false), |request| self.channel.is_done(request))? {
                let (offset, bytes, slot, staged) = flow.chunk(flow.passed_on, Way::In, self.worker);
                if copied_out.is_some_and(|copied_out| offset + bytes > copied_out) {
                    break;
                }
                let operands = match with.map(|own| own + offset) {
                    Some(own) if self.rank < flow.peer => (own, Some(staged)),
                    own => (staged, own),
                };
                self.worker.begin((Way::In, slot), flow.start + offset, operands, bytes);
                flow.requests.pop_front();
                flow.passed_on += 1;
            }
            while flow.ended < flow.passed_on && self.worker.is_done(Way::In, flow.ended % flow.slots()) {
                if flow.shared.is_some() {
                    notes.push_back(self.channel.send(flow.peer, Tag::Receipt, 0, 0)?);
                }
                flow.ended += 1;
            }
        }
        Ok(flow.begun + flow.passed_on + flow.ended > before)
    }
}
