//! Array kernels for the vector wrappers.
