//! `Einsum`, as transposes, sums and matrix products of its inputs from left to right.

use std::collections::BTreeMap;

use super::Attribute;
use super::builder::{Builder, Value};
use super::composite::{Arguments, Composite};
use super::exact_product::exact_product;
use super::table::{ANY_NUMBER, Built, Definition, Dtypes, NodeSpec};
use crate::error::{Result, bail, ensure, error};
use crate::tensor::{DType, MAX_RANK};

pub const DEFINITIONS: &[Definition] = &[Definition::new("Einsum", 1..=ANY_NUMBER, einsum)
    .attributes(&["equation"])
    .dtypes(Dtypes::Any)
    .differentiable()];

/// A letter's code, or for an axis under an ellipsis, its negative distance from that one's end.
type Label = i32;

fn einsum(spec: &NodeSpec) -> Built {
    let equation = spec.attributes.string("equation")?;
    let equation =
        equation.ok_or_else(|| error!(InvalidArgument, "attribute equation is missing"))?;
    let equation = equation.replace(' ', "");
    Composite::new(move |builder, inputs| {
        expand(builder, inputs, &equation)
            .map_err(|e| e.about(format_args!("equation {equation:?}")))
    })
    .built()
}

fn expand(builder: &mut dyn Builder, inputs: &Arguments, equation: &str) -> Result<Value> {
    inputs.operands(builder).common_dtype()?;
    let (left, right) = equation.split_once("->").map_or((equation, None), |(l, r)| (l, Some(r)));
    let (values, texts) = (inputs.present(), left.split(','));
    ensure!(
        texts.clone().count() == values.len(),
        InvalidArgument,
        "it does not have {} terms",
        values.len()
    );
    let mut terms = Vec::new();
    for (text, value) in texts.zip(values) {
        terms.push(Term { labels: labels_of_input(text, &builder.shape(value))?, value });
    }
    let sizes = sizes(builder, &terms)?;
    let output = labels_of_output(right, &terms, &sizes)?;
    let tidy = |term: &Term| term.clone().without_repeats(builder, &sizes);
    let terms = terms.iter().map(tidy).collect::<Result<Vec<_>>>()?;
    let mut last_terms = BTreeMap::new();
    for (index, term) in terms.iter().enumerate() {
        last_terms.extend(term.labels.iter().map(|&label| (label, index)));
    }
    let needed_after = |index: usize| {
        let later = last_terms.iter().filter(|&(_, &last)| last > index);
        Vec::from_iter(later.map(|(label, _)| label).chain(&output).copied())
    };
    let mut result = terms[0].clone().summed_to(builder, &needed_after(0))?;
    for (index, term) in terms.iter().enumerate().skip(1) {
        let needed = needed_after(index);
        let term = term.clone().summed_to(builder, &[&needed[..], &result.labels].concat())?;
        result = contract(builder, [result, term], &needed, &sizes)?;
    }
    result.arranged(builder, &output)
}

/// A term's labels, where its ellipsis, if it has one, stands for `hidden` axes.
fn parse(text: &str, hidden: usize) -> Result<Vec<Label>> {
    let length = text.len();
    ensure!(
        length <= MAX_RANK + "...".len(),
        InvalidArgument,
        "a term has {length} characters; expected at most {MAX_RANK} axes"
    );
    let (before, after) = text.split_once("...").map_or((text, None), |(b, a)| (b, Some(a)));
    if let Some(stray) =
        before.chars().chain(after.unwrap_or("").chars()).find(|c| !c.is_ascii_alphabetic())
    {
        bail!(InvalidArgument, "it has a stray {stray:?}");
    }
    let hidden = if after.is_some() { -(hidden as Label) } else { 0 }..0;
    let letters = |text: &str| Vec::from_iter(text.bytes().map(Label::from));
    Ok([letters(before), hidden.collect(), letters(after.unwrap_or(""))].concat())
}

fn labels_of_input(text: &str, shape: &[usize]) -> Result<Vec<Label>> {
    let labels = parse(text, shape.len().saturating_sub(parse(text, 0)?.len()))?;
    ensure!(labels.len() == shape.len(), InvalidArgument, "{text:?} does not fit shape {shape:?}");
    Ok(labels)
}

/// With none given, they are the ellipsis, and then in order the letters that occur once.
fn labels_of_output(text: Option<&str>, terms: &[Term], sizes: &Sizes) -> Result<Vec<Label>> {
    let Some(text) = text else {
        let uses =
            |label| terms.iter().flat_map(|term| &term.labels).filter(|&&l| l == label).count();
        return Ok(sizes.keys().copied().filter(|&label| label < 0 || uses(label) == 1).collect());
    };
    let labels = parse(text, sizes.range(..0).count())?;
    let is_valid = |(at, label)| sizes.contains_key(label) && !labels[..at].contains(label);
    let are_valid = labels.iter().enumerate().all(is_valid);
    ensure!(
        are_valid,
        InvalidArgument,
        "its output repeats a letter, or has one that no input does"
    );
    Ok(labels)
}

