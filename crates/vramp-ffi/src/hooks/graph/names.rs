//! The memory that graph nodes name, taken from their descriptions.

use std::ops::Range;

use vramp_device::Addr;
use vramp_device::cuda::sys::{Handle, Status};
use vramp_runtime::Use;

use super::abi::{self, AnyNode, CopyNode, OperationsNode};
use super::read;
use crate::abi::{
    Copy3d, KernelNode, MEMORY_ARRAY, MEMORY_DEVICE, MEMORY_HOST, MemsetNode, Rectangular, items, rows,
};
use crate::hooks::outside::pinned;
use crate::scan::find_in_launch;
use crate::tables::uploads;
use crate::{hook, process};

/// What one node or several name.
#[derive(Clone, Default)]
pub struct Names {
    /// The addresses among kernels' parameters.
    pub buffers: Vec<Addr>,
    /// The bytes of copies and memsets, which the driver looks up ahead of a launch.
    pub operands: Vec<Range<Addr>>,
    /// The words of memory operations, whose buffers must stay where they are.
    pub words: Vec<Addr>,
    /// Host memory that copies read, and that may hold pointers.
    pub sources: Vec<Range<Addr>>,
    pub records_events: bool,
    pub allocates: bool,
    /// Some kernel's parameters cannot be read, or other kernels may change them.
    pub hides_buffers: bool,
    /// Some node cannot be read at all.
    pub hides_operands: bool,
}

fn is_paged(address: Addr) -> bool {
    process::owner_of(address).is_some()
}

impl Names {
    pub fn unreadable() -> Names {
        Names { hides_buffers: true, hides_operands: true, ..Names::default() }
    }

    pub fn add(&mut self, other: &Names) {
        self.buffers.extend(&other.buffers);
        self.operands.extend_from_slice(&other.operands);
        self.words.extend(&other.words);
        self.sources.extend_from_slice(&other.sources);
        self.records_events |= other.records_events;
        self.allocates |= other.allocates;
        self.hides_buffers |= other.hides_buffers;
        self.hides_operands |= other.hides_operands;
    }

    /// # Safety
    /// `node` must be null, or valid parameters. Unless `has_kernel`, they end before that field.
    pub unsafe fn of_kernel(node: *const KernelNode, has_kernel: bool) -> Names {
        let Some(heaps) = process::heaps().filter(|_| !node.is_null()) else { return Names::default() };
        let mut buffers = Vec::new();
        // SAFETY: only fields that are there are read, and they are valid for a launch.
        let scanned = unsafe {
            let function =
                if (*node).function == 0 && has_kernel { (*node).kernel } else { (*node).function };
            find_in_launch(function, (*node).params, (*node).extra, &heaps, |found| {
                buffers.push(found.address)
            })
        };
        Names { buffers, hides_buffers: scanned.is_err(), ..Names::default() }
    }

    pub fn of_copy(copy: &Copy3d) -> Names {
        // A side counts by its address, since the driver calls a page in host memory host memory.
        let mut linear = copy.clone();
        for side in &mut linear.sides {
            side.device = if side.memory_type == MEMORY_HOST { side.host as Addr } else { side.device };
            side.memory_type = MEMORY_DEVICE;
        }
        let mut names = Names::default();
        for (index, (used, side)) in linear.uses().zip(&copy.sides).enumerate() {
            match used {
                _ if side.memory_type == MEMORY_ARRAY => {}
                Use::Bytes(bytes) if is_paged(bytes.start) => names.operands.push(bytes),
                Use::Bytes(bytes) if index == 0 && uploads::may_hold_pointers(&bytes) => {
                    names.sources.push(bytes)
                }
                _ => {}
            }
        }
        names
    }

    pub fn of_memset(node: &MemsetNode) -> Names {
        match rows(node.address, node.pitch, node.width.saturating_mul(node.element.into()), node.height) {
            Use::Bytes(bytes) if is_paged(bytes.start) => Names { operands: vec![bytes], ..Names::default() },
            _ => Names::default(),
        }
    }

    /// # Safety
    /// The node's list must be null, or as long as it says.
    pub unsafe fn of_operations(node: &OperationsNode) -> Names {
        // SAFETY: as the caller promises.
        let words = unsafe { items(node.operations, node.count as usize) }.as_flattened();
        Names { words: words.iter().copied().filter(|&word| is_paged(word)).collect(), ..Names::default() }
    }

    /// What a node of a kind that needs no parameters to tell names.
    pub fn of_kind(kind: u32) -> Names {
        match kind {
            abi::EVENT_RECORD => Names { records_events: true, ..Names::default() },
            abi::ALLOCATION => Names { allocates: true, ..Names::default() },
            // The bodies of a conditional node are nodes of their own.
            _ if kind == abi::CONDITIONAL || abi::WITHOUT_BUFFERS.contains(&kind) => Names::default(),
            _ => Names::unreadable(),
        }
    }

    /// # Safety
    /// The description must be valid.
    pub unsafe fn of_any(node: &AnyNode) -> Names {
        // SAFETY: the kind says which member the union holds.
        unsafe {
            match node.kind {
                abi::KERNEL => Names::of_kernel(node.body(), true),
                abi::COPY => Names::of_copy(&(*node.body::<CopyNode>()).copy),
                abi::MEMSET => Names::of_memset(&*node.body()),
                abi::MEMORY_OPERATIONS => Names::of_operations(&*node.body()),
                abi::CHILD => read::names(*node.body::<Handle>()),
                kind => Names::of_kind(kind),
            }
        }
    }

    /// Adds the operands that are still live, since a graph may outlast its buffers.
    pub fn live_operands(&self, uses: &mut Vec<Use>) {
        for active in process::all().iter().filter(|_| !self.operands.is_empty()) {
            active.runtime.live_parts(&self.operands, uses);
        }
        uses.extend(self.hides_operands.then_some(Use::Everything));
    }

    /// Makes a call in which the driver looks the operands up. New ones must each lie in one live
    /// buffer, which the driver cannot check.
    pub fn look_up(&self, are_new: bool, call: impl FnOnce() -> Status) -> Status {
        let mut uses = Vec::new();
        match are_new && !self.hides_operands {
            true => uses.extend(self.operands.iter().cloned().map(Use::Bytes)),
            false => self.live_operands(&mut uses),
        }
        pinned(&self.words, || if uses.is_empty() { call() } else { hook::with_mapped(&uses, call) })
    }
}
