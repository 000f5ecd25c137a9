//! Turns the descriptions that programs give of nodes into nodes, and looks their operands up.

use std::sync::atomic::AtomicU32;

use vramp_device::{Addr, Tier};

use super::{Condition, Node};
use crate::abi::{Copy3D, Geometry, Handle, In, Memset, Out};
use crate::copy::Transfer;
use crate::driver::Driver;
use crate::status::{Result, Status, require};
use crate::work::Work;

pub const KERNEL: u32 = 0;
pub const COPY: u32 = 1;
pub const MEMSET: u32 = 2;
pub const HOST: u32 = 3;
pub const CHILD: u32 = 4;
pub const ALLOCATE: u32 = 10;
pub const FREE: u32 = 11;
pub const WORDS: u32 = 12;
pub const CONDITIONAL: u32 = 13;

const WAIT_32: u64 = 1;
const WRITE_32: u64 = 2;
const MOVED: u32 = 1;

/// `CUDA_KERNEL_NODE_PARAMS_v1`, which the later forms start with.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Kernel {
    function: Handle,
    geometry: Geometry,
    params: In<In<u8>>,
    extra: In<In<u8>>,
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Words<P = In<[u64; 6]>> {
    pub context: Handle,
    pub count: u32,
    pub operations: P,
    pub flags: u32,
}

/// `CUDA_CHILD_GRAPH_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Child {
    pub graph: Handle,
    ownership: u32,
}

/// The start of `CUDA_CONDITIONAL_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Conditional {
    handle: &'static AtomicU32,
    kind: u32,
    count: u32,
    bodies: *const Handle,
}

/// The start of `CUgraphNodeParams`, or of `CUDA_MEMCPY_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tagged<T> {
    pub kind: u32,
    reserved: [u32; 3],
    pub body: T,
}

/// The `CUstreamBatchMemOpParams` that describes `work`.
pub fn operation(work: &Work) -> [u64; 6] {
    match *work {
        Work::WriteWord { at, value } => [WRITE_32, at, value.into(), 0, 0, 0],
        Work::WaitWord { at, value, .. } => [WAIT_32, at, value.into(), 0, 0, 0],
        _ => unreachable!("a batch holds only words"),
    }
}

impl Kernel {
    pub(super) fn node(self, driver: &Driver) -> Result<Node> {
        driver.kernel_work(self.geometry, self.function, self.params, Some(self.extra)).map(Node::Work)
    }
}

impl Copy3D {
    pub(super) fn node(self) -> Result<Node> {
        require(self.width > 0 && self.height > 0 && self.depth > 0)?;
        Ok(Node::Work(Work::Copy(Box::new(Transfer::unstaged(self)))))
    }
}

impl Memset {
    pub(super) fn node(self) -> Result<Node> {
        require(self.width > 0 && self.height > 0 && matches!(self.element, 1 | 2 | 4))?;
        Ok(Node::Work(Work::Memset(self)))
    }
}

impl Words {
    pub(super) fn node(self) -> Result<Node> {
        let work = |[kind, at, value, flags, ..]: [u64; 6]| match (kind, flags, value as u32) {
            (WRITE_32, 0, value) => Ok(Work::WriteWord { at, value }),
            (WAIT_32, 0, value) => {
                Ok(Work::WaitWord { at, value, passes: |word, value| word.wrapping_sub(value) as i32 >= 0 })
            }
            _ => Err(Status::NotSupported),
        };
        let operations = self.operations.to_vec(self.count as usize)?;
        operations.into_iter().map(work).collect::<Result<_>>().map(Node::Words)
    }
}

impl Driver {
    /// Makes the node that a `CUgraphNodeParams` describes, and fills in its results.
    pub(super) fn described(&mut self, params: Out<Tagged<()>>) -> Result<Node> {
        match params.get()?.kind {
            KERNEL => params.cast::<Tagged<Kernel>>().get()?.body.node(self),
            COPY => params.cast::<Tagged<Tagged<Copy3D>>>().get()?.body.body.node(),
            MEMSET => params.cast::<Tagged<Memset>>().get()?.body.node(),
            WORDS => params.cast::<Tagged<Words>>().get()?.body.node(),
            CHILD => match params.cast::<Tagged<Child>>().get()?.body {
                Child { graph, ownership: MOVED } => Ok(Node::Child(graph)),
                Child { graph, .. } => self.clone_graph(graph).map(Node::Child),
            },
            CONDITIONAL => {
                let params = params.cast::<Tagged<Conditional>>();
                let mut filled = params.get()?;
                let bodies: Vec<_> = (0..filled.body.count).map(|_| self.graphs.create()).collect();
                filled.body.bodies = bodies.as_ptr();
                params.set(filled)?;
                Ok(Node::Conditional(Condition { value: filled.body.handle, kind: filled.body.kind }, bodies))
            }
            _ => Err(Status::NotSupported),
        }
    }

    /// Checks that a node's operands are mapped, and gives the kind of memory that each starts in.
    pub(super) fn look_up(&self, node: &Node) -> Result<Vec<Option<Tier>>> {
        let reach = |at: Addr, len| self.require_reachable(at, len).map(|()| at);
        let starts = match node {
            Node::Work(Work::Copy(transfer)) => transfer.check(self)?.to_vec(),
            Node::Work(Work::Memset(Memset { to, pitch, element, width, height, .. })) => {
                vec![reach(*to, pitch * (height - 1) + width * u64::from(*element))?]
            }
            Node::Words(words) => {
                words.iter().map(|word| reach(operation(word)[1], 4)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let tier = |at| {
            let block =
                self.blocks.range(..=at).next_back().filter(|(start, block)| at - **start < block.len);
            self.vmm
                .mapping(at)
                .map(|(_, mapping)| mapping.physical.tier)
                .or(block.map(|(_, block)| block.tier))
        };
        Ok(starts.into_iter().map(tier).collect())
    }
}
