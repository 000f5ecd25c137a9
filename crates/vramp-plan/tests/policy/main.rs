//! The paging policies, replayed on made-up traces and measured against the optimum and each other.

mod disk;
mod jobs;
mod odd;
mod optimum;
mod program;
mod random;
mod repeating;
