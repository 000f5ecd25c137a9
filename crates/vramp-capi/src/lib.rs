//! vramp's C interface, which `include/vramp.h` documents.
