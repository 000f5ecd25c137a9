//! The file through which the launcher learns that some descendant allocated GPU memory.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow};
use tempfile::NamedTempFile;

use crate::message::cause;

/// A private file, empty until the library appends to it, and removed on drop.
pub struct Marker(NamedTempFile);

impl Marker {
    /// Creates the file in the temporary folder, or else in `fallback`.
    pub fn create(fallback: &Path) -> Result<Marker> {
        let create = |folder: &Path| tempfile::Builder::new().prefix("vramp-marker-").tempfile_in(folder);
        create(&std::env::temp_dir()).or_else(|_| create(fallback)).map(Marker).map_err(|error| {
            anyhow!("cannot create a temporary file: {}; set TMPDIR to a writable folder", cause(&error))
        })
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Whether any process has started a runtime, and so writes the run's files.
    pub fn has_runtime(&self) -> bool {
        // The program may have removed the name.
        let marks = std::io::BufReader::new(self.0.as_file()).bytes();
        marks.map_while(Result::ok).any(|mark| mark == vramp_runtime::STARTED)
    }

    pub fn is_marked(&self) -> bool {
        self.0.as_file().metadata().is_ok_and(|file| file.len() > 0)
    }
}
