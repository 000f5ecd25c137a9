//! Plans from `vramp plan`, and the one buffer that holds all of a plan's.

use std::collections::HashMap;
use std::ffi::{OsStr, c_char, c_int, c_void};
use std::fmt::Display;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use vramp_plan::offsets::{check, csv};
use vramp_plan::trace::Unpacked;
use vramp_runtime::Layout;

use crate::abi::*;
use crate::handles::Handles;
use crate::{Error, Result, alone, buffers};

struct Plan {
    bytes: u64,
    alignment: u64,
    /// Each id's offset and size.
    places: HashMap<Vec<u8>, (u64, u64)>,
}

static OPEN: Handles<Plan> = Handles::new("plan");

fn read(path: &Path) -> Result<Plan> {
    let refuse =
        |cause: &dyn Display| Error::Refused(VRAMP_ERROR_FILE, format!("{}: {cause}", path.display()));
    let file = File::open(path).map_err(|cause| refuse(&format_args!("{cause}; check the path")))?;
    let csv::Table { problem, offsets, .. } =
        Unpacked::open(file).and_then(csv::read).map_err(|cause| refuse(&cause))?;
    let offsets =
        offsets.ok_or_else(|| refuse(&"it has no offsets; give it to `vramp plan` with -o first"))?;
    let bytes = check(&problem, &offsets, u64::MAX)
        .map_err(|fault| refuse(&format_args!("{fault}; make the plan again with `vramp plan`")))?;
    let places = problem.ids().iter().zip(problem.lifetimes()).zip(offsets);
    let places = places.map(|((id, lifetime), offset)| (id.clone().into_bytes(), (offset, lifetime.size)));
    Ok(Plan { bytes, alignment: problem.alignment(), places: places.collect() })
}

exports! {
    /// Reads and checks a plan.
    fn vramp_plan_open(path: *const c_char, plan: *mut RawPlan) {
        let (path, plan) = (Path::new(OsStr::from_bytes(text(path, "path")?.to_bytes())), out(plan, "plan")?);
        alone::mark_started();
        plan.write(OPEN.add(read(path)?));
    }

    /// Gives the size of a plan's block.
    fn vramp_plan_size(plan: RawPlan, bytes: *mut u64) {
        out(bytes, "bytes")?.write(OPEN.get(plan)?.bytes);
    }

    /// Allocates a plan's block in stream order.
    fn vramp_plan_alloc(device: c_int, plan: RawPlan, stream: RawStream, block: *mut *mut c_void) {
        let (block, plan) = (out(block, "block")?, OPEN.get(plan)?);
        let layout = Layout { align: plan.alignment, ..plan.bytes.max(1).into() };
        block.write(buffers::allocate(device, layout, stream)?);
    }

    /// Gives an id's place in the block.
    fn vramp_plan_find(plan: RawPlan, id: *const c_char, offset: *mut u64, bytes: *mut u64) {
        let (id, offset, bytes) = (text(id, "id")?, out(offset, "offset")?, out(bytes, "bytes")?);
        let unknown = || Error::invalid(format!("the plan has no buffer {id:?}; its file lists the ids"));
        let &(start, size) = OPEN.get(plan)?.places.get(id.to_bytes()).ok_or_else(unknown)?;
        offset.write(start);
        bytes.write(size);
    }

    /// Closes a plan.
    fn vramp_plan_close(plan: RawPlan) {
        OPEN.close(plan)?;
    }
}
