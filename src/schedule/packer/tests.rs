use std::ops::Range;

use fastrand::Rng;

use super::*;

fn meet(first: &Range<usize>, second: &Range<usize>) -> bool {
    first.start.max(second.start) < first.end.min(second.end)
}

/// How far above `low`'s offset `high` must start, if the two constrain each other at all.
fn distance(blocks: &[Lifetime], overlaps: &[Overlap], low: usize, high: usize) -> Option<usize> {
    let given = overlaps.iter().find_map(|overlap| match overlap.blocks {
        pair if pair == [low, high] => Some(overlap.distances[0]),
        pair if pair == [high, low] => Some(overlap.distances[1]),
        _ => None,
    });
    let take_room = blocks[low].size > 0 && blocks[high].size > 0;
    (take_room && meet(&blocks[low].times, &blocks[high].times))
        .then(|| given.unwrap_or(blocks[low].size))
}

/// Packs, checks every pair, and gives the offsets and the size.
fn checked(blocks: &[Lifetime], overlaps: &[Overlap], effort: Effort) -> (Vec<usize>, usize) {
    let (offsets, size) = pack(blocks, overlaps, effort);
    assert_valid(blocks, overlaps, &offsets, size);
    (offsets, size)
}

fn assert_valid(blocks: &[Lifetime], overlaps: &[Overlap], offsets: &[usize], size: usize) {
    let clears = |low, high| {
        distance(blocks, overlaps, low, high).is_none_or(|d| offsets[low] + d <= offsets[high])
    };
    for (index, block) in blocks.iter().enumerate() {
        assert!(block.times.is_empty() || offsets[index] + block.size <= size);
        assert!((0..index).all(|other| clears(index, other) || clears(other, index)), "{blocks:?}");
    }
}

/// Drops the blocks in every order, and gives the least size that is below `best`.
fn optimum(
    blocks: &[Lifetime],
    overlaps: &[Overlap],
    placed: &mut Vec<(usize, usize)>,
    mut best: usize,
) -> usize {
    let size = placed.iter().map(|&(block, offset)| offset + blocks[block].size).max().unwrap_or(0);
    if size >= best || placed.len() == blocks.len() {
        return size.min(best);
    }
    for block in 0..blocks.len() {
        let floor = |&(low, offset)| Some(offset + distance(blocks, overlaps, low, block)?);
        let offset = placed.iter().filter_map(floor).max().unwrap_or(0);
        let is_in_order = placed.last().is_none_or(|&(last, at)| (at, last) < (offset, block));
        if is_in_order && placed.iter().all(|&(other, _)| other != block) {
            placed.push((block, offset));
            best = optimum(blocks, overlaps, placed, best);
            placed.pop();
        }
    }
    best
}

fn random_blocks(random: &mut Rng, count: usize, starts: usize, longest: usize) -> Vec<Lifetime> {
    let block = |_| {
        let start = random.usize(0..starts);
        Lifetime { times: start..start + random.usize(1..=longest), size: random.usize(1..20) }
    };
    (0..count).map(block).collect()
}

fn random_overlaps(random: &mut Rng, blocks: &[Lifetime]) -> Vec<Overlap> {
    let pairs = (2..blocks.len()).flat_map(|last| [[last - 1, last], [last, last - 2]]);
    let overlap = |pair: [usize; 2]| {
        let distances = pair.map(|block| random.usize(1..=blocks[block].size));
        random.bool().then_some(Overlap { blocks: pair, distances })
    };
    pairs.filter_map(overlap).collect()
}

fn chain(sizes: impl IntoIterator<Item = usize>) -> Vec<Lifetime> {
    sizes
        .into_iter()
        .zip(0..)
        .map(|(size, time)| Lifetime { times: time..time + 2, size })
        .collect()
}

/// Lets each block of a chain overwrite the one before, at a margin behind it.
fn streaming(blocks: &[Lifetime], margin: usize) -> Vec<Overlap> {
    let overlap = |last: usize| {
        let (first, second) = (blocks[last - 1].size, blocks[last].size);
        let distances =
            [first.saturating_sub(second) + margin, second.saturating_sub(first) + margin];
        Overlap { blocks: [last - 1, last], distances }
    };
    (1..blocks.len()).map(overlap).collect()
}

fn used(blocks: &[Lifetime], overlaps: &[Overlap], offsets: &[usize]) -> Vec<Overlap> {
    let is_used = |overlap: &&Overlap| {
        let [first, second] = overlap.blocks.map(|b| offsets[b]..offsets[b] + blocks[b].size);
        meet(&first, &second)
            && distance(blocks, &[], overlap.blocks[0], overlap.blocks[1]).is_some()
    };
    overlaps.iter().filter(is_used).copied().collect()
}

