//! The choices of a session that reach into its passes and kernels.

/// Which kernels compute convolutions and matrix products.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kernels {
    /// The fastest that Tenon has.
    #[default]
    Tuned,
    /// Plain loops on one thread, with no packing and no fusion, to check the others against.
    Reference,
}

/// How a program's passes and kernels depart from the fastest. The default is not at all.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub kernels: Kernels,
    /// The names of the passes that are skipped.
    pub disabled_passes: Vec<String>,
    /// Whether packed weights are held as `f16`.
    pub half_storage: bool,
    /// Whether a product's sums are rounded to `f16` between slices of its depth.
    pub half_partial_sums: bool,
    /// The most workspace that a kernel may ask for.
    pub workspace_limit_bytes: Option<usize>,
    /// The same, as a share of what the plan would need with no limit.
    pub workspace_proportion: Option<f64>,
}
