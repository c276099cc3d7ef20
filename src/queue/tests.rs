use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, thread};

use super::*;
use crate::fork::tests::holds_in_child;
use crate::memory::{Allocator, SystemAllocator};
use crate::{ContextOptions, ErrorKind, Tensor};

const NOW: Option<Duration> = Some(Duration::ZERO);
const SOON: Option<Duration> = Some(Duration::from_secs(120));

fn queue(capacity: usize, buffer_bytes: usize) -> SampleQueue {
    SampleQueue::new(&Context::shared().unwrap(), capacity, buffer_bytes).unwrap()
}

/// A message that takes `64 + 8 * count` bytes, if the count is a multiple of 8.
fn message(value: i64, count: usize) -> TensorMap {
    TensorMap::from_iter([("x", Tensor::from_vec(&[count], vec![value; count]).unwrap())])
}

fn value_of(message: &TensorMap) -> i64 {
    let values = message.get("x").unwrap().as_slice::<i64>().unwrap();
    assert!(values.iter().all(|&value| value == values[0]), "the message is torn");
    values[0]
}

#[test]
fn many_threads_get_each_message_once_and_in_each_senders_order() {
    const EACH: i64 = 2000;
    let queue = &queue(5, 4096);
    let mut received: Vec<i64> = thread::scope(|scope| {
        for sender in 0..3 {
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(sender as u64);
                for value in sender * EACH..(sender + 1) * EACH {
                    queue.send(&message(value, random.usize(1..300)), SOON).unwrap();
                }
            });
        }
        let receive = || Vec::from_iter((0..EACH).map(|_| value_of(&queue.receive(SOON).unwrap())));
        let receivers = [(); 3].map(|()| scope.spawn(receive));
        let lists = receivers.map(|receiver| receiver.join().unwrap());
        for (list, sender) in lists.iter().flat_map(|list| (0..3).map(move |s| (list, s))) {
            assert!(list.iter().filter(|&&value| value / EACH == sender).is_sorted());
        }
        lists.concat()
    });
    received.sort_unstable();
    assert!(received.into_iter().eq(0..3 * EACH));
    assert_eq!(queue.usage().unwrap(), Usage { sending: 0, ready: 0, held: 0, used_bytes: 0 });
}

#[test]
fn small_messages_do_not_keep_a_large_one_out() {
    let (queue, done) = (queue(100, 2048), AtomicBool::new(false));
    while queue.send(&message(0, 8), NOW).is_ok() {}
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                let _ = queue.send(&message(0, 8), Some(Duration::from_secs(1)));
            }
        });
        scope.spawn(|| queue.send(&message(1, 240), SOON));
        let arrived = (0..2000).any(|_| {
            thread::sleep(Duration::from_millis(1));
            value_of(&queue.receive(SOON).unwrap()) == 1
        });
        done.store(true, Ordering::Relaxed);
        assert!(arrived);
    });
}

#[test]
#[cfg_attr(emulated, ignore = "qemu-user has no robust mutexes")]
fn a_process_that_dies_with_the_lock_and_a_half_written_message_harms_nobody() {
    let queue = queue(2, 1024);
    queue.send(&message(1, 8), NOW).unwrap();
    assert!(holds_in_child(|| {
        mem::forget(exchange::reserve(&queue.shared, 896, queue.patience(NOW)).unwrap());
        let locked = queue.shared.lock(Time::NEVER).unwrap();
        locked.ledger.summary.ready = 77;
        mem::forget(locked);
        true
    }));
    queue.send(&message(2, 104), NOW).unwrap();
    assert_eq!([1, 2], [(); 2].map(|()| value_of(&queue.receive(NOW).unwrap())));
    assert_eq!(queue.receive(NOW).unwrap_err().kind(), ErrorKind::TimedOut);
}