/// Blocks that fill `height` bytes at every time, so that a layout has nothing to waste.
fn tiling(random: &mut Rng, height: usize, times: usize) -> Vec<Lifetime> {
    let mut blocks = Vec::new();
    // The start and size of each live block, from the bottom up.
    let mut column = vec![(0, height)];
    for time in 1..=times {
        let first = random.usize(0..column.len());
        let ending =
            if time < times { first..column.len().min(first + 3) } else { 0..column.len() };
        let ended = column[ending.clone()].iter();
        blocks.extend(ended.clone().map(|&(start, size)| Lifetime { times: start..time, size }));
        let freed: usize = ended.map(|&(_, size)| size).sum();
        let mut cuts = vec![0, freed];
        cuts.extend((0..if column.len() < 8 { 3 } else { 1 }).map(|_| random.usize(0..freed)));
        cuts.sort_unstable();
        cuts.dedup();
        column.splice(ending, cuts.windows(2).map(|cut| (time, cut[1] - cut[0])));
    }
    random.shuffle(&mut blocks);
    blocks
}

#[test]
fn live_blocks_never_overlap_and_the_bound_is_the_most_that_is_live() {
    let mut random = Rng::with_seed(1);
    for count in 0..120 {
        let mut blocks = random_blocks(&mut random, count, 20, 8);
        blocks.extend(
            [(3..3, 50), (2..9, 0), (0..30, 7)].map(|(times, size)| Lifetime { times, size }),
        );
        let live = |time| blocks.iter().filter(move |block| block.times.contains(&time));
        let most = (0..30).map(|time| live(time).map(|block| block.size).sum()).max();
        assert_eq!(lower_bound(&blocks).ok(), most);
        let plan = checked(&blocks, &[], Effort::Quick);
        assert_eq!(plan, pack(&blocks, &[], Effort::Quick));
        let (offsets, size) = pack_apart(&blocks, 0);
        assert_valid(&blocks, &[], &offsets, size);
        assert!(plan.1 <= size);
    }
    assert_eq!(pack(&[], &[], Effort::Quick), (vec![], 0));
}

#[test]
fn small_problems_get_the_optimum_with_no_needless_overlap() {
    let mut random = Rng::with_seed(2);
    for _ in 0..if cfg!(emulated) { 20 } else { 300 } {
        let blocks = random_blocks(&mut random, 7, 5, 3);
        let overlaps = random_overlaps(&mut random, &blocks);
        let least = |overlaps: &[Overlap]| optimum(&blocks, overlaps, &mut Vec::new(), usize::MAX);
        assert_eq!(checked(&blocks, &[], Effort::Thorough).1, least(&[]));
        let (offsets, size) = checked(&blocks, &overlaps, Effort::Thorough);
        assert_eq!(size, least(&overlaps));
        let used = used(&blocks, &overlaps, &offsets);
        for index in 0..used.len() {
            assert!(least(&[&used[..index], &used[index + 1..]].concat()) > size);
        }
    }
}

#[test]
fn the_search_finds_layouts_that_waste_nothing() {
    let mut random = Rng::with_seed(3);
    let mut greedy_misses = 0;
    for _ in 0..20 {
        let blocks = tiling(&mut random, 1000, 30);
        greedy_misses += usize::from(pack_apart(&blocks, 0).1 > 1000);
        assert_eq!(checked(&blocks, &[], Effort::Thorough).1, 1000);
    }
    assert!(greedy_misses >= 10);
}

#[test]
fn overlaps_never_make_the_arena_larger() {
    let mut random = Rng::with_seed(4);
    for count in (0..60).step_by(if cfg!(emulated) { 4 } else { 1 }) {
        let mut blocks = random_blocks(&mut random, count, 20, 5);
        blocks.sort_by_key(|block| block.times.start);
        let overlaps = random_overlaps(&mut random, &blocks);
        let (_, size) = checked(&blocks, &overlaps, Effort::Quick);
        assert!(size <= pack(&blocks, &[], Effort::Quick).1);
    }
}

#[test]
fn a_chain_overlaps_only_around_its_largest_block() {
    let blocks = chain([160, 80, 480, 120, 30, 180, 180, 30]);
    let overlaps = streaming(&blocks, 15);
    for effort in [Effort::Quick, Effort::Thorough] {
        assert_eq!(checked(&blocks, &[], effort).1, 600);
        let (offsets, size) = checked(&blocks, &overlaps, effort);
        assert_eq!(size, 495);
        let pairs = used(&blocks, &overlaps, &offsets).into_iter().map(|overlap| overlap.blocks);
        assert_eq!(Vec::from_iter(pairs), [[1, 2], [2, 3]]);
    }
}

#[test]
fn long_wide_and_nested_problems_reach_the_bound_on_a_small_stack() {
    const COUNT: usize = 30_000;
    let shapes: [fn(usize) -> Range<usize>; 3] =
        [|i| i..i + 2, |i| i..COUNT + i, |i| if i % 2 == 0 { i..2 * COUNT - i } else { i..i + 1 }];
    let check = move || {
        for times in shapes {
            let size = |index: usize| 1 + index * 7919 % 100;
            let blocks =
                Vec::from_iter((0..COUNT).map(|i| Lifetime { times: times(i), size: size(i) }));
            assert_eq!(pack(&blocks, &[], Effort::Quick).1, lower_bound(&blocks).unwrap());
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(check).unwrap().join().unwrap();
}
