//! Submitting tasks, singly and in scopes.

use std::ffi::{c_char, c_int};
use std::sync::Arc;

use vramp_runtime::tasks::{Access, DataId, Frame, GraphId, Place, Task};

use crate::abi::*;
use crate::callbacks::User;
use crate::queues::{self, Queue};
use crate::task_abi::*;
use crate::{Error, Result};

fn access(&RawAccess { data, mode }: &RawAccess) -> Result<(DataId, Access)> {
    let access = match mode {
        VRAMP_READ => Access::Read,
        VRAMP_WRITE => Access::Write,
        VRAMP_READ_WRITE => Access::ReadWrite,
        _ => {
            return Err(Error::invalid(format!(
                "{mode} is no mode; pass VRAMP_READ, VRAMP_WRITE or VRAMP_READ_WRITE"
            )));
        }
    };
    Ok((DataId(data), access))
}

/// Takes over the caller's task, whose pointer is released from here on whatever happens.
///
/// # Safety
/// The task must be null, or `size` bytes that are as `vramp.h` says.
unsafe fn take(tasks: RawTasks, task: *const RawTask, size: usize) -> Result<(Arc<Queue>, Task)> {
    // SAFETY: as the caller promises.
    unsafe {
        let (given, known) = sized(task, size, "task")?;
        let mut user = User::new(tasks, given.user, given.release);
        known?;
        user.copy(given.user_bytes)?;
        let (queue, body) = (queues::get(tasks)?, given.body.ok_or_else(|| null("body"))?);
        let place = match given.place {
            VRAMP_ON_ANY_DEVICE => Place::Any,
            VRAMP_ON_DEVICE => Place::Member(queue.member(given.device)?),
            VRAMP_ON_HOST => Place::Host,
            other => return Err(Error::invalid(format!("{other} is no place; pass a VRAMP_ON_ constant"))),
        };
        let accesses =
            items(given.accesses, given.count, "accesses")?.iter().map(access).collect::<Result<_>>()?;
        let (name, devices) = (name_or_unnamed(given.name), queue.devices);
        let body = Box::new(move |frame: &Frame<'_>| user.run(body, frame, devices));
        Ok((queue, Task { name: (&*name).into(), place, accesses, body }))
    }
}

exports! {
    /// Queues a task.
    fn vramp_tasks_submit(tasks: RawTasks, task: *const RawTask, size: usize) {
        let (queue, task) = take(tasks, task, size)?;
        queue.tasks.submit(task)?;
    }

    /// Gives the reason for a body's failure.
    fn vramp_fail(reason: *const c_char) {
        let reason = text(reason, "reason")?.to_string_lossy();
        Err(Error::Refused(VRAMP_ERROR_TASK, reason.lines().collect::<Vec<_>>().join(" ")))?;
    }

    /// Makes a scope.
    fn vramp_scope_create(tasks: RawTasks, device: c_int, scope: *mut RawScope) {
        let (scope, queue) = (out(scope, "scope")?, queues::get(tasks)?);
        scope.write(queue.tasks.create_graph(queue.member(device)?)?.0);
    }

    /// Adds a task to a scope.
    fn vramp_scope_add(tasks: RawTasks, scope: RawScope, task: *const RawTask, size: usize) {
        let (queue, task) = take(tasks, task, size)?;
        queue.tasks.add_to_graph(GraphId(scope), task)?;
    }

    /// Queues a scope's tasks.
    fn vramp_scope_submit(tasks: RawTasks, scope: RawScope) {
        queues::get(tasks)?.tasks.submit_graph(GraphId(scope))?;
    }

    /// Destroys a scope.
    fn vramp_scope_destroy(tasks: RawTasks, scope: RawScope) {
        queues::get(tasks)?.tasks.destroy_graph(GraphId(scope))?;
    }
}
