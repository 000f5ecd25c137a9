//! CUDA graphs, and reading their topology back from the driver.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ptr::null_mut;

use rustc_hash::FxHashMap;

use super::sys::{self, Handle};
use super::{CudaDevice, check};
use crate::graphs::{Executable, Graphs, Template, Topology};
use crate::{Error, Result, Stream};

const KERNEL: u32 = 0;
const CHILD: u32 = 4;
/// Allocations and frees, between the types that an update can take. Conditional nodes and all that
/// are newer come after `LAST_UPDATABLE`.
const MEMORY: [u32; 2] = [10, 11];
const LAST_UPDATABLE: u32 = 12;
const ATTRIBUTE_DEVICE_UPDATABLE: u32 = 13;
const DEEPEST_CHILD: u32 = 64;

struct Reader {
    hasher: DefaultHasher,
    nodes: u64,
    is_exclusive: bool,
    asks_kernels: bool,
}

impl Reader {
    /// Nodes are known by their place in the driver's list, which is the order they were added in.
    ///
    /// # Safety
    /// The graph must be valid.
    unsafe fn read(&mut self, graph: Handle, depth: u32) -> Result<()> {
        if depth > DEEPEST_CHILD {
            return Err(Error::Unavailable(format!(
                "a graph's child graphs are nested more than {DEEPEST_CHILD} deep; flatten it"
            )));
        }
        // SAFETY: the graph is valid, and so is all that the driver lists. Each list has `count` places.
        unsafe {
            let mut count = 0;
            call!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
            let mut nodes = vec![0; count];
            if count > 0 {
                call!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            let mut kinds = Vec::with_capacity(nodes.len());
            for &node in &nodes {
                let mut kind = 0;
                call!(cuGraphNodeGetType(node, &mut kind))?;
                kinds.push(kind);
                self.is_exclusive |= MEMORY.contains(&kind) || kind > LAST_UPDATABLE;
                if kind == KERNEL && self.asks_kernels {
                    let mut value = [0; 8];
                    let status =
                        sys::cuGraphKernelNodeGetAttribute(node, ATTRIBUTE_DEVICE_UPDATABLE, &mut value);
                    self.is_exclusive |= status == sys::SUCCESS && value[0] as u32 != 0;
                } else if kind == CHILD {
                    let mut child = 0;
                    call!(cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                    self.read(child, depth + 1)?;
                }
            }
            call!(cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), &mut count))?;
            let (mut from, mut to, mut data) = (vec![0; count], vec![0; count], vec![0_u64; count]);
            if count > 0 {
                let (from, to, data) = (from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr());
                call!(cuGraphGetEdges_v2(graph, from, to, data, &mut count))?;
            }
            let places: FxHashMap<Handle, usize> = nodes.iter().copied().zip(0..).collect();
            for end in from.iter_mut().chain(&mut to) {
                *end = places.get(end).copied().unwrap_or(usize::MAX);
            }
            // The order of one node's dependencies matters to an update, and the rest does not.
            let mut edges: Vec<_> = (0..from.len()).map(|at| (to[at], from[at], data[at])).collect();
            edges.sort_by_key(|&(to, ..)| to);
            (kinds, edges).hash(&mut self.hasher);
            self.nodes += nodes.len() as u64;
        }
        Ok(())
    }
}

impl Graphs for CudaDevice {
    unsafe fn begin_capture(&self, origin: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the stream is valid.
        unsafe { call!(cuStreamBeginCapture_v2(origin.handle, sys::CAPTURE_RELAXED)) }
    }

    unsafe fn end_capture(&self, origin: Stream) -> Result<Template> {
        let (_scope, mut graph) = (self.enter()?, 0);
        // SAFETY: the stream is valid, and the call only writes its result.
        unsafe { call!(cuStreamEndCapture(origin.handle, &mut graph)) }.map(|()| Template(graph))
    }

    unsafe fn destroy_template(&self, template: Template) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the template.
        unsafe { call!(cuGraphDestroy(template.0)) }
    }

    unsafe fn topology(&self, template: Template, asks_kernels: bool) -> Result<Topology> {
        let _scope = self.enter()?;
        let mut reader = Reader { hasher: DefaultHasher::new(), nodes: 0, is_exclusive: false, asks_kernels };
        // SAFETY: the template is valid.
        unsafe { reader.read(template.0, 0) }?;
        Ok(Topology { key: reader.hasher.finish(), nodes: reader.nodes, is_exclusive: reader.is_exclusive })
    }

    unsafe fn instantiate(&self, template: Template) -> Result<Executable> {
        let (_scope, mut made) = (self.enter()?, 0);
        // SAFETY: the template is valid, and the call only writes its result.
        unsafe { call!(cuGraphInstantiateWithFlags(&mut made, template.0, 0)) }.map(|()| Executable(made))
    }

    unsafe fn update(&self, executable: Executable, template: Template) -> bool {
        // Any failure leads to a new executable, which reports a cause that lasts.
        // SAFETY: both handles are valid, and the call only writes its result.
        self.enter().is_ok_and(|_scope| unsafe {
            sys::cuGraphExecUpdate_v2(executable.0, template.0, &mut [0; 3]) == sys::SUCCESS
        })
    }

    unsafe fn launch_executable(&self, executable: Executable, stream: Stream) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: both handles are valid.
        unsafe { call!(cuGraphLaunch(executable.0, stream.handle)) }
    }

    unsafe fn destroy_executable(&self, executable: Executable) -> Result<()> {
        let _scope = self.enter()?;
        // SAFETY: the caller owns the executable.
        unsafe { call!(cuGraphExecDestroy(executable.0)) }
    }
}
