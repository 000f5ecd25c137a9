//! What an SDFG file says about memory. Expressions and code stay text, and every index is in range.

use std::collections::BTreeMap;

/// A program.
#[derive(Debug)]
pub struct Sdfg {
    /// The file's unpacked JSON.
    pub text: String,
    /// The outermost graph, then the nested ones, each after its parent.
    pub graphs: Vec<Graph>,
    /// Whether it has fields that only versions of DaCe after 1.0 write.
    pub(crate) is_after_dace_1: bool,
    /// Whether it is from DaCe 2.0's betas or later, where a nested graph's argument is the whole array.
    pub(crate) passes_whole_arrays: bool,
}

/// The outermost graph or a nested one.
#[derive(Debug, Default)]
pub struct Graph {
    /// Its name, which may repeat.
    pub name: String,
    /// The outermost graph's name, and `/name#id` for each level below it.
    pub path: String,
    /// Whether it is nested inside a map, at any depth.
    pub(crate) in_map: bool,
    /// Its data descriptors, in the file's order.
    pub arrays: Vec<Descriptor>,
    /// The index of each of `arrays`.
    pub(crate) by_name: rustc_hash::FxHashMap<String, usize>,
    /// The symbols that it declares.
    pub(crate) symbols: Vec<String>,
    /// Whether each of those is an integer.
    pub(crate) is_integer: BTreeMap<String, bool>,
    /// Its constants, with the values of those that are numbers.
    pub(crate) constants: BTreeMap<String, Option<String>>,
    /// Whether the unconnected parts of a state run on threads of their own.
    pub(crate) openmp_sections: bool,
    /// Its control flow.
    pub(crate) body: Region,
}

impl Graph {
    /// The index of the descriptor that `data` names, or names a member of.
    pub(crate) fn find(&self, data: &str) -> Option<usize> {
        self.by_name.get(data).or_else(|| self.by_name.get(data.split_once('.')?.0)).copied()
    }
}

/// An array, scalar, stream or structure.
#[derive(Debug)]
pub struct Descriptor {
    /// Its name in its graph.
    pub name: String,
    /// DaCe's class, such as `Array`, `Scalar`, `Stream`, `ArrayView` or `Reference`.
    pub(crate) kind: String,
    /// DaCe's storage type, such as `GPU_Global` or `Default`.
    pub(crate) storage: String,
    /// How long DaCe keeps it.
    pub(crate) lifetime: Lifetime,
    /// Whether the graph owns it, rather than taking it as an argument.
    pub(crate) transient: bool,
    /// Whether it comes from the stream-ordered pool.
    pub(crate) pool: bool,
    /// Bytes per element, an expression; or the name of a type whose size is unknown.
    pub(crate) element_bytes: Result<String, String>,
    /// Whether its elements are integers.
    pub(crate) is_integer: bool,
    /// The number of elements, padding included.
    pub(crate) total_size: String,
    /// The extent of each dimension.
    pub(crate) shape: Vec<String>,
    /// The stride of each dimension; empty if the file gives none.
    pub(crate) strides: Vec<String>,
    /// What is added to each index; empty if the file gives none.
    pub(crate) offset: Vec<String>,
    /// A structure's members.
    pub(crate) members: Vec<Descriptor>,
    /// Where the JSON object of its attributes lies in [`Sdfg::text`].
    pub(crate) attributes: std::ops::Range<usize>,
}

impl Descriptor {
    /// Whether it is a reference, which points at what its `set` connector was last given.
    pub(crate) fn is_reference(&self) -> bool {
        self.kind.ends_with("Reference")
    }

    /// Whether it is a view or a reference, and so owns no memory.
    pub(crate) fn is_view(&self) -> bool {
        self.kind.ends_with("View") || self.is_reference()
    }
}

/// DaCe's allocation lifetimes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Lifetime {
    /// The innermost map, state or graph that holds all its uses.
    #[default]
    Scope,
    /// Its state, or its graph if several states use it.
    State,
    /// Its graph.
    #[serde(rename = "SDFG")]
    Sdfg,
    /// One call of the program.
    Global,
    /// All calls of the program.
    Persistent,
    /// The caller provides it.
    External,
}

impl Lifetime {
    /// DaCe's name for it.
    pub fn name(self) -> &'static str {
        ["Scope", "State", "SDFG", "Global", "Persistent", "External"][self as usize]
    }

    /// Whether it spans a whole call of the program, or more.
    pub fn is_whole_program(self) -> bool {
        matches!(self, Lifetime::Global | Lifetime::Persistent | Lifetime::External)
    }
}

/// A state machine. It ends at a block none of whose transitions holds.
#[derive(Debug, Default)]
pub struct Region {
    /// Its blocks.
    pub blocks: Vec<Block>,
    /// The interstate edges between them. They may form cycles.
    pub transitions: Vec<Transition>,
    /// The first block; 0 if there is none.
    pub start: usize,
}

/// An interstate edge.
#[derive(Debug)]
pub struct Transition {
    /// The block that it leaves.
    pub src: usize,
    /// The block that it enters.
    pub dst: usize,
    /// When it is taken; `None` for always.
    pub condition: Option<String>,
    /// The symbols that it sets, and their expressions.
    pub assignments: BTreeMap<String, String>,
}

