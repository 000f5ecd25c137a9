//! Plain host memory, of which only the pages that are touched cost anything.

use parking_lot::Mutex;
use vramp_device::Addr;
use vramp_plan::size::Bytes;

use crate::{Error, Result};

/// Fresh pages cost more than the copy that fills them, so some mappings are kept for the next message.
const MOST_KEPT: usize = 32;
const MOST_KEPT_BYTES: u64 = 512 << 20;

/// The length and the address of each, latest last.
static KEPT: Mutex<Vec<(u64, Addr)>> = Mutex::new(Vec::new());

/// A private mapping.
pub struct Plain {
    /// Its start.
    pub address: Addr,
    len: u64,
}

impl Plain {
    /// Takes at least `bytes`, with undefined contents. `is_dense` says that most will be touched.
    pub fn take(bytes: u64, is_dense: bool) -> Result<Plain> {
        let mut kept = KEPT.lock();
        if let Some(at) = kept.iter().rposition(|&(len, _)| bytes <= len && len / 2 <= bytes) {
            let (len, address) = kept.remove(at);
            return Ok(Plain { address, len });
        }
        drop(kept);
        let (access, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        );
        // SAFETY: the mapping is new, and advice changes no bytes.
        unsafe {
            let start = libc::mmap(std::ptr::null_mut(), bytes as usize, access, flags, -1, 0);
            if start == libc::MAP_FAILED {
                return Err(Error::unsupported(format!(
                    "the host cannot map the {} that a device buffer spans; send it in parts",
                    Bytes(bytes)
                )));
            }
            libc::madvise(
                start,
                bytes as usize,
                if is_dense { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE },
            );
            Ok(Plain { address: start as Addr, len: bytes })
        }
    }
}

impl Drop for Plain {
    fn drop(&mut self) {
        // SAFETY: the mapping is this module's, and nothing uses it.
        let unmap = |(len, address): (u64, Addr)| _ = unsafe { libc::munmap(address as _, len as usize) };
        if self.len > MOST_KEPT_BYTES {
            return unmap((self.len, self.address));
        }
        let mut kept = KEPT.lock();
        kept.push((self.len, self.address));
        while kept.len() > MOST_KEPT || kept.iter().map(|&(len, _)| len).sum::<u64>() > MOST_KEPT_BYTES {
            unmap(kept.remove(0));
        }
    }
}
