//! The vramp runtime: one memory budget for a process, pooled and paged.
