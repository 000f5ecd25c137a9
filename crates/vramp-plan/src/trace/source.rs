//! The bytes of a file, unpacked if it is gzipped, and bounded in number.

use std::io::{self, Chain, Cursor, Read};

use flate2::read::MultiGzDecoder;

use super::ReadError;
use super::limits::{MAX_ROW_BYTES, MAX_UNPACKED_BYTES};

/// A file of any kind, unpacked if it is gzipped, whose start can be looked at before it is read.
/// It fails past `MAX_UNPACKED_BYTES`.
pub struct Unpacked<'a> {
    input: Peeked<Source<'a>>,
}

impl<'a> Unpacked<'a> {
    /// Reads the start of `input`, which needs no buffering.
    pub fn open(input: impl Read + 'a) -> Result<Self, ReadError> {
        let source = Source::open(input, MAX_UNPACKED_BYTES)?;
        Ok(Unpacked { input: Peeked::new(source, MAX_ROW_BYTES)? })
    }

    /// The first `MAX_ROW_BYTES`, or all of a shorter file.
    pub fn start(&self) -> &[u8] {
        self.input.head()
    }
}

impl Read for Unpacked<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer)
    }
}

/// A reader whose errors each carry a [`ReadError`].
pub(super) struct Source<'a> {
    inner: Box<dyn Read + 'a>,
    gzipped: bool,
    offset: u64,
    limit: u64,
}

impl<'a> Source<'a> {
    /// Opens `input`, to fail once more than `limit` bytes come out.
    pub(super) fn open(input: impl Read + 'a, limit: u64) -> Result<Self, ReadError> {
        let input = Peeked::new(input, 2)?;
        let gzipped = input.head() == [0x1f, 0x8b];
        let inner: Box<dyn Read> =
            if gzipped { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        Ok(Source { inner, gzipped, offset: 0, limit })
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = self.offset;
        let count = self.inner.read(buffer).map_err(|cause| match cause.kind() {
            io::ErrorKind::Interrupted => cause,
            _ if cause.get_ref().is_some_and(|inner| inner.is::<ReadError>()) => cause,
            _ if self.gzipped && cause.raw_os_error().is_none() => {
                io::Error::other(ReadError::Gzip { offset, cause })
            }
            _ => io::Error::other(ReadError::Io { offset, cause }),
        })?;
        self.offset += count as u64;
        if self.offset > self.limit {
            return Err(io::Error::other(ReadError::TooLarge));
        }
        Ok(count)
    }
}

/// A reader whose first bytes can be looked at before they are read.
pub(super) struct Peeked<R>(Chain<Cursor<Vec<u8>>, R>);

impl<R: Read> Peeked<R> {
    /// Looks `count` bytes ahead, or to the end of a shorter input.
    pub(super) fn new(mut input: R, count: usize) -> io::Result<Self> {
        let mut head = Vec::new();
        input.by_ref().take(count as u64).read_to_end(&mut head)?;
        Ok(Peeked(Cursor::new(head).chain(input)))
    }

    pub(super) fn head(&self) -> &[u8] {
        self.0.get_ref().0.get_ref()
    }
}

impl<R: Read> Read for Peeked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_counts_unpacked_bytes() {
        let unpack = |bytes| {
            let packed = flate2::read::GzEncoder::new(io::repeat(0).take(bytes), Default::default());
            io::copy(&mut Source::open(packed, 100_000)?, &mut io::sink()).map_err(ReadError::from)
        };
        assert!(matches!(unpack(100_000), Ok(100_000)));
        assert!(matches!(unpack(100_001), Err(ReadError::TooLarge)));
    }
}