type Sizes = BTreeMap<Label, usize>;

fn sizes(builder: &dyn Builder, terms: &[Term]) -> Result<Sizes> {
    let mut sizes = Sizes::new();
    for term in terms {
        for (&label, size) in term.labels.iter().zip(builder.shape(term.value)) {
            let known = sizes.entry(label).or_insert(1);
            let fits = size == *known || size == 1 || *known == 1;
            ensure!(fits, InvalidArgument, "one of its axes has both size {known} and size {size}");
            *known = if size == 1 { *known } else { size };
        }
    }
    Ok(sizes)
}

#[derive(Clone)]
struct Term {
    value: Value,
    labels: Vec<Label>,
}

impl Term {
    /// Drops the axes that are broadcast, and takes the diagonal of those that share a label.
    fn without_repeats(mut self, builder: &mut dyn Builder, sizes: &Sizes) -> Result<Self> {
        let axes = self.labels.iter().copied().zip(builder.shape(self.value));
        let mut shape: Vec<usize>;
        (self.labels, shape) = axes.filter(|(label, size)| sizes[label] == *size).unzip();
        self.value = builder.reshape(self.value, &shape)?;
        while let Some(pair) = self.repeat() {
            let mut order = Vec::from_iter((0..shape.len()).filter(|axis| !pair.contains(axis)));
            let size = shape[pair[0]];
            order.extend(pair);
            self.labels = order[..order.len() - 1].iter().map(|&axis| self.labels[axis]).collect();
            shape = self.labels.iter().map(|label| sizes[label]).collect();
            let (last, squares) = (shape.len() - 1, builder.transpose(self.value, &order)?);
            let mut operands =
                vec![builder.reshape(squares, &[&shape[..last], &[size * size]].concat())?];
            for bound in [0, size * size, last, size + 1] {
                operands.push(builder.ints([bound])?);
            }
            self.value = builder.node("Slice", &operands, &[])?;
        }
        Ok(self)
    }

    /// Two axes with the same label.
    fn repeat(&self) -> Option<[usize; 2]> {
        let firsts = self.labels.iter().map(|&label| self.axis(label));
        firsts.zip(0..).find_map(|(first, axis)| (first != axis).then_some([first, axis]))
    }

    fn axis(&self, label: Label) -> usize {
        self.labels.iter().position(|&own| own == label).expect("the term has the label")
    }

    fn summed_to(mut self, builder: &mut dyn Builder, needed: &[Label]) -> Result<Self> {
        let axes =
            Vec::from_iter((0..self.labels.len()).filter(|&i| !needed.contains(&self.labels[i])));
        if !axes.is_empty() {
            let operands = [self.value, builder.ints(axes)?];
            self.value =
                builder.node("ReduceSum", &operands, &[("keepdims", Attribute::Int(0))])?;
            self.labels.retain(|label| needed.contains(label));
        }
        Ok(self)
    }

    fn arranged(&self, builder: &mut dyn Builder, labels: &[Label]) -> Result<Value> {
        builder.transpose(self.value, &Vec::from_iter(labels.iter().map(|&label| self.axis(label))))
    }
}

/// Multiplies two terms, and sums over the labels that they share and nothing else needs.
fn contract(
    builder: &mut dyn Builder,
    [a, b]: [Term; 2],
    needed: &[Label],
    sizes: &Sizes,
) -> Result<Term> {
    let (shared, rows): (Vec<_>, Vec<_>) =
        a.labels.iter().partition(|label| b.labels.contains(label));
    let columns = Vec::from_iter(b.labels.iter().copied().filter(|label| !shared.contains(label)));
    let (batch, inner): (Vec<_>, Vec<_>) = shared.iter().partition(|label| needed.contains(label));
    let shape = |labels: &[Label]| Vec::from_iter(labels.iter().map(|label| sizes[label]));
    let mut matrices = |term: &Term, groups: [&[Label]; 3]| {
        let value = term.arranged(builder, &groups.concat())?;
        builder.reshape(value, &groups.map(|group| shape(group).iter().product()))
    };
    let operands =
        [matrices(&a, [&batch, &rows, &inner])?, matrices(&b, [&batch, &inner, &columns])?];
    let product = match builder.operand(a.value).dtype {
        _ if inner.is_empty() => builder.node("Mul", &operands, &[])?,
        DType::F32 => builder.node("MatMul", &operands, &[])?,
        _ => builder.apply("MatMul", exact_product(), &operands)?,
    };
    let labels = [batch, rows, columns].concat();
    Ok(Term { value: builder.reshape(product, &shape(&labels))?, labels })
}
