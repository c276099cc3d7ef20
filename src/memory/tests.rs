//! Tests of the policy's parts that no handle lays open.

use std::ffi::OsString;

use super::*;

fn held(change: impl FnOnce(&mut BufferPolicy)) -> HeldPolicy {
    let mut policy = BufferPolicy::default();
    change(&mut policy);
    HeldPolicy::own(policy).unwrap()
}

fn policy_with(name: &str, value: &str) -> crate::Result<BufferPolicy> {
    environment::policy(&|asked| (asked == name).then(|| OsString::from(value)))
}

#[test]
fn a_variable_is_taken_as_written_or_refused_by_name() {
    let device = policy_with("TENON_DEVICE_BUFFER_GROWTH_FACTOR", " 4 ").unwrap();
    assert_eq!(device, BufferPolicy { device_growth_factor: 4.0, ..Default::default() });
    for (name, value) in
        [("TENON_BUFFER_SHRINK_DELAY", ""), ("TENON_RESTRICT_PINNED_MEMORY", "Off")]
    {
        assert_eq!(policy_with(name, value).unwrap(), BufferPolicy::default());
    }
    for (name, values) in [
        ("TENON_BUFFER_GROWTH_FACTOR", ["0.9", "4.1", "2x"]),
        ("TENON_HOST_BUFFER_GROWTH_FACTOR", ["nan", "inf", " "]),
        ("TENON_BUFFER_SHRINK_THRESHOLD", ["-0.1", "1.1", "half"]),
        ("TENON_BUFFER_SHRINK_DELAY", ["0", "-1", "1.5"]),
        ("TENON_RESTRICT_PINNED_MEMORY", ["2", "ture", "1x"]),
    ] {
        for value in values {
            let message = policy_with(name, value).unwrap_err().to_string();
            assert!(message.starts_with(&format!("{name} is {value:?}; expected")), "{message}");
        }
    }
}

#[test]
fn each_kind_of_memory_grows_by_its_factor_up_to_the_limit() {
    let policy =
        held(|policy| (policy.host_growth_factor, policy.device_growth_factor) = (2.0, 3.0));
    let kinds = [(MemoryKind::Host, 200), (MemoryKind::Pinned, 200), (MemoryKind::Device, 300)];
    for (kind, grown) in kinds {
        let mut sizing = Sizing::new(policy, kind, Shrinking::Never);
        assert_eq!(sizing.next_capacity(100, 101), grown);
        assert_eq!(sizing.next_capacity(usize::MAX - 1, usize::MAX), usize::MAX);
        sizing.limit = 150;
        assert_eq!(sizing.next_capacity(100, 101), 150);
    }
}

#[test]
fn a_child_counts_in_its_parent_and_releases_only_its_own() {
    let parent = Heap::for_tests();
    let children = [parent.child(None).unwrap(), parent.child(None).unwrap()];
    let idle = children.each_ref().map(|child| Idle::new(&child.account));
    idle[0].put(Buffer::zeroed(&children[0], 100).unwrap());
    idle[1].put(Buffer::zeroed(&children[1], 20).unwrap());
    let live = |heap: &Heap| heap.account.statistics(MemoryKind::Host).live_bytes;
    assert_eq!([&parent, &children[0], &children[1]].map(live), [120, 100, 20]);
    children[0].account.release_unused();
    assert_eq!(live(&parent), 20);
    parent.account.release_unused();
    assert_eq!(live(&parent), 0);
}

#[test]
#[cfg(target_os = "linux")]
#[cfg_attr(emulated, ignore = "an emulator's pages are not the system's")]
fn pages_are_resident_up_to_the_largest_use_and_not_far_beyond() {
    const MB: usize = 1 << 20;
    let resident = |start: *mut u8, size: usize| {
        let mut pages = vec![0_u8; size / allocator::page_size()];
        // SAFETY: there is a byte for each page of the range.
        assert_eq!(unsafe { libc::mincore(start.cast(), size, pages.as_mut_ptr()) }, 0);
        pages.iter().filter(|&page| page & 1 == 1).count() * allocator::page_size()
    };
    let heap = Heap::for_tests();
    let mut block = Elastic::new(held(|policy| policy.host_growth_factor = 4.0));
    block.reserve(&heap, 4 * MB).unwrap();
    for size in [6 * MB, 10 * MB] {
        let start = block.fit(&heap, size).unwrap();
        assert_eq!(block.capacity(), 16 * MB);
        assert_eq!([resident(start, size), resident(start, 16 * MB)], [size; 2]);
    }
    assert_eq!(heap.account.statistics(MemoryKind::Host).peak_bytes, 16 * MB);
}
