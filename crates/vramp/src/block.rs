//! The buffers of a plan, in one allocation.

use std::path::Path;
use std::sync::Arc;

use crate::{Buffer, Result, Stream, c, c_string, get};

/// One allocation with a place for each buffer of a plan, from [`Stream::alloc_plan`]. It is freed, in
/// the order of its stream, once it and all its views have gone.
#[derive(Debug)]
pub struct Block {
    plan: Plan,
    whole: Arc<Buffer>,
}

#[derive(Debug)]
struct Plan(c::RawPlan);

impl Drop for Plan {
    fn drop(&mut self) {
        // SAFETY: the call takes a plain number.
        unsafe { c::vramp_plan_close(self.0) };
    }
}

impl Stream {
    /// Reads a file from `vramp plan -o`, checks it for overlaps, and allocates its block with the plan's
    /// alignment, for the work queued on this stream from now on.
    ///
    /// ```
    /// # vramp::configure("backend", "cpu")?;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("plan.csv");
    /// std::fs::write(&path, "id,lower,upper,size,offset\nx,0,2,4,0\ny,1,3,2,4\nz,2,3,4,0\n")?;
    /// let block = vramp::Device::new(0)?.default_stream().alloc_plan(&path)?;
    /// assert_eq!(block.size(), 6);
    ///
    /// block.view("y")?.upload(0, b"ok")?;
    /// assert_eq!(block.view("x")?.as_ptr(), block.view("z")?.as_ptr());
    /// assert!(block.view("w").is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn alloc_plan(&self, path: impl AsRef<Path>) -> Result<Block> {
        let path = c_string(path.as_ref().as_os_str())?;
        // SAFETY: the path is a C string, the stream is valid, and the last call gives a new buffer of
        // the plan's size.
        unsafe {
            let plan = Plan(get(|plan| c::vramp_plan_open(path.as_ptr(), plan))?);
            let bytes = get(|bytes| c::vramp_plan_size(plan.0, bytes))?;
            let address =
                get(|block| c::vramp_plan_alloc(self.device().number, plan.0, self.as_raw(), block))?;
            Ok(Block { plan, whole: Arc::new(Buffer::own(address, bytes, self)) })
        }
    }
}

impl Block {
    /// Its size in bytes: the plan's peak.
    pub fn size(&self) -> u64 {
        self.whole.size()
    }

    /// The buffer with this id. Outside its lifetime its bytes are other buffers', and pinning it pins
    /// the whole block.
    pub fn view(&self, id: &str) -> Result<Buffer> {
        let (id, mut offset) = (c_string(id.as_ref())?, 0);
        // SAFETY: the id is a C string, and the call writes both its results.
        let bytes = unsafe { get(|bytes| c::vramp_plan_find(self.plan.0, id.as_ptr(), &mut offset, bytes)) }?;
        Buffer::view(&self.whole, offset, bytes)
    }
}
