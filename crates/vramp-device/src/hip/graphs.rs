//! HIP graphs. ROCm neither orders an executable's launches nor, in all versions, keeps it alive for them,
//! so each has an event that follows its latest launch.

use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::streams::raw;
use super::sys::{self, Handle};
use super::{HipDevice, check};
use crate::graphs::{Executable, Graphs, Template, Topology};
use crate::topology::{self, Edge, Node, Readable};
use crate::{Device, Event, Result, Stream};

/// Each update takes device memory that only the executable's end gives back, so it is made anew after these.
const MOST_UPDATES: u32 = 64;
/// An update of the others does not reach all that they run.
const UPDATABLE: [u32; 5] =
    [sys::NODE_KERNEL, sys::NODE_COPY, sys::NODE_MEMSET, sys::NODE_HOST, sys::NODE_EMPTY];

#[derive(Clone, Copy)]
struct Tracked {
    handle: Handle,
    launched: Event,
}

#[derive(Clone, Copy)]
struct Instance {
    own: Tracked,
    updates: u32,
    /// The one that it has replaced, until its first launch has waited for that one's last.
    follows: Option<Tracked>,
}

#[derive(Default)]
pub(super) struct Executables {
    made: usize,
    live: FxHashMap<usize, Instance>,
    /// Those that only wait for their launches to end.
    retired: Vec<Tracked>,
}

impl Readable for HipDevice {
    unsafe fn nodes(&self, graph: Handle) -> Result<Vec<Handle>> {
        let mut count = 0;
        // SAFETY: the graph is valid, and the list has `count` places.
        unsafe {
            call!(hipGraphGetNodes(graph, null_mut(), &mut count))?;
            let mut nodes = vec![0; count];
            if count > 0 {
                call!(hipGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            Ok(nodes)
        }
    }

    unsafe fn node(&self, node: Handle) -> Result<Node> {
        let (mut kind, mut child) = (0, None);
        // SAFETY: the node is valid, and the calls only write their results.
        unsafe {
            call!(hipGraphNodeGetType(node, &mut kind))?;
            if kind == sys::NODE_CHILD {
                call!(hipGraphChildGraphNodeGetGraph(node, child.insert(0)))?;
            }
        }
        Ok(Node { kind, child, is_exclusive: !UPDATABLE.contains(&kind) })
    }

    unsafe fn edges(&self, graph: Handle) -> Result<Vec<Edge>> {
        let mut count = 0;
        // SAFETY: the graph is valid, and each list has `count` places.
        unsafe {
            call!(hipGraphGetEdges(graph, null_mut(), null_mut(), &mut count))?;
            let (mut from, mut to) = (vec![0; count], vec![0; count]);
            if count > 0 {
                call!(hipGraphGetEdges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count))?;
            }
            Ok(from.into_iter().zip(to).map(|(from, to)| Edge { from, to, data: 0 }).collect())
        }
    }
}

impl HipDevice {
    fn instance(&self, executable: Executable) -> Instance {
        self.executables.lock().live[&executable.0]
    }

    /// Destroys the retired executables whose launches have run. The device must be current.
    pub(super) fn sweep_executables(&self) {
        let mut retired = std::mem::take(&mut self.executables.lock().retired);
        // SAFETY: each is this list's alone.
        retired.retain(|instance| unsafe {
            let may_run = self.is_complete(instance.launched) != Ok(true);
            if !may_run {
                _ = call!(hipGraphExecDestroy(instance.handle));
                _ = self.destroy_event(instance.launched);
            }
            may_run
        });
        self.executables.lock().retired.append(&mut retired);
    }

    /// # Safety
    /// The template must be valid, and the device current.
    unsafe fn make_instance(&self, template: Template) -> Result<Instance> {
        self.sweep_executables();
        // SAFETY: the template is valid, and the calls only write their results.
        unsafe {
            let launched = Event(call!(hipEventCreateWithFlags(out, sys::EVENT_DISABLE_TIMING))?);
            let handle = call!(hipGraphInstantiateWithFlags(out, template.0, 0))
                .inspect_err(|_| _ = self.destroy_event(launched))?;
            Ok(Instance { own: Tracked { handle, launched }, updates: 0, follows: None })
        }
    }

