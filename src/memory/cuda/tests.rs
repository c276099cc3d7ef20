//! What only Rust reaches. `make test-cuda` runs these, on the emulator or on a GPU.

use crate::device::Device;
use crate::device::cuda::{CapturedGraph, DevicePtr, Gpu, Pinned, Stream};
use crate::memory::BufferPolicy;
use crate::tensor::{DeviceCopy, Layout};
use crate::{Context, ContextOptions, DType, ErrorKind, Result, Tensor};

fn context(index: usize, buffer_policy: Option<BufferPolicy>) -> Result<Context> {
    Context::new(ContextOptions {
        device: Device::cuda(index),
        buffer_policy,
        ..Default::default()
    })
}

/// Queues a kernel that turns three bytes into three floats.
unsafe fn widen(stream: &Stream, target: DevicePtr, source: DevicePtr) -> Result<()> {
    let layout = Layout::row_major(&[3]);
    // SAFETY: the caller vouches for both.
    unsafe {
        DeviceCopy::new((DType::F32, &layout), (DType::U8, &layout)).queue(stream, target, source)
    }
}

#[test]
#[ignore = "needs a CUDA driver"]
fn a_captured_graph_runs_at_each_replay_and_not_before() -> Result<()> {
    let context = context(0, None)?;
    let stream = context.stream()?;
    let source = Tensor::from_vec(&[3], vec![1_u8, 2, 3])?.copy(&context)?;
    let target = Tensor::zeros(&context, DType::F32, &[3])?;
    // SAFETY: both tensors outlive the graph's work, which each read of the target waits for.
    unsafe {
        let mut graph = CapturedGraph::capture(stream.gpu(), |stream| {
            widen(stream, target.write_on(stream)?, source.read_on(stream)?)?;
            stream.fill(source.write_on(stream)?, 9, 3)
        })?;
        assert_eq!(target.to_vec::<f32>()?, [0.0; 3]);
        for expected in [[1.0, 2.0, 3.0], [9.0; 3]] {
            target.write_on(stream)?;
            stream.time(|| graph.replay(stream))?;
            assert_eq!(target.to_vec::<f32>()?, expected);
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a CUDA driver"]
fn a_failed_capture_leaves_the_gpu_usable() -> Result<()> {
    let failure = CapturedGraph::capture(Gpu::get(0)?, Stream::synchronize).err().unwrap();
    assert!(failure.to_string().contains("CAPTURE_UNSUPPORTED"), "{failure}");
    assert_eq!(Tensor::zeros(&context(0, None)?, DType::U8, &[2])?.to_vec::<u8>()?, [0, 0]);
    Ok(())
}

#[test]
#[ignore = "needs a CUDA driver"]
fn an_elastic_block_follows_the_policy_for_devices() -> Result<()> {
    let policy = BufferPolicy { device_growth_factor: 2.0, shrink_delay: 2, ..Default::default() };
    let mut block = context(0, Some(policy))?.new_device_elastic()?;
    for (size, capacity) in [(1000, 1000), (1001, 2000), (10, 2000), (20, 20)] {
        block.fit(size)?;
        assert_eq!(block.capacity(), capacity);
    }
    assert_eq!(block.fit(1 << 50).unwrap_err().kind(), ErrorKind::OutOfMemory);
    block.fit(1).map(drop)
}

#[test]
#[ignore = "needs a CUDA driver"]
fn a_kernel_reads_host_memory_that_is_pinned_in_place() -> Result<()> {
    let (context, mut bytes) = (context(0, None)?, vec![4_u8, 5, 6]);
    let (stream, target) = (context.stream()?, Tensor::zeros(&context, DType::F32, &[3])?);
    // SAFETY: the bytes stay pinned until the read of the target has waited for the kernel.
    unsafe {
        let pinned = Pinned::register(stream.gpu(), bytes.as_mut_ptr(), 3)?;
        widen(stream, target.write_on(stream)?, pinned.address_on(stream.gpu())?)?;
        assert_eq!(target.to_vec::<f32>()?, [4.0, 5.0, 6.0]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a CUDA driver"]
fn a_kernel_reads_a_peers_memory_once_it_has_access() -> Result<()> {
    if !Device::cuda(0).can_access(Device::cuda(1)).unwrap_or(false) {
        eprintln!("skipped: it needs two GPUs with peer access");
        return Ok(());
    }
    let (own, peer) = (context(0, None)?, context(1, None)?);
    let (stream, values) = (own.stream()?, Tensor::from_vec(&[3], vec![7_u8, 8, 9])?);
    for make in [Tensor::zeros, Tensor::shareable_zeros] {
        let (source, target) =
            (make(&peer, DType::U8, &[3])?, Tensor::zeros(&own, DType::F32, &[3])?);
        assert!(source.read_on(stream).unwrap_err().to_string().contains("is on cuda:1"));
        source.device_buffer().unwrap().allow_access_from(stream.gpu())?;
        // SAFETY: both tensors are new, and have three elements.
        unsafe {
            source.copy_from(&peer, &values)?;
            widen(stream, target.write_on(stream)?, source.read_from_peer_on(stream)?)?;
        }
        drop(source);
        assert_eq!(target.to_vec::<f32>()?, [7.0, 8.0, 9.0]);
    }
    Ok(())
}

#[test]
#[ignore = "needs a CUDA driver"]
fn the_host_gets_no_address_of_a_gpus_tensor() -> Result<()> {
    let tensor = Tensor::zeros(&context(0, None)?, DType::U8, &[2])?;
    assert!(tensor.as_bytes().is_none() && tensor.as_slice::<u8>().is_none());
    let failure = crate::panic::catch(|| Ok(tensor.as_ptr())).unwrap_err();
    assert!(failure.to_string().contains("on cuda:0"), "{failure}");
    Ok(())
}
