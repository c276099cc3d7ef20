//! Random graphs of images, with branches, views, joins and a host's operator.

use fastrand::Rng;

use super::hosts::sum_and_product;
use super::noise;
use crate::{Attribute, DType, Graph, Node, Tensor, TensorMap, ValueInfo};

#[derive(Clone)]
struct Image {
    name: String,
    shape: [usize; 4],
}

pub struct Grower {
    rng: Rng,
    graph: Graph,
    images: Vec<Image>,
}

impl Grower {
    /// A graph and its input.
    pub fn grow(seed: u64) -> (Graph, TensorMap) {
        let mut rng = Rng::with_seed(seed);
        let shape = [rng.usize(1..3), rng.usize(2..12), rng.usize(6..40), rng.usize(4..12)];
        let inputs = TensorMap::from_iter([("x", noise(&mut rng, &shape))]);
        let mut graph = Graph::new(18).unwrap();
        graph.add_input(ValueInfo::fixed("x", DType::F32, &shape)).unwrap();
        let mut grower = Self { rng, graph, images: vec![Image { name: "x".into(), shape }] };
        for _ in 0..grower.rng.usize(4..24) {
            grower.add_any();
        }
        let Self { mut graph, images, mut rng } = grower;
        for (age, image) in images.iter().rev().enumerate() {
            let is_read = graph.nodes().iter().any(|node| node.inputs.contains(&image.name));
            if age == 0 || rng.u8(..16) < if is_read { 1 } else { 12 } {
                graph.add_output(ValueInfo::new(&image.name, None, None)).unwrap();
            }
        }
        (graph, inputs)
    }

    fn add_any(&mut self) {
        let back = if self.rng.u8(..3) == 0 { self.rng.usize(..self.images.len()) } else { 0 };
        let x = self.images[self.images.len() - 1 - back].clone();
        let [n, c, h, w] = x.shape;
        match self.rng.u8(..14) {
            0..4 => self.add_conv(&x),
            4..6 => self.add_pool(&x),
            6 => self.add(Node::new("Relu", &[&x.name], &[]), x.shape),
            7 => self.add(Node::new("Tanh", &[&x.name], &[]), x.shape),
            8 | 9 => {
                let other = self.find(|shape| shape == x.shape);
                let op_type = if self.rng.u8(..3) == 0 { "Mul" } else { "Add" };
                self.add(Node::new(op_type, &[&x.name, &other.name], &[]), x.shape);
            }
            10 => {
                let other = self.find(|shape| shape[2..] == [h, w]);
                let node = Node::new("Concat", &[&x.name, &other.name], &[]);
                self.add(node.with("axis", Attribute::Int(1)), [n, c + other.shape[1], h, w]);
            }
            11 => {
                let [start, end, axis] = [c / 2, c, 1].map(|value| {
                    self.constant(Tensor::from_vec(&[1], vec![value as i64]).unwrap())
                });
                self.add(
                    Node::new("Slice", &[&x.name, &start, &end, &axis], &[]),
                    [n, c - c / 2, h, w],
                );
            }
            12 => {
                let node = Node::new("Transpose", &[&x.name], &[]);
                self.add(node.with("perm", Attribute::Ints(vec![0, 1, 3, 2])), [n, c, w, h]);
            }
            _ => {
                let (other, name) =
                    (self.find(|shape| shape == x.shape), format!("sum{}", self.images.len()));
                self.images.push(Image { name: name.clone(), ..x });
                self.add(sum_and_product([&x.name, &other.name], &[&name]), x.shape);
            }
        }
    }

    fn find(&mut self, fits: impl Fn([usize; 4]) -> bool) -> Image {
        let found = Vec::from_iter(self.images.iter().filter(|image| fits(image.shape)));
        found[self.rng.usize(..found.len())].clone()
    }

    fn constant(&mut self, tensor: Tensor) -> String {
        let name = format!("c{}", self.graph.constants().len());
        self.graph.add_constant(&name, tensor).unwrap();
        name
    }

    fn add(&mut self, mut node: Node, shape: [usize; 4]) {
        let name = format!("v{}", self.images.len());
        node.outputs.push(name.clone());
        self.graph.add_node(node).unwrap();
        self.images.push(Image { name, shape });
    }

    fn add_conv(&mut self, x: &Image) {
        let (size, stride) = (2 * self.rng.usize(..3) + 1, 1 + usize::from(self.rng.u8(..4) == 0));
        let [n, c, h, w] = x.shape;
        let (groups, filters) = match self.rng.u8(..4) {
            0 => (c, c),
            1 => (1, c),
            _ => (1, self.rng.usize(1..40)),
        };
        let scale = 2.0 / ((size * size * c / groups) as f32).sqrt();
        let weights = Vec::from_iter(
            (0..filters * c / groups * size * size).map(|_| (self.rng.f32() - 0.5) * scale),
        );
        let bias = noise(&mut self.rng, &[filters]);
        let (weights, bias) = (
            self.constant(super::floats(&[filters, c / groups, size, size], &weights)),
            self.constant(bias),
        );
        let node = Node::new("Conv", &[&x.name, &weights, &bias], &[])
            .with("group", Attribute::Int(groups as i64))
            .with("strides", Attribute::Ints(vec![stride as i64; 2]))
            .with("auto_pad", Attribute::String("SAME_UPPER".into()));
        self.add(node, [n, filters, h.div_ceil(stride), w.div_ceil(stride)]);
    }

    fn add_pool(&mut self, x: &Image) {
        let (stride, rounds_up, [n, c, h, w]) = (self.rng.usize(1..3), self.rng.bool(), x.shape);
        let node = match self.rng.bool() {
            true => Node::new("MaxPool", &[&x.name], &[]),
            false => Node::new("AveragePool", &[&x.name], &[])
                .with("count_include_pad", Attribute::Int(self.rng.i64(0..2))),
        };
        let node = node
            .with("kernel_shape", Attribute::Ints(vec![3; 2]))
            .with("pads", Attribute::Ints(vec![1; 4]))
            .with("strides", Attribute::Ints(vec![stride as i64; 2]))
            .with("ceil_mode", Attribute::Int(rounds_up.into()));
        let side = |size: usize| {
            1 + if rounds_up { (size - 1).div_ceil(stride) } else { (size - 1) / stride }
        };
        self.add(node, [n, c, side(h), side(w)]);
    }
}