    /// # Safety
    /// As for [`Graphs::update`].
    unsafe fn try_update(&self, executable: Executable, template: Template) -> Result<bool> {
        let (_scope, mut instance) = (self.enter()?, self.instance(executable));
        let mut result = sys::UPDATE_SUCCESS;
        // SAFETY: both handles are valid, and the call only writes its results.
        unsafe { call!(hipGraphExecUpdate(instance.own.handle, template.0, &mut 0, &mut result)) }?;
        instance.updates += 1;
        if result == sys::UPDATE_SUCCESS && instance.updates >= MOST_UPDATES && instance.follows.is_none() {
            // SAFETY: the template is valid.
            let fresh = unsafe { self.make_instance(template) }?;
            instance = Instance { follows: Some(instance.own), ..fresh };
        }
        self.executables.lock().live.insert(executable.0, instance);
        Ok(result == sys::UPDATE_SUCCESS)
    }
}

impl Graphs for HipDevice {
    unsafe fn begin_capture(&self, origin: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the stream is valid.
        unsafe { call!(hipStreamBeginCapture(raw(origin), sys::CAPTURE_RELAXED)) }
    }

    unsafe fn end_capture(&self, origin: Stream) -> Result<Template> {
        let (_scope, mut graph) = (self.enter()?, 0);
        // SAFETY: the stream is valid, and the call only writes its result.
        unsafe { call!(hipStreamEndCapture(raw(origin), &mut graph)) }.map(|()| Template(graph))
    }

    unsafe fn destroy_template(&self, template: Template) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the template.
        unsafe { call!(hipGraphDestroy(template.0)) }
    }

    unsafe fn topology(&self, template: Template, _asks_kernels: bool) -> Result<Topology> {
        let _scope = self.enter()?;
        // SAFETY: the template is valid.
        unsafe { topology::read(self, template) }
    }

    unsafe fn instantiate(&self, template: Template) -> Result<Executable> {
        let _scope = self.enter()?;
        // SAFETY: the template is valid.
        let instance = unsafe { self.make_instance(template) }?;
        let all = &mut *self.executables.lock();
        all.made += 1;
        all.live.insert(all.made, instance);
        Ok(Executable(all.made))
    }

    unsafe fn update(&self, executable: Executable, template: Template) -> bool {
        // Any failure leads to a new executable, which reports a cause that lasts.
        // SAFETY: as the caller promises.
        unsafe { self.try_update(executable, template) == Ok(true) }
    }

    unsafe fn launch_executable(&self, executable: Executable, stream: Stream) -> Result<()> {
        let (_scope, instance) = (self.enter()?, self.instance(executable));
        let Tracked { handle, launched } = instance.own;
        // SAFETY: all the handles are valid.
        unsafe {
            self.wait(stream, instance.follows.map_or(launched, |worn| worn.launched))?;
            call!(hipGraphLaunch(handle, raw(stream)))?;
            if let Some(worn) = instance.follows {
                let all = &mut *self.executables.lock();
                all.live.insert(executable.0, Instance { follows: None, ..instance });
                all.retired.push(worn);
            }
            // The work is queued by now. If no event can follow it, its end is made certain.
            self.record(launched, stream).or_else(|_| self.synchronize(stream))
        }
    }

    unsafe fn destroy_executable(&self, executable: Executable) -> Result<()> {
        let (_scope, mut all) = (self.enter()?, self.executables.lock());
        let instance = all.live.remove(&executable.0);
        all.retired.extend(instance.into_iter().flat_map(|it| it.follows.into_iter().chain([it.own])));
        drop(all);
        self.sweep_executables();
        Ok(())
    }
}
