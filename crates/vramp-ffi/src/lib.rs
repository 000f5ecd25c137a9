//! The library that `vramp run` preloads: it stands between a program and the CUDA driver.
