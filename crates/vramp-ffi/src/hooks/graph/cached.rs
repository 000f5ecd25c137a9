//! Graphs that the runtime captures or launches itself, which no hook sees.

use std::sync::Arc;

use vramp_device::cuda::sys;
use vramp_device::graphs::Template;
use vramp_runtime::{Operation, Queue, Result, Runtime, Use, graphs};

use super::executable::{Executable, Reach};
use super::{read, uses_now, with_memory};
use crate::hooks::capture;
use crate::{hook, process, tables};

#[derive(Debug)]
pub struct Watcher;

struct Named(Arc<Reach>);

impl graphs::Hooks for Watcher {
    fn capture_opens(&self) {
        capture::opening();
    }

    fn capture_closes(&self) {
        capture::closed();
    }

    unsafe fn read(&self, template: Template) -> Box<dyn graphs::Reach> {
        // SAFETY: the template is valid.
        Box::new(Named(Executable::new(unsafe { read::nodes(template.0) }, false).reach()))
    }

    fn forget(&self, template: Template) {
        read::forget(template.0);
    }
}

/// Submits to each of `runtimes`, one inside the other.
///
/// # Safety
/// The queue must be valid, and not capturing.
unsafe fn nest(
    runtimes: &[&Runtime],
    work: (Queue, Operation),
    uses: &[Use],
    enqueue: &mut dyn FnMut() -> Result<()>,
) -> Result<()> {
    let [first, rest @ ..] = runtimes else { return enqueue() };
    // SAFETY: as the caller promises.
    unsafe { first.submit(work.0, work.1, uses, || nest(rest, work, uses, enqueue)) }?
}

impl graphs::Reach for Named {
    unsafe fn submit(
        &self,
        own: &Runtime,
        work: (Queue, Operation),
        declared: &[Use],
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let names = &self.0.names;
        for active in process::all().iter().filter(|_| !names.words.is_empty()) {
            active.runtime.pin(&names.words)?;
        }
        tables::survey::make_if_due();
        let uses = [declared, &uses_now(&self.0)].concat();
        let followed = tables::exist().then(|| tables::follow(&uses));
        let uses = followed.as_deref().unwrap_or(&uses);
        // In device order, as every hook nests them.
        let is_own = |runtime: &Runtime| std::ptr::eq(runtime, own);
        let concerned =
            process::all().iter().filter(|active| is_own(&active.runtime) || hook::names(active, uses));
        let mut runtimes: Vec<&Runtime> = concerned.map(|active| &active.runtime).collect();
        if !runtimes.iter().any(|runtime| is_own(runtime)) {
            runtimes.push(own);
        }
        let mut submitted = Ok(());
        with_memory(names, || {
            // SAFETY: as the caller promises.
            submitted = unsafe { nest(&runtimes, work, uses, enqueue) };
            sys::SUCCESS
        });
        submitted
    }
}
