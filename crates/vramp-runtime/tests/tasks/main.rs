//! Tasks on CPU devices, whose bodies queue their work as on a GPU or else do it on the spot.

mod data;
mod failures;
mod order;
mod random;
mod rig;
mod room;