#[test]
#[cfg_attr(emulated, ignore = "qemu-user has no robust mutexes")]
fn the_spill_area_is_taken_back_from_a_process_that_dies_in_it() {
    let queue = queue(2, 1000);
    queue.send(&message(1, 8), NOW).unwrap();
    let kept = queue.receive(NOW).unwrap();
    assert!(holds_in_child(|| {
        mem::forget(exchange::reserve(&queue.shared, 960, queue.patience(NOW)).unwrap());
        mem::forget(queue.shared.lock(Time::NEVER).unwrap());
        true
    }));
    queue.send(&message(2, 112), NOW).unwrap();
    let spilled = queue.receive(NOW).unwrap();
    assert_eq!([value_of(&kept), value_of(&spilled)], [1, 2]);
    assert_eq!(queue.usage().unwrap(), Usage { sending: 0, ready: 0, held: 1, used_bytes: 128 });
}

#[test]
fn a_sender_that_stalls_holds_up_nobody_and_a_held_lock_does_not_defeat_a_timeout() {
    let queue = queue(2, 1024);
    let _stalled = exchange::reserve(&queue.shared, 64, queue.patience(NOW)).unwrap();
    assert_eq!(queue.receive(NOW).unwrap_err().kind(), ErrorKind::TimedOut);
    queue.send(&message(1, 8), NOW).unwrap();
    let locked = queue.shared.lock(Time::NEVER).unwrap();
    let error = thread::scope(|scope| scope.spawn(|| queue.receive(NOW)).join()).unwrap();
    assert!(error.unwrap_err().to_string().contains("stopped process"));
    drop(locked);
    assert_eq!(value_of(&queue.receive(NOW).unwrap()), 1);
}

#[test]
fn a_message_that_cannot_be_copied_out_stays_first_in_line() {
    struct FailsOnce(AtomicBool);
    // SAFETY: the blocks are the system allocator's.
    unsafe impl Allocator for FailsOnce {
        fn allocate(&self, size: usize) -> Option<NonNull<u8>> {
            self.0.swap(true, Ordering::Relaxed).then(|| SystemAllocator.allocate(size))?
        }
        unsafe fn deallocate(&self, block: NonNull<u8>, size: usize) {
            // SAFETY: as above.
            unsafe { SystemAllocator.deallocate(block, size) }
        }
    }
    let allocator = Arc::new(FailsOnce(AtomicBool::new(false)));
    let context = Context::new(ContextOptions { allocator: Some(allocator), ..Default::default() });
    let queue = SampleQueue::new(&context.unwrap(), 2, 1024).unwrap();
    queue.send(&message(1, 96), NOW).unwrap();
    queue.send(&message(2, 8), NOW).unwrap();
    assert_eq!(queue.receive(NOW).unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert_eq!([1, 2], [(); 2].map(|()| value_of(&queue.receive(NOW).unwrap())));
}

#[test]
fn a_damaged_message_is_refused_or_stays_within_its_bytes() {
    let (queue, mut random) = (queue(1, 4096), fastrand::Rng::with_seed(0));
    let mut tensors = message(1, 8);
    tensors.insert("y", Tensor::from_vec(&[2, 3], vec![0.5_f32; 6]).unwrap());
    tensors.metadata_mut().insert("key".into(), "value".into());
    let outgoing = Outgoing::of_map(&tensors).unwrap();
    let mut refusals = 0;
    for _ in 0..5000 {
        let hold = exchange::reserve(&queue.shared, outgoing.size(), queue.patience(NOW)).unwrap();
        let (start, end) = (hold.as_ptr(), hold.as_ptr().wrapping_add(hold.size()));
        // SAFETY: the hold has the message's size, which is more than 128 bytes.
        unsafe {
            outgoing.write_to(start);
            start.add(random.usize(..128)).write(random.u8(..) >> random.u8(..8));
        }
        hold.publish().unwrap();
        match queue.receive(NOW) {
            Ok(received) => received.iter().for_each(|(_, tensor)| {
                let bytes = tensor.as_bytes().unwrap().as_ptr_range();
                assert!(start.cast_const() <= bytes.start && bytes.end <= end.cast_const());
            }),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::InvalidData, "{error}");
                refusals += 1;
            }
        }
    }
    assert!(refusals > 1000);
}
