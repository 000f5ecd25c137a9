//! What a piece of work does, as far as telling it from other work goes.

/// A kernel, a graph, or a kind of copy or memset. It is cheap to make: only a recording asks for
/// its name.
///
/// ```
/// # use vramp_runtime::Operation;
/// assert_eq!(Operation::named("smooth").key, Operation::named("smooth").key);
/// assert_ne!(Operation::named("smooth").key, Operation::MEMSET.key);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// The same for all work of this kind.
    pub key: u64,
    /// Whether the call that queues the work also waits for it.
    pub(crate) blocks: Blocks,
    /// Whether it runs kernels, which may follow any pointer.
    pub runs_code: bool,
    name: Name,
}

/// Whether a call waits for its stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// It only queues its work.
    Never,
    /// The driver decides.
    Sometimes,
    /// It returns once the stream has drained.
    Always,
}

#[derive(Clone, Copy, Debug)]
enum Name {
    Fixed(&'static str),
    OfKey(unsafe fn(u64) -> Option<String>),
}

impl Operation {
    /// A copy into the heap.
    pub const COPY_IN: Operation = Operation::named("copy to device");
    /// A copy out of the heap.
    pub const COPY_OUT: Operation = Operation::named("copy from device");
    /// A copy within the heap.
    pub const COPY_WITHIN: Operation = Operation::named("copy on device");
    /// A memset.
    pub const MEMSET: Operation = Operation::named("memset");

    /// An operation whose key is a hash of its name. That takes time unless it is a constant.
    pub const fn named(name: &'static str) -> Operation {
        let (mut key, mut at) = (0xcbf2_9ce4_8422_2325_u64, 0);
        while at < name.len() {
            key = (key ^ name.as_bytes()[at] as u64).wrapping_mul(0x100_0000_01b3);
            at += 1;
        }
        Operation { runs_code: false, ..Operation::keyed(key, name) }
    }

    /// One of many kernels or graphs that share a name.
    #[inline]
    pub const fn keyed(key: u64, name: &'static str) -> Operation {
        Operation { key, blocks: Blocks::Never, runs_code: true, name: Name::Fixed(name) }
    }

    /// A kernel whose name `look_up` finds from its key.
    ///
    /// # Safety
    /// It must be sound to call `look_up` with `key` during every submission of the operation.
    #[inline]
    pub const unsafe fn looked_up(key: u64, look_up: unsafe fn(u64) -> Option<String>) -> Operation {
        Operation { key, blocks: Blocks::Never, runs_code: true, name: Name::OfKey(look_up) }
    }

    /// The same operation, from a call that waits as `blocks` says.
    #[inline]
    pub const fn blocking(self, blocks: Blocks) -> Operation {
        Operation { blocks, ..self }
    }

    /// Its name, which may cost a driver call.
    pub(crate) fn name(&self) -> String {
        match self.name {
            Name::Fixed(name) => name.to_owned(),
            // SAFETY: the caller of `looked_up` vouches for this call.
            Name::OfKey(look_up) => unsafe { look_up(self.key) }.unwrap_or_else(|| "unnamed kernel".into()),
        }
    }
}
