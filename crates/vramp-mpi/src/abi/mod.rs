//! Tells at run time which MPI the program has, and reads its handles.

#[cfg(test)]
mod against_headers;
mod constants;
mod elements;
pub mod symbols;

use std::sync::OnceLock;

pub use constants::Mpi;
use symbols::Library;

use crate::export::invoke;
use crate::{Result, Word};

/// The ABIs that vramp knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Open MPI 4 and 5, whose handles are the addresses of variables.
    OpenMpi,
    /// MPICH and the libraries made from it, whose handles are `int`s.
    Mpich,
    /// The ABI of MPI 5.
    Standard,
}

/// The program's MPI, if it has one that vramp knows. The first call decides, so only a wrapper asks.
#[inline]
pub fn mpi() -> Option<&'static Mpi> {
    static FOUND: OnceLock<Option<Mpi>> = OnceLock::new();
    let found = FOUND.get().unwrap_or_else(|| {
        // Outside the cell's lock: a library's constructor may call here with the loader's lock held.
        let found = search();
        FOUND.get_or_init(|| found)
    });
    found.as_ref()
}

#[cold]
fn search() -> Option<Mpi> {
    let library = Library::around(symbols::next(c"PMPI_Init")?)?;
    let (mut major, mut minor) = (-1i32, -1i32);
    if let Some(version) = library.find(c"PMPI_Abi_get_version") {
        // SAFETY: MPI allows the call at any time, and it only writes its results.
        unsafe { invoke(version, &[&raw mut major as Word, &raw mut minor as Word]) };
    }
    let family = match major {
        1 => Family::Standard,
        2.. => return None,
        _ if library.find(c"ompi_mpi_comm_world").is_some() => Family::OpenMpi,
        _ => library.find(c"MPIR_Dup_fn").map(|_| Family::Mpich)?,
    };
    Mpi::new(family, &|name| symbols::global(name).or_else(|| library.find(name)))
}

/// Makes a query of a communicator that gives one `int`.
macro_rules! ask {
    ($name:ident($($arg:expr),*)) => {{
        let mut answer = 0i32;
        // SAFETY: the library checks the handle, and the query only writes its result.
        unsafe { native!($name($($arg,)* &raw mut answer)) }.map(|()| answer)
    }};
}

impl Mpi {
    /// A handle that came as an argument, fit to be compared.
    #[inline]
    pub fn narrow(&self, handle: Word) -> Word {
        if self.handle_bytes == 4 { handle as u32 as Word } else { handle }
    }

    /// An element of an array of handles.
    ///
    /// # Safety
    /// The array must have that element.
    #[inline]
    pub unsafe fn handle_at(&self, array: Word, index: usize) -> Word {
        let at = array + index * self.handle_bytes;
        // SAFETY: the caller ensures it.
        unsafe { if self.handle_bytes == 4 { *(at as *const u32) as Word } else { *(at as *const Word) } }
    }

    /// Sets an element of an array of handles.
    ///
    /// # Safety
    /// The array must have that element.
    pub unsafe fn set_handle_at(&self, array: Word, index: usize, handle: Word) {
        let at = array + index * self.handle_bytes;
        // SAFETY: the caller ensures it.
        unsafe {
            if self.handle_bytes == 4 {
                *(at as *mut u32) = handle as u32
            } else {
                *(at as *mut Word) = handle
            }
        }
    }

    /// This process's rank.
    pub fn rank(&self, comm: Word) -> Result<usize> {
        Ok(ask!(PMPI_Comm_rank(comm))? as usize)
    }

    /// The size of the local group.
    pub fn size(&self, comm: Word) -> Result<usize> {
        Ok(ask!(PMPI_Comm_size(comm))? as usize)
    }

    /// Whether it is an inter-communicator.
    pub fn is_inter(&self, comm: Word) -> Result<bool> {
        Ok(ask!(PMPI_Comm_test_inter(comm))? != 0)
    }

    /// The size of the group that messages go to, which is the remote one if there is one.
    pub fn peers(&self, comm: Word) -> Result<usize> {
        if self.is_inter(comm)? { Ok(ask!(PMPI_Comm_remote_size(comm))? as usize) } else { self.size(comm) }
    }

    /// How many neighbours this rank receives from, and sends to.
    pub fn neighbours(&self, comm: Word) -> Result<(usize, usize)> {
        let both = |count: i32| (count as usize, count as usize);
        match ask!(PMPI_Topo_test(comm))? {
            kind if kind == self.undefined => Ok((0, 0)),
            kind if kind == self.cart => Ok(both(2 * ask!(PMPI_Cartdim_get(comm))?)),
            kind if kind == self.graph => Ok(both(ask!(PMPI_Graph_neighbors_count(comm, self.rank(comm)?))?)),
            _ => {
                let (mut sources, mut targets) = (0i32, 0i32);
                ask!(PMPI_Dist_graph_neighbors_count(comm, &raw mut sources, &raw mut targets))?;
                Ok((sources as usize, targets as usize))
            }
        }
    }
}
