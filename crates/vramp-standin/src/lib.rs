//! A test-only `libcuda` over the CPU back end.
