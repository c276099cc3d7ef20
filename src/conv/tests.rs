//! Convolution against a reference.
