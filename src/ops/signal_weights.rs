//! The weights that go with Fourier transforms: windows, and the filters of the mel scale.

use std::f64::consts::TAU;

use super::Inputs;
use super::cast::dtype_attribute;
use super::plain::{Plain, Work};
use super::table::{Built, Definition, Dtypes, NodeSpec};
use crate::error::{Result, ensure};
use crate::tensor::{DType, checked_shape};

pub const DEFINITIONS: &[Definition] = &[
    Definition::new("BlackmanWindow", 1..=1, |spec| window(spec, [0.42, 0.5, 0.08]))
        .attributes(&["output_datatype", "periodic"])
        .dtypes(Dtypes::Any),
    Definition::new("HammingWindow", 1..=1, hamming)
        .attributes(&["alpha", "beta", "output_datatype", "periodic"])
        .dtypes(Dtypes::Any),
    Definition::new("HannWindow", 1..=1, |spec| window(spec, [0.5, 0.5, 0.0]))
        .attributes(&["output_datatype", "periodic"])
        .dtypes(Dtypes::Any),
    Definition::new("MelWeightMatrix", 5..=5, |spec| {
        let dtype = output_dtype(spec)?;
        Plain::new("mel", move |inputs| mel(inputs, dtype)).deciding(&[0, 1, 2, 3, 4]).built()
    })
    .attributes(&["output_datatype"])
    .dtypes(Dtypes::Any),
];

fn output_dtype(spec: &NodeSpec) -> Result<DType> {
    Ok(dtype_attribute(spec, "output_datatype")?.unwrap_or(DType::F32))
}

/// Opset 29 changed the coefficients, and let a node choose them.
fn hamming(spec: &NodeSpec) -> Built {
    let usual = if spec.attributes.opset < 29 { 25.0 / 46.0 } else { 0.54 };
    let alpha = spec.attributes.float("alpha")?.map_or(usual, f64::from);
    let beta = spec.attributes.float("beta")?.map_or(1.0 - usual, f64::from);
    window(spec, [alpha, beta, 0.0])
}

/// A sum of cosines, whose signs alternate.
fn window(spec: &NodeSpec, [level, first, second]: [f64; 3]) -> Built {
    let (dtype, periodic) = (output_dtype(spec)?, spec.attributes.flag("periodic", true)?);
    let rule = move |inputs: &Inputs| {
        let shape = checked_shape(&[inputs.required_int(0, "the size")?])?;
        Ok(Work::new(dtype, shape, move |run, _| {
            let output = run.output(0);
            let step = TAU / (output.count - usize::from(!periodic)) as f64;
            for at in 0..output.count {
                let angle = at as f64 * step;
                output.set_float(at, level - first * angle.cos() + second * (2.0 * angle).cos());
            }
            Ok(())
        }))
    };
    Plain::new("window", rule).deciding(&[0]).built()
}

/// Each filter is a triangle whose corners are spectrogram bins, evenly spaced in mels.
fn mel(inputs: &Inputs, dtype: DType) -> Result<Work> {
    let (filters, length) =
        (inputs.required_int(0, "num_mel_bins")?, inputs.required_int(1, "dft_length")?);
    let rate = inputs.required_int(2, "sample_rate")? as f64;
    let low = inputs.required_number(3, "lower_edge_hertz")?.to_f64();
    let high = inputs.required_number(4, "upper_edge_hertz")?.to_f64();
    ensure!(
        length > 0 && 0.0 <= low && low <= high && high <= rate / 2.0 && rate > 0.0,
        InvalidArgument,
        "the edges are {low} and {high} Hz, and dft_length is {length}; expected edges in order, from 0 to half of {rate} Hz, and a length above 0"
    );
    let shape = checked_shape(&[length / 2 + 1, filters])?;
    let (bins, filters) = (shape[0], shape[1]);
    let [low, high] = [low, high].map(|hertz| (hertz / 700.0).ln_1p());
    let corner = move |index: usize| {
        let hertz = 700.0 * (low + (high - low) * index as f64 / (filters + 2) as f64).exp_m1();
        (((length as f64 + 1.0) * hertz / rate) as usize).min(bins - 1)
    };
    Ok(Work::new(dtype, shape, move |run, _| {
        let output = run.output(0);
        output.clear();
        for filter in 0..filters {
            let [left, peak, right] = [0, 1, 2].map(|offset| corner(filter + offset));
            let set = |bin: usize, foot: usize| {
                let weight = bin.abs_diff(foot) as f64 / peak.abs_diff(foot) as f64;
                output.set_float(bin * filters + filter, weight);
            };
            (left..peak).for_each(|bin| set(bin, left));
            (peak..right).for_each(|bin| set(bin, right));
            output.set_int(peak * filters + filter, 1);
        }
        Ok(())
    }))
}
