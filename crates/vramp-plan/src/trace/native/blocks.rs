//! The blocks that carry a trace's records. They tell damage, which is an error, from a cut, which
//! is not.

use std::io::Read;

use super::HEADER_BYTES;
use crate::trace::ReadError;

const LARGEST_BLOCK: usize = 1 << 20;
/// The length, its complement and the checksum.
const BLOCK_HEAD_BYTES: usize = 12;

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Appends `records` to `file` in blocks.
pub(super) fn seal(records: &[u8], file: &mut Vec<u8>) {
    for block in records.chunks(LARGEST_BLOCK) {
        let len = block.len() as u32;
        file.extend([len, !len, checksum(block)].map(u32::to_le_bytes).as_flattened());
        file.extend(block);
    }
}

/// The bytes of the blocks that follow the header.
pub(super) struct Blocks<R> {
    input: R,
    block: Vec<u8>,
    next: usize,
    /// Where `block` starts in the file.
    start: u64,
    has_ended: bool,
}

impl<R: Read> Blocks<R> {
    pub fn new(input: R) -> Self {
        Blocks { input, block: Vec::new(), next: 0, start: HEADER_BYTES as u64, has_ended: false }
    }

    /// How far into the file reading has come.
    pub fn offset(&self) -> u64 {
        self.start + self.next as u64
    }

    /// The next byte, or `None` where the file ends.
    #[inline]
    pub fn byte(&mut self) -> Result<Option<u8>, ReadError> {
        if self.next == self.block.len() && !self.has_ended {
            self.next_block()?;
        }
        Ok(self.block.get(self.next).copied().inspect(|_| self.next += 1))
    }

    /// Whether the file goes on past the bytes taken so far.
    pub fn has_more(&mut self) -> Result<bool, ReadError> {
        if self.next == self.block.len() && !self.has_ended {
            self.fill(1)?;
        }
        Ok(self.next < self.block.len())
    }

    #[cold]
    fn next_block(&mut self) -> Result<(), ReadError> {
        let offset = self.offset();
        let damage = |what| ReadError::Trace {
            offset,
            cause: format!("the {what} of the block that starts here is wrong"),
        };
        self.fill(BLOCK_HEAD_BYTES)?;
        let &[len, complement, sum] = self.block.as_chunks().0 else {
            self.next = self.block.len();
            return Ok(());
        };
        let [len, complement, sum] = [len, complement, sum].map(u32::from_le_bytes);
        if len != !complement || !(1..=LARGEST_BLOCK).contains(&(len as usize)) {
            return Err(damage("length"));
        }
        self.fill(len as usize)?;
        if self.has_ended || checksum(&self.block) == sum { Ok(()) } else { Err(damage("checksum")) }
    }

    /// Replaces `block` with the next `count` bytes, or with all that are left.
    fn fill(&mut self, count: usize) -> Result<(), ReadError> {
        (self.start, self.next) = (self.start + self.block.len() as u64, 0);
        self.block.clear();
        match self.input.by_ref().take(count as u64).read_to_end(&mut self.block).map_err(ReadError::from) {
            Err(ReadError::Gzip { cause, .. }) if cause.kind() == std::io::ErrorKind::UnexpectedEof => {}
            outcome => _ = outcome?,
        }
        self.has_ended = self.block.len() < count;
        Ok(())
    }
}
