//! Seeded model tests of the invariants.
