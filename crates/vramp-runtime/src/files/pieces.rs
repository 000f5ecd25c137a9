//! Cuts the parts of a transfer into pieces that each fit one staging buffer.

use smallvec::{SmallVec, smallvec};
use vramp_device::Addr;
use vramp_io::ALIGN;

/// Bytes of device memory, and their place in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    /// Where they start in memory.
    pub address: Addr,
    /// Where they start in the file.
    pub offset: u64,
    /// How many there are.
    pub bytes: u64,
}

/// One range of a file, and the parts in it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub offset: u64,
    pub bytes: u64,
    pub parts: SmallVec<[Part; 2]>,
}

impl Piece {
    /// Where the file's byte at `offset` lies in a staging buffer, which starts with a whole block.
    pub fn place_of(&self, offset: u64) -> u64 {
        offset - (self.offset - self.offset % ALIGN)
    }
}

/// Cuts at the file's multiples of `piece_bytes`. Parts share a piece if at most `gap` bytes lie between.
pub(super) fn cut(parts: &[Part], piece_bytes: u64, gap: u64) -> Vec<Piece> {
    let (mut parts, mut pieces) = (parts.to_vec(), Vec::<Piece>::new());
    parts.sort_by_key(|part| part.offset);
    for mut rest in parts {
        while rest.bytes > 0 {
            let part @ Part { address, offset, bytes } =
                Part { bytes: rest.bytes.min(piece_bytes - rest.offset % piece_bytes), ..rest };
            rest = Part { address: address + bytes, offset: offset + bytes, bytes: rest.bytes - bytes };
            let is_near = |piece: &&mut Piece| {
                piece.offset / piece_bytes == offset / piece_bytes
                    && (piece.offset..=piece.offset + piece.bytes + gap).contains(&offset)
            };
            match pieces.last_mut().filter(is_near) {
                Some(piece) => {
                    piece.bytes = piece.bytes.max(offset + bytes - piece.offset);
                    piece.parts.push(part);
                }
                None => pieces.push(Piece { offset, bytes, parts: smallvec![part] }),
            }
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_share_a_piece_and_long_parts_are_cut() {
        let part = |offset, bytes| Part { address: 1_000_000 + offset, offset, bytes };
        let parts = [part(8000, 10_000), part(100, 50), part(150, 10), part(170, 5), part(300, 0)];
        let shapes = |gap| -> Vec<_> {
            cut(&parts, 8192, gap)
                .iter()
                .map(|piece| (piece.offset, piece.bytes, piece.parts.len()))
                .collect()
        };
        assert_eq!(shapes(0), [(100, 60, 2), (170, 5, 1), (8000, 192, 1), (8192, 8192, 1), (16384, 1616, 1)]);
        assert_eq!(shapes(10)[..2], [(100, 75, 3), (8000, 192, 1)]);
    }
}
