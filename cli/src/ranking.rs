//! Prints a classifier's likeliest classes.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use serde::Deserialize;
use tenon::Tensor;

use crate::elements;

/// The part of a Hugging Face `config.json` that names the classes.
#[derive(Deserialize)]
struct Config {
    id2label: BTreeMap<usize, String>,
}

/// Reads the name of each class from a line of its own, or from a Hugging Face configuration.
pub fn read_labels(path: &Path) -> Result<Vec<String>> {
    let text = fs::read_to_string(path).map_err(anyhow::Error::from);
    text.and_then(|text| parse_labels(&text)).with_context(|| path.display().to_string())
}

fn parse_labels(text: &str) -> Result<Vec<String>> {
    let text = text.trim_start_matches('\u{feff}').trim_end();
    if !text.trim_start().starts_with('{') {
        return Ok(text.lines().map(|line| line.trim().to_owned()).collect());
    }
    let labels = serde_json::from_str::<Config>(text)?.id2label;
    let count = labels.len();
    ensure!(labels.keys().copied().eq(0..count), "id2label has gaps; expected ids from 0 upwards");
    Ok(labels.into_values().collect())
}

/// Prints the `count` likeliest classes of each item in a batch.
pub fn print(
    out: &mut dyn Write,
    scores: &Tensor,
    count: usize,
    labels: Option<&[String]>,
) -> Result<()> {
    let shape = scores.shape();
    let item = if shape.len() > 1 { &shape[1..] } else { shape };
    let classes: usize = item.iter().product();
    ensure!(
        classes > 0 && item.contains(&classes),
        "--top needs a score for each class, but the first output's shape is {shape:?}"
    );
    let named = labels.map_or(classes, <[String]>::len);
    ensure!(named == classes, "there are {named} labels, but the model scores {classes} classes");

    let scores = elements::to_f64(scores)?;
    ensure!(!scores.iter().any(|score| score.is_nan()), "the first output holds NaN");
    for (index, item) in scores.chunks(classes).enumerate() {
        if scores.len() > classes {
            writeln!(out, "item {index}")?;
        }
        let probabilities = probabilities(item);
        let mut order = Vec::from_iter(0..classes);
        order.sort_by(|&a, &b| item[b].total_cmp(&item[a]));
        for class in order.into_iter().take(count) {
            let label = labels.map_or(String::new(), |labels| format!("  {}", labels[class]));
            writeln!(out, "{:6.2}%  {class:4}{label}", 100.0 * probabilities[class])?;
        }
    }
    Ok(())
}

/// The softmax of the scores, unless the model has applied one already.
fn probabilities(scores: &[f64]) -> Vec<f64> {
    let total: f64 = scores.iter().sum();
    if scores.iter().all(|&score| score >= 0.0) && (total - 1.0).abs() < 0.01 {
        return scores.to_vec();
    }
    let greatest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let weights = Vec::from_iter(scores.iter().map(|score| (score - greatest).exp()));
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}
