//! What the snapshots in `surface/` cannot show: which types may cross threads, and that old files open.

use vramp::tasks::{Data, Scope, TaskStats, Tasks};
use vramp::{Block, Buffer, Device, Error, File, Pin, Result, Stats, Stream};

const fn is_shareable<T: Send + Sync + Unpin>() {}

// Each is a promise, which a new field could break unseen.
const _: () = {
    is_shareable::<(Block, Buffer, Device, Error, File, Pin, Stats, Stream)>();
    is_shareable::<(Data<f32>, Scope, TaskStats, Tasks)>();
};

#[test]
fn a_plan_of_the_first_release_opens() -> Result<()> {
    vramp::configure("backend", "cpu")?;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../surface/files/plan.csv");
    let block = Device::new(0)?.default_stream().alloc_plan(path)?;
    let start = block.view("input")?.as_ptr() as u64;
    assert_eq!((block.size(), start % 256), (1624, 0));
    for (id, offset, bytes) in [("hidden, first", 1024, 600), ("=scratch", 0, 1000)] {
        let view = block.view(id)?;
        assert_eq!((view.as_ptr() as u64 - start, view.size()), (offset, bytes), "{id}");
    }
    Ok(())
}
