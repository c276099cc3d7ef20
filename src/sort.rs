//! Stable sorts that share their machine code.
//!
//! The standard library's take 4 to 10 KB for each type and comparison. Those are for kernels and
//! for plain integers, and these for all the rest.

use std::cmp::Ordering;

/// Up to this many items are sorted with no allocation, which covers the axes of a tensor.
const FEW: usize = 16;

pub fn ascending<T: Ord>(items: &mut [T]) {
    by(items, T::cmp);
}

pub fn by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    by(items, |a, b| key(a).cmp(&key(b)));
}

pub fn by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let (mut few, mut many) = ([0; FEW], Vec::new());
    let sources = few.get_mut(..items.len()).unwrap_or_else(|| {
        many = vec![0; items.len()];
        &mut many
    });
    rank(sources, &|a, b| compare(&items[a], &items[b]));
    permute(sources, &mut |a, b| items.swap(a, b));
}

/// Gives each place the index of the item that belongs there.
#[inline(never)]
fn rank(sources: &mut [usize], compare: &dyn Fn(usize, usize) -> Ordering) {
    sources.iter_mut().zip(0..).for_each(|(source, index)| *source = index);
    sources.sort_by(|&a, &b| compare(a, b));
}

/// Moves each item to its place, one cycle of the permutation at a time.
#[inline(never)]
fn permute(sources: &mut [usize], swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..sources.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut sources[place], place);
            if source == start {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn equal_keys_keep_their_order() {
        let mut random = fastrand::Rng::with_seed(0);
        for count in 0..100 {
            let mut items = Vec::from_iter((0..count).map(|index| (random.u8(..9), index)));
            let mut expected = items.clone();
            expected.sort_by_key(|item| item.0);
            super::by_key(&mut items, |item| item.0);
            assert_eq!(items, expected);
        }
    }
}
