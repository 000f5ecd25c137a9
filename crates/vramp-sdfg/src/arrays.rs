//! The size of each array, and sums of them by storage type.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Lifetime, Result, Sdfg, Symbols};

/// An array of the outermost graph, or a transient of a nested one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Array {
    /// Its name, which may repeat in other graphs.
    pub name: String,
    /// The [path](crate::model::Graph::path) of its graph.
    pub graph: String,
    /// DaCe's class, such as `Array`, `Scalar` or `ArrayView`.
    pub kind: String,
    /// DaCe's storage type, such as `GPU_Global` or `Default`.
    pub storage: String,
    /// How long DaCe keeps it.
    pub lifetime: Lifetime,
    /// Its size, padding included. If that varies as the program runs, the largest.
    pub bytes: u64,
    /// Its number of elements, as the file's expression.
    pub total_size: String,
    /// Whether it is a view or a reference, and so owns no memory.
    pub view: bool,
    /// Whether the program owns it, rather than taking it as an argument.
    pub transient: bool,
    /// Whether it comes from the stream-ordered pool.
    pub pooled: bool,
    /// Whether the outermost graph declares it.
    pub top_level: bool,
    /// Whether an access node names it.
    pub referenced: bool,
    /// Whether its graph is nested in a map. It is counted once all the same.
    pub in_map: bool,
    /// Its indices in [`Sdfg::graphs`] and in that graph's arrays.
    #[serde(skip)]
    pub index: (usize, usize),
}

/// The bytes of one storage type's arrays. These are sums, not peaks, and only `views` counts views.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StorageBytes {
    /// The number of arrays, views included.
    pub count: usize,
    /// All that own memory.
    pub total: u64,
    /// Transients.
    pub transient: u64,
    /// Those that an access node names.
    pub referenced: u64,
    /// The others.
    pub unreferenced: u64,
    /// Those from the stream-ordered pool.
    pub pooled: u64,
    /// Those of the outermost graph.
    pub top_level: u64,
    /// Those of lifetime `Persistent`.
    pub persistent: u64,
    /// Views and references.
    pub views: u64,
}

/// Adds arrays up by storage type.
pub fn by_storage(arrays: &[Array]) -> BTreeMap<String, StorageBytes> {
    let mut all = BTreeMap::<_, StorageBytes>::new();
    for array in arrays {
        let sums = all.entry(array.storage.clone()).or_default();
        let owned = |counts: bool| if counts && !array.view { array.bytes } else { 0 };
        sums.count += 1;
        sums.total += owned(true);
        sums.transient += owned(array.transient);
        sums.referenced += owned(array.referenced);
        sums.unreferenced += owned(!array.referenced);
        sums.pooled += owned(array.pooled);
        sums.top_level += owned(array.top_level);
        sums.persistent += owned(array.lifetime == Lifetime::Persistent);
        sums.views += array.bytes - owned(true);
    }
    all
}

/// The outermost graph's arrays and all transients, in the file's order.
pub fn arrays(_sdfg: &Sdfg, _symbols: &Symbols) -> Result<Vec<Array>> {
    Err(crate::Error::Size { place: "arrays".into(), cause: "sizes are not counted yet".into() })
}

/// Those of `symbols` that the program never mentions, which are likely misspelt.
pub fn unused_symbols<'a>(sdfg: &Sdfg, symbols: &'a Symbols) -> Vec<&'a str> {
    symbols
        .keys()
        .filter(|name| !sdfg.graphs.iter().any(|g| g.symbols.contains(name)))
        .map(|n| &**n)
        .collect()
}
