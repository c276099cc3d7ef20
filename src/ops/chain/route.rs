//! Which rows each layer of a chain computes, and when.
//!
//! Each image is cut into strips, which are the threads' tasks, and each strip into bands. Between
//! two layers is a buffer with the rows that one band needs. Those that the next band needs too
//! move to its start, so only the rows where two strips meet are computed twice.

use std::ops::Range;

use super::Link;
use crate::context::Context;
use crate::conv::{Reading, Sweep};
use crate::device::cpu::share;

/// With fewer rows in a band, a 3x3 filter's buffer would move more rows than it is given.
const LEAST_BAND_ROWS: usize = 2;
/// A route lists every band of an image, so a taller one is left whole.
const MAX_ROWS: usize = 1 << 14;
/// At most one row in this many is computed twice so that each thread has a strip.
const NEEDED_OVERLAP: usize = 8;
/// The same for further strips, with which a thread that falls behind can be helped.
const SPARE_OVERLAP: usize = 32;
const TASKS_PER_THREAD: usize = 4;

/// One call of a layer's kernel.
#[derive(Debug)]
pub struct Step {
    pub link: usize,
    /// The rows of its result that it computes.
    pub rows: Range<usize>,
    /// These are rows of the image for the first layer, and of a buffer for the others.
    pub reading: Reading,
    /// The rows of its buffer that move to the start, for the new ones to follow.
    pub kept: Range<usize>,
}

/// Whether a chain's bands fit in the cache, and its strips can keep the threads busy.
pub fn is_efficient(links: &[Link], context: &Context) -> bool {
    let strips = least_strips(links, context.threads());
    height(links) <= MAX_ROWS
        && buffer_bytes(links, LEAST_BAND_ROWS) <= context.l2_cache_bytes()
        && (strips == 1 || has_rows_for(links, strips, NEEDED_OVERLAP))
}

/// The steps of each of an image's strips.
pub fn strips(links: &[Link], context: &Context) -> Vec<Vec<Step>> {
    let (height, threads) = (height(links), context.threads());
    let mut count = least_strips(links, threads).min(height);
    while threads > 1
        && count * links[0].sweep.batch < threads * TASKS_PER_THREAD
        && has_rows_for(links, 2 * count, SPARE_OVERLAP)
    {
        count *= 2;
    }
    // The rest of the cache is for the weights, and for the rows that come in and go out. Shares
    // from 2/8 to 5/8 are about as fast.
    let fits = |&rows: &usize| buffer_bytes(links, rows) <= context.l2_cache_bytes() * 3 / 8;
    let band_rows = (LEAST_BAND_ROWS..=height).take_while(fits).last().unwrap_or(LEAST_BAND_ROWS);
    (0..count).map(|strip| steps(links, share(height, count, strip), band_rows)).collect()
}

fn height(links: &[Link]) -> usize {
    links[links.len() - 1].sweep.output[0]
}

/// The fewest strips of each image that the threads can share out evenly, or nearly so.
fn least_strips(links: &[Link], threads: usize) -> usize {
    let is_even = |strips: &usize| {
        let tasks = strips * links[0].sweep.batch;
        tasks.is_multiple_of(threads) || tasks >= threads * TASKS_PER_THREAD
    };
    (1..threads).find(is_even).unwrap_or(threads)
}

/// Whether so many strips compute at most one in `overlap` of the rows between layers twice.
fn has_rows_for(links: &[Link], strips: usize, overlap: usize) -> bool {
    let (whole, strip) = (height(links), height(links).div_ceil(strips));
    let once = buffer_bytes(links, whole);
    strips <= whole && buffer_bytes(links, strip) * strips <= once + once / overlap
}

/// The most that lies between the layers for so many rows of the result.
fn buffer_bytes(links: &[Link], mut rows: usize) -> usize {
    let buffers = links.windows(2).rev().map(|pair| {
        let Sweep { input: [height, _], windows: [down, _], .. } = pair[1].sweep;
        rows = height.min((rows - 1) * down.stride + down.extent());
        rows * pair[0].row_bytes()
    });
    buffers.fold(0, usize::saturating_add)
}

fn steps(links: &[Link], strip: Range<usize>, band_rows: usize) -> Vec<Step> {
    let (bands, mut steps) = (strip.len().div_ceil(band_rows), Vec::<Step>::new());
    // For each layer, the rows of its result that are in its buffer.
    let mut held = vec![0..0; links.len()];
    for band in (0..bands).map(|band| share(strip.len(), bands, band)) {
        let (first_step, mut needed) =
            (steps.len(), strip.start + band.start..strip.start + band.end);
        for (link, Link { sweep, .. }) in links.iter().enumerate().rev() {
            let (old, rows) = (held[link].clone(), held[link].end.max(needed.start)..needed.end);
            if rows.is_empty() {
                break;
            }
            let kept = needed.start.min(old.end) - old.start..old.len();
            let reading = sweep.windows[0].reading(rows.clone(), sweep.input[0]);
            held[link] = std::mem::replace(&mut needed, reading.rows.clone());
            steps.insert(first_step, Step { link, rows, reading, kept });
        }
        for Step { link, reading: Reading { rows, .. }, .. } in &mut steps[first_step..] {
            let first_held = link.checked_sub(1).map_or(0, |before| held[before].start);
            *rows = rows.start - first_held..rows.end - first_held;
        }
    }
    steps
}
