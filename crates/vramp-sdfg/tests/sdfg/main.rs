//! Reading and counting whole files.

mod saved;
