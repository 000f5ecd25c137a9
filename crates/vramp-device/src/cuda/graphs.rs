//! CUDA graphs, and reading their topology back from the driver.

use std::ptr::null_mut;

use super::sys::{self, Handle};
use super::{CudaDevice, check};
use crate::graphs::{Executable, Graphs, Template, Topology};
use crate::topology::{self, Edge, Node, Readable};
use crate::{Result, Stream};

const KERNEL: u32 = 0;
const CHILD: u32 = 4;
/// Allocations and frees, between the types that an update can take. Conditional nodes and all that
/// are newer come after `LAST_UPDATABLE`.
const MEMORY: [u32; 2] = [10, 11];
const LAST_UPDATABLE: u32 = 12;
const ATTRIBUTE_DEVICE_UPDATABLE: u32 = 13;

struct Reader {
    asks_kernels: bool,
}

impl Readable for Reader {
    unsafe fn nodes(&self, graph: Handle) -> Result<Vec<Handle>> {
        let mut count = 0;
        // SAFETY: the graph is valid, and the list has `count` places.
        unsafe {
            call!(cuGraphGetNodes(graph, null_mut(), &mut count))?;
            let mut nodes = vec![0; count];
            if count > 0 {
                call!(cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            Ok(nodes)
        }
    }

    unsafe fn node(&self, node: Handle) -> Result<Node> {
        let (mut kind, mut child) = (0, None);
        // SAFETY: the node is valid, and the calls only write their results.
        unsafe {
            call!(cuGraphNodeGetType(node, &mut kind))?;
            let mut is_exclusive = MEMORY.contains(&kind) || kind > LAST_UPDATABLE;
            if kind == KERNEL && self.asks_kernels {
                let mut value = [0; 8];
                let status = sys::cuGraphKernelNodeGetAttribute(node, ATTRIBUTE_DEVICE_UPDATABLE, &mut value);
                is_exclusive = status == sys::SUCCESS && value[0] as u32 != 0;
            } else if kind == CHILD {
                call!(cuGraphChildGraphNodeGetGraph(node, child.insert(0)))?;
            }
            Ok(Node { kind, child, is_exclusive })
        }
    }

    unsafe fn edges(&self, graph: Handle) -> Result<Vec<Edge>> {
        let mut count = 0;
        // SAFETY: the graph is valid, and each list has `count` places.
        unsafe {
            call!(cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), &mut count))?;
            let (mut from, mut to, mut data) = (vec![0; count], vec![0; count], vec![0_u64; count]);
            if count > 0 {
                let (from, to, data) = (from.as_mut_ptr(), to.as_mut_ptr(), data.as_mut_ptr());
                call!(cuGraphGetEdges_v2(graph, from, to, data, &mut count))?;
            }
            Ok((0..from.len()).map(|at| Edge { from: from[at], to: to[at], data: data[at] }).collect())
        }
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
        // SAFETY: the template is valid.
        unsafe { topology::read(&Reader { asks_kernels }, template) }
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
