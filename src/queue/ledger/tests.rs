use std::collections::VecDeque;
use std::mem;

use fastrand::Rng;

use super::*;

const HOLDER: Process = Process(7);

/// The same queue as plain lists.
#[derive(Default)]
struct Model {
    filling: Vec<Place>,
    ready: VecDeque<Place>,
    lent: Vec<Place>,
    draining: Vec<Place>,
    largest: usize,
    spills: usize,
}

fn longest_gap<'a>(places: impl Iterator<Item = &'a Place>, buffer_bytes: usize) -> usize {
    let mut is_used = vec![false; spill_offset(buffer_bytes) + buffer_bytes];
    for byte in places.flat_map(|place| place.bytes.clone()) {
        assert!(!mem::replace(&mut is_used[byte], true), "two messages share byte {byte}");
    }
    is_used[..buffer_bytes].split(|&used| used).map(<[bool]>::len).max().unwrap()
}

fn pick(list: &mut Vec<Place>, random: &mut Rng) -> Option<Place> {
    (!list.is_empty()).then(|| list.swap_remove(random.usize(..list.len())))
}

impl Model {
    fn all(&self) -> impl Iterator<Item = &Place> {
        self.filling.iter().chain(&self.ready).chain(&self.lent).chain(&self.draining)
    }

    fn reserve(&mut self, ledger: &mut Ledger<'_>, size: usize) {
        self.largest = self.largest.max(size);
        let end = ledger.buffer_bytes;
        let spills = longest_gap(self.lent.iter(), end) < size;
        let has_room = match spills {
            true => self.all().all(|place| place.bytes.start < end),
            false => longest_gap(self.all(), end) >= size,
        };
        let fits = self.filling.len() + self.ready.len() < ledger.capacity
            && self.all().count() + 1 < ledger.slots.len()
            && has_room;
        let place = ledger.reserve(size, HOLDER);
        let found = place.as_ref().map(|place| (place.bytes.len(), place.bytes.end > end));
        assert_eq!(found, fits.then_some((size, spills)));
        self.spills += usize::from(fits && spills);
        self.filling.extend(place);
    }

    fn take(&mut self, ledger: &mut Ledger<'_>, put_back: bool) {
        let Some((place, lent)) = ledger.take(HOLDER) else {
            return assert!(self.ready.is_empty());
        };
        assert_eq!(Some(&place), self.ready.front());
        let left = longest_gap(self.lent.iter().chain([&place]), ledger.buffer_bytes);
        let is_in_buffer = place.bytes.start < ledger.buffer_bytes;
        assert_eq!(lent, is_in_buffer && left >= self.largest.max(ledger.buffer_bytes / 4));
        if put_back {
            return ledger.put_back(place.index);
        }
        if lent { &mut self.lent } else { &mut self.draining }.extend(self.ready.pop_front());
    }

    fn step(&mut self, ledger: &mut Ledger<'_>, random: &mut Rng, largest: usize) {
        let choice = random.u8(..20);
        let mut release = |list| {
            if let Some(place) = pick(list, random) {
                ledger.release(place.index, HOLDER);
            }
        };
        match choice {
            0 => release(&mut self.filling),
            1..=2 => release(&mut self.lent),
            3..=5 => release(&mut self.draining),
            6..=10 => self.reserve(ledger, random.usize(1..=largest)),
            11..=14 => {
                let place = pick(&mut self.filling, random);
                self.ready.extend(place.inspect(|place| ledger.publish(place.index)));
            }
            15..=17 => self.take(ledger, random.u8(..8) == 0),
            18 => self.all().for_each(|place| ledger.release(place.index, Process(8))),
            _ => scramble_and_rebuild(ledger, random),
        }
    }
}

/// Worse than anything that a killed process can leave: only the truth is kept.
fn scramble_and_rebuild(ledger: &mut Ledger<'_>, random: &mut Rng) {
    for slot in ledger.slots.iter_mut() {
        [slot.next, slot.below, slot.above] = [(); 3].map(|()| random.u32(..));
    }
    let summary = &mut *ledger.summary;
    [summary.filling, summary.ready, summary.lent, summary.used_bytes] = [random.usize(..); 4];
    [summary.first_free, summary.first_ready, summary.last_ready] = [random.u32(..); 3];
    (summary.latest, summary.next_ticket) = (random.u32(..), 0);
    summary.lent_slots.fill(random.u32(..));
    ledger.rebuild();
}

#[test]
fn it_agrees_with_plain_lists_even_when_its_own_are_lost() {
    let mut spills = 0;
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (capacity, buffer_bytes) = (random.usize(1..12), random.usize(1..200));
        let largest = (buffer_bytes / random.usize(1..12)).max(1);
        // SAFETY: both hold only integers.
        let (mut summary, mut slots) = unsafe { mem::zeroed::<(Summary, [Slot; 20])>() };
        let mut ledger =
            Ledger { summary: &mut summary, slots: &mut slots, capacity, buffer_bytes };
        let mut model = Model::default();
        for step in 0..500 {
            // Messages spill when they outgrow those that are lent.
            let largest = if step < 300 { largest } else { buffer_bytes };
            model.step(&mut ledger, &mut random.fork(), largest);
            let Summary { filling, ready, lent, used_bytes, .. } = *ledger.summary;
            assert_eq!([filling, ready], [model.filling.len(), model.ready.len()]);
            assert_eq!(lent, model.lent.len());
            assert_eq!(used_bytes, model.all().map(|place| place.bytes.len()).sum::<usize>());
            assert_eq!(ledger.held().len(), model.all().count() - ready);
            assert_eq!(ledger.stretch(), longest_gap(model.lent.iter(), buffer_bytes));
        }
        spills += model.spills;
    }
    assert!(spills > 100, "only {spills} messages spilled");
}
