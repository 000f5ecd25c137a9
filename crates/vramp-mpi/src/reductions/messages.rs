//! vramp's own messages. They travel on a communicator of its own, so they never match the program's.

use parking_lot::Mutex;

use crate::{Mpi, Result, Word};

/// What a message is for.
#[derive(Clone, Copy)]
pub enum Tag {
    Greeting,
    /// A chunk's bytes, or word that they are in the sender's slot.
    Chunk,
    /// Word that a slot has been read.
    Receipt,
}

/// For each question, whether any rank of `comm` says yes.
pub fn any<const N: usize>(mpi: &Mpi, comm: Word, answers: [bool; N]) -> Result<[bool; N]> {
    let (own, mut most) = (answers.map(i64::from), [0i64; N]);
    // SAFETY: both buffers hold that many elements.
    unsafe { native!(PMPI_Allreduce(own.as_ptr(), most.as_mut_ptr(), N, mpi.int64, mpi.max, comm)) }?;
    Ok(most.map(|most| most != 0))
}

/// A send or a receive that has begun.
pub struct Request(Word);

/// A communicator with the ranks of one of the program's.
pub struct Channel<'a> {
    mpi: &'a Mpi,
    comm: Word,
}

unsafe extern "C" fn never_copy(_: Word, _: i32, _: Word, _: Word, _: Word, is_copied: *mut i32) -> i32 {
    // SAFETY: MPI passes a flag to set.
    unsafe { is_copied.write(0) };
    0
}

unsafe extern "C" fn free_with_its_owner(_: Word, _: i32, mut own: Word, _: Word) -> i32 {
    // SAFETY: the attribute's value is a communicator that nothing else frees.
    _ = unsafe { native!(PMPI_Comm_free(&raw mut own)) };
    0
}

fn key() -> Result<i32> {
    static KEY: Mutex<Option<i32>> = Mutex::new(None);
    let (mut known, mut key) = (KEY.lock(), 0i32);
    if known.is_none() {
        let (copy, free) = (never_copy as *const (), free_with_its_owner as *const ());
        // SAFETY: the functions have the signatures of MPI's attribute callbacks.
        unsafe { native!(PMPI_Comm_create_keyval(copy, free, &raw mut key, 0)) }?;
    }
    Ok(*known.get_or_insert(key))
}

impl<'a> Channel<'a> {
    /// The one that lives as long as `owner`. The first call is collective.
    pub fn beside(mpi: &'a Mpi, owner: Word) -> Result<Channel<'a>> {
        let (key, mut comm, mut exists) = (key()?, 0 as Word, 0i32);
        // SAFETY: the library checks the handle, and the calls only write their results.
        unsafe {
            native!(PMPI_Comm_get_attr(owner, key, &raw mut comm, &raw mut exists))?;
            if exists == 0 {
                // Unlike a duplicate, a split runs none of the program's attribute callbacks.
                native!(PMPI_Comm_split(owner, 0, 0, &raw mut comm))?;
                native!(PMPI_Comm_set_attr(owner, key, comm))?;
            }
        }
        Ok(Channel { mpi, comm })
    }

    /// # Safety
    /// The bytes, under 2 GiB, must be host memory that stays as it is until the request is done.
    pub unsafe fn send(&self, peer: usize, tag: Tag, address: u64, bytes: u64) -> Result<Request> {
        let mut request: Word = 0;
        // SAFETY: as the caller promises.
        unsafe {
            native!(PMPI_Isend(address, bytes, self.mpi.byte, peer, tag, self.comm, &raw mut request))
        }?;
        Ok(Request(request))
    }

    /// # Safety
    /// The bytes, under 2 GiB, must be host memory that nothing else uses until the request is done.
    pub unsafe fn receive(&self, peer: usize, tag: Tag, address: u64, bytes: u64) -> Result<Request> {
        let mut request: Word = 0;
        // SAFETY: as the caller promises.
        unsafe {
            native!(PMPI_Irecv(address, bytes, self.mpi.byte, peer, tag, self.comm, &raw mut request))
        }?;
        Ok(Request(request))
    }

    /// Whether a request is done. It stays so.
    pub fn is_done(&self, request: &mut Request) -> Result<bool> {
        let mut is_done = 0i32;
        // SAFETY: the request is live, or the null one that a test has left.
        unsafe { native!(PMPI_Test(&raw mut request.0, &raw mut is_done, self.mpi.status_ignore)) }?;
        Ok(is_done != 0)
    }

    /// Sends each peer its words, and gives theirs.
    pub fn trade<const N: usize>(&self, peers: &[usize], own: &[[u64; N]]) -> Result<Vec<[u64; N]>> {
        // They are left behind if the library fails, since it may yet use them.
        let mut words = std::mem::ManuallyDrop::new([own, own].concat());
        let (start, bytes, mut requests) =
            (words.as_mut_ptr() as u64, size_of::<[u64; N]>() as u64, Vec::new());
        // SAFETY: each message has words of its own, which outlast it.
        unsafe {
            for (index, &peer) in (0..).zip(peers) {
                requests.push(self.receive(peer, Tag::Greeting, start + index * bytes, bytes)?);
                requests.push(self.send(
                    peer,
                    Tag::Greeting,
                    start + (peers.len() as u64 + index) * bytes,
                    bytes,
                )?);
            }
            for mut request in requests {
                native!(PMPI_Wait(&raw mut request.0, self.mpi.status_ignore))?;
            }
        }
        words.truncate(peers.len());
        Ok(std::mem::ManuallyDrop::into_inner(words))
    }
}
