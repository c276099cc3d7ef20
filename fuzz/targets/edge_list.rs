//! Reads an edge list, and samples its graph. The last two bytes are the options.

#![no_main]

use std::ops::ControlFlow;

use tenon::Tensor;
use tenon::formats::edges::{self, ReadOptions};
use tenon::sampling::{Csr, NeighborSampler, SamplerOptions};
use tenon_fuzz::{CONTEXT, accepted, file_of, read_through};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((file, switches)) = input.split_last_chunk() else { return };
    let options = options_of(u16::from_le_bytes(*switches));
    let reading =
        edges::read(&CONTEXT, &file_of(file), &options, &mut |_| ControlFlow::Continue(()));
    accepted(reading).and_then(|reading| sample(&reading.csr, &options));
});

fn options_of(switches: u16) -> ReadOptions {
    let is_on = |bit: u16| switches >> bit & 1 == 1;
    let text_if = |bit: u16, text: &str| is_on(bit).then(|| text.to_owned());
    let mut options = ReadOptions::default();
    options.renumber = is_on(0);
    options.bipartite = is_on(1);
    options.undirected = is_on(2).then_some(true);
    options.deduplicate = is_on(3);
    options.number_edges = is_on(4);
    options.header = is_on(5).then_some(is_on(6));
    options.weight_column = text_if(7, "2").or(text_if(8, "weight"));
    options.time_column = text_if(9, "3");
    options.source_column = text_if(10, "1");
    options.target_column = text_if(10, "0");
    options.separator = text_if(11, ",").or(text_if(12, " "));
    options.comment_marks = text_if(13, ";");
    options.skip_lines = usize::from(switches >> 14);
    options
}

fn sample(csr: &Csr, read_with: &ReadOptions) -> Option<()> {
    let mut options = SamplerOptions::default();
    options.weighted = read_with.weight_column.is_some();
    let sampler = accepted(NeighborSampler::new(&CONTEXT, csr, &[2, 2], &options))?;
    let seeds = Vec::from_iter(0..csr.row_count().min(8) as i64);
    let batch = accepted(sampler.sample(&Tensor::from_vec(&[seeds.len()], seeds).unwrap(), None))?;
    batch.iter().for_each(|(_, tensor)| read_through(tensor));
    Some(())
}
