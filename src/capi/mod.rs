//! The C ABI. Each function checks its arguments, calls down, and turns an error into a status.
//!
//! A file's opening comment and the comments of its `tenon_` items become a section of `tenon.h`,
//! so they are written for C programmers; `build.rs` lists the files. What callers must promise is
//! stated once, in `tenon.h.in`, and the `SAFETY` comments here call that "the header's rules".
#![allow(non_camel_case_types)]

mod activation;
mod auto;
mod buffer;
mod context;
mod conv_host;
mod conv_options;
mod conv_plan;
mod conv_problem;
mod conv_run;
mod csr;
mod cuda;
mod current_device;
mod custom;
mod device;
mod dlpack;
mod dtype;
mod edges;
mod features;
mod ffi;
mod files;
mod float_mode;
mod graph;
mod host;
mod inducer;
mod loader;
mod log;
mod negative;
mod neighborhood;
mod node;
mod optimizer;
mod packed;
mod packer;
mod placement;
mod policy;
mod profile;
mod queue;
mod sampler;
mod schedule;
mod scheduler;
mod scheduler_options;
mod session;
mod session_options;
mod session_run;
mod session_usage;
mod sized;
mod statistics;
mod status;
mod tensor;
mod tensor_map;
mod user_data;
mod version;
