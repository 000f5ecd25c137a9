//! The size of each array, and sums of them by storage type.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::error::{as_written, quoted};
use crate::limits::MAX_BYTES;
use crate::model::{Descriptor, NodeKind};
use crate::outline::Outline;
use crate::symbolic::{Evaluator, words};
use crate::{Error, Lifetime, Result, Sdfg, Symbols};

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
pub fn arrays(sdfg: &Sdfg, symbols: &Symbols) -> Result<Vec<Array>> {
    count(&Outline::new(sdfg)?, symbols)
}

pub(crate) fn count(outline: &Outline, symbols: &Symbols) -> Result<Vec<Array>> {
    let (mut evaluator, mut arrays, mut total) = (Evaluator::new(outline, symbols), Vec::new(), 0);
    for (index, (graph, placed)) in outline.sdfg.graphs.iter().zip(&outline.graphs).enumerate() {
        for (array, descriptor) in graph.arrays.iter().enumerate().filter(|(_, d)| index == 0 || d.transient)
        {
            let sites = &placed.arrays[array].sites;
            let scopes: BTreeSet<_> = sites.iter().map(|site| site.scope).collect();
            let mut bytes = 0;
            for scope in scopes.into_iter().chain(sites.is_empty().then_some(placed.scope)) {
                let size = evaluator.array_bytes(descriptor, scope).and_then(|size| evaluator.bytes(&size));
                let place = || format!("array {} of {}", quoted(&descriptor.name), quoted(&graph.path));
                bytes = bytes.max(size.map_err(|cause| Error::Size { place: place(), cause })?.unwrap_or(0));
            }
            total += bytes;
            if total > MAX_BYTES {
                return Err(Error::Limit { what: "the sum of the arrays' bytes".into(), limit: MAX_BYTES });
            }
            arrays.push(Array {
                name: descriptor.name.clone(),
                graph: graph.path.clone(),
                kind: descriptor.kind.clone(),
                storage: descriptor.storage.clone(),
                lifetime: descriptor.lifetime,
                bytes,
                total_size: as_written(&descriptor.total_size),
                view: descriptor.is_view(),
                transient: descriptor.transient,
                pooled: descriptor.pool,
                top_level: index == 0,
                referenced: !sites.is_empty(),
                in_map: graph.in_map,
                index: (index, array),
            });
        }
    }
    evaluator.finish().map(|()| arrays)
}

/// Those of `symbols` that the program never mentions, which are likely misspelt.
pub fn unused_symbols<'a>(sdfg: &Sdfg, symbols: &'a Symbols) -> Vec<&'a str> {
    let mut unused: BTreeSet<_> = symbols.keys().map(String::as_str).collect();
    let mut mention = |text: &str| words(text).chain([text.trim()]).for_each(|word| _ = unused.remove(word));
    for graph in &sdfg.graphs {
        graph.symbols.iter().for_each(|name| mention(name));
        let mut arrays: Vec<&Descriptor> = graph.arrays.iter().collect();
        while let Some(array) = arrays.pop() {
            array.shape.iter().chain([&array.total_size]).for_each(|text| mention(text));
            // A scalar may serve as a symbol.
            mention(if array.kind == "Scalar" { &array.name } else { "" });
            arrays.extend(&array.members);
        }
        graph.body.each_region(&mut |region| {
            let assignments = region.transitions.iter().flat_map(|transition| &transition.assignments);
            assignments.flat_map(|(name, text)| [name, text]).for_each(|text| mention(text));
            for block in &region.blocks {
                if let crate::model::BlockKind::Loop(repeat) = &block.kind {
                    [&repeat.init, &repeat.condition, &repeat.update]
                        .into_iter()
                        .flatten()
                        .for_each(|t| mention(t));
                }
            }
        });
        for state in graph.body.states() {
            let mut ranges =
                Vec::from_iter(state.edges.iter().filter_map(|e| e.memlet.as_ref()?.subset.as_ref()));
            for node in &state.nodes {
                match &node.kind {
                    NodeKind::Entry(map) => ranges.push(&map.ranges),
                    NodeKind::Nested { symbol_mapping, .. } => {
                        symbol_mapping.values().for_each(|t| mention(t))
                    }
                    _ => {}
                }
            }
            ranges
                .into_iter()
                .flatten()
                .flat_map(|r| [&r.start, &r.end, &r.step])
                .for_each(|text| mention(text));
        }
    }
    unused.into_iter().collect()
}