/// A node of a state machine.
#[derive(Debug)]
pub struct Block {
    /// Its name.
    pub label: String,
    /// What it does.
    pub kind: BlockKind,
}

/// What a block does.
#[derive(Debug)]
pub enum BlockKind {
    /// Dataflow.
    State(State),
    /// A region that runs once, such as an inlined call.
    Region(Region),
    /// A `LoopRegion`.
    Loop(Loop),
    /// Regions of which the first whose condition holds is run. `None` is `else`.
    Branches(Vec<(Option<String>, Region)>),
    /// Leaves the innermost `LoopRegion`.
    Break,
    /// Starts its next round.
    Continue,
    /// Leaves the graph.
    Return,
}

/// A `for`, `while` or `do` loop.
#[derive(Debug)]
pub struct Loop {
    /// Its variable, if any.
    pub variable: Option<String>,
    /// A statement such as `i = 0`.
    pub init: Option<String>,
    /// An expression such as `(i < N)`.
    pub condition: Option<String>,
    /// A statement such as `i = (i + 1)`.
    pub update: Option<String>,
    /// Whether the condition is tested after the body.
    pub inverted: bool,
    /// What it repeats.
    pub body: Region,
}

/// A dataflow graph without cycles.
#[derive(Debug)]
pub struct State {
    /// Its nodes.
    pub nodes: Vec<Node>,
    /// Its edges.
    pub edges: Vec<Edge>,
    /// All nodes, each after its predecessors.
    pub order: Vec<usize>,
}

/// A node of a state.
#[derive(Debug)]
pub struct Node {
    /// Its name.
    pub label: String,
    /// What it does.
    pub kind: NodeKind,
    /// The entry of the innermost map around it. For an exit, that is its own entry.
    pub scope: Option<usize>,
    /// The edges that enter it.
    pub inputs: Vec<usize>,
    /// The edges that leave it.
    pub outputs: Vec<usize>,
}

/// What a node does.
#[derive(Debug)]
pub enum NodeKind {
    /// Names data.
    Access {
        /// The name, which for a structure's member has a dot.
        data: String,
        /// Its index in [`Graph::arrays`]; `None` for a constant without a descriptor.
        array: Option<usize>,
        /// Whether the data is zeroed when it is allocated.
        set_zero: bool,
    },
    /// Opens a map, or a consume scope.
    Entry(Map),
    /// Closes the map of its [`Node::scope`].
    Exit,
    /// Runs a nested graph. The connectors of its edges are names of that graph's arrays.
    Nested {
        /// Its index in [`Sdfg::graphs`].
        graph: usize,
        /// Expressions, in this graph's symbols, for the nested graph's.
        symbol_mapping: BTreeMap<String, String>,
    },
    /// Code.
    Tasklet {
        /// Its text.
        code: String,
    },
    /// A library node, or any other.
    Library {
        /// Whether it adds to its output, with no memlet to say so.
        accumulates: bool,
    },
}

/// A parallel loop.
#[derive(Debug)]
pub struct Map {
    /// Its variables.
    pub params: Vec<String>,
    /// The range of each.
    pub ranges: Vec<Range>,
    /// DaCe's schedule type, such as `GPU_Device` or `Default`.
    pub schedule: String,
    /// Whether it is a consume scope, which has no ranges.
    pub is_consume: bool,
    /// Its exit node.
    pub exit: Option<usize>,
}

/// An edge of a state.
#[derive(Debug)]
pub struct Edge {
    /// The node that it leaves.
    pub src: usize,
    /// The node that it enters.
    pub dst: usize,
    /// Its connector at `src`.
    pub src_connector: Option<String>,
    /// Its connector at `dst`.
    pub dst_connector: Option<String>,
    /// What moves; `None` if the edge only orders its nodes.
    pub memlet: Option<Memlet>,
}

/// A movement of data.
#[derive(Debug)]
pub struct Memlet {
    /// The data that `subset` is of. In a copy it may be either end.
    pub data: String,
    /// A range for each dimension; `None` if the file gives none.
    pub subset: Option<Vec<Range>>,
    /// The same at the other end of a copy.
    pub other_subset: Option<Vec<Range>>,
    /// Whether it may move only some of its elements.
    pub dynamic: bool,
    /// Whether a write is combined with the old value.
    pub wcr: bool,
}

/// From `start` to `end`, inclusive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    /// The first index.
    pub start: String,
    /// The last.
    pub end: String,
    /// The distance between two.
    pub step: String,
    /// The elements at each.
    pub tile: String,
}

impl Region {
    /// Calls `visit` on this region and on all inside it, but not on those of nested graphs.
    pub fn each_region<'a>(&'a self, visit: &mut impl FnMut(&'a Region)) {
        visit(self);
        for block in &self.blocks {
            match &block.kind {
                BlockKind::Region(body) | BlockKind::Loop(Loop { body, .. }) => body.each_region(visit),
                BlockKind::Branches(branches) => {
                    branches.iter().for_each(|(_, body)| body.each_region(visit))
                }
                _ => {}
            }
        }
    }

    /// The states of this region and of all inside it, but not those of nested graphs.
    pub fn states(&self) -> Vec<&State> {
        let mut states = Vec::new();
        self.each_region(&mut |region| {
            states.extend(region.blocks.iter().filter_map(|block| match &block.kind {
                BlockKind::State(state) => Some(state),
                _ => None,
            }));
        });
        states
    }
}
