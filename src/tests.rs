//! What the safe interface promises, where the C API cannot show it.

use std::fs;
use std::sync::Arc;

use crate::formats::{Access, npy};
use crate::schedule::{ForwardOptions, Training};
use crate::train::AdamOptions;
use crate::*;

fn floats(values: &[f32]) -> Result<Tensor> {
    Tensor::from_vec(&[values.len()], values.to_vec())
}

fn values(tensors: &TensorMap) -> Result<Vec<Vec<f32>>> {
    let context = Context::shared()?;
    tensors.iter().map(|(_, tensor)| tensor.cast(&context, DType::F32)?.to_vec()).collect()
}

/// `loss = sum(w * x)`.
fn weighted_sum() -> Result<Graph> {
    let mut graph = Graph::new(17)?;
    graph.add_input(ValueInfo::fixed("x", DType::F32, &[2]))?;
    graph.add_constant("w", floats(&[1.0, 2.0])?)?;
    graph.add_node(Node::new("Mul", &["w", "x"], &["terms"]))?;
    graph.add_node(Node::new("ReduceSum", &["terms"], &["loss"]))?;
    graph.add_output(ValueInfo::new("loss", None, None))?;
    Ok(graph)
}

fn trainer(graph: &Graph) -> Result<Scheduler> {
    let options = SchedulerOptions { training: Some(Training::default()), ..Default::default() };
    Scheduler::new(&Context::shared()?, graph, &options)
}

#[test]
fn a_file_that_was_read_is_free_to_change() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    npy::save(&path, &floats(&[1.0, 2.0])?)?;
    let tensor = npy::load(&Context::shared()?, &path, Access::default())?;
    fs::write(&path, b"").unwrap();
    assert_eq!(tensor.as_slice(), Some(&[1.0_f32, 2.0][..]));
    Ok(())
}

#[test]
fn training_changes_no_tensor_that_the_caller_holds() -> Result<()> {
    let graph = weighted_sum()?;
    let (mut scheduler, mut adam) = (trainer(&graph)?, Optimizer::adam(AdamOptions::default())?);
    let mut held = Vec::new();
    for step in 1..4 {
        let inputs = TensorMap::from_iter([("x", floats(&[step as f32, 1.0])?)]);
        let outputs = scheduler.forward(&inputs, ForwardOptions::default())?;
        let gradients = scheduler.backward(&TensorMap::new())?;
        adam.step(&mut scheduler, &gradients)?;
        for tensors in [inputs, outputs, gradients, scheduler.weights()?, adam.state()?] {
            held.push((values(&tensors)?, tensors));
        }
    }
    for (before, tensors) in held {
        assert_eq!(values(&tensors)?, before);
    }
    assert_eq!(graph.constants()[0].1.to_vec::<f32>()?, [1.0, 2.0]);
    Ok(())
}

#[test]
fn an_input_can_be_neither_written_nor_freed_before_its_backward() -> Result<()> {
    let (mut scheduler, mut x) = (trainer(&weighted_sum()?)?, floats(&[3.0, 4.0])?);
    scheduler.forward(&TensorMap::from_iter([("x", x.clone())]), ForwardOptions::default())?;
    assert!(x.as_mut_slice::<f32>().is_none());
    drop(x);
    assert_eq!(values(&scheduler.backward(&TensorMap::new())?)?, [[3.0, 4.0]]);
    Ok(())
}

#[test]
fn a_graph_is_an_attribute_once_it_is_in_an_arc() -> Result<()> {
    let branch = |op_type| -> Result<Attribute> {
        let mut body = Graph::new(17)?;
        body.add_node(Node::new(op_type, &["x"], &["inner"]))?;
        body.add_output(ValueInfo::new("inner", None, None))?;
        Ok(Attribute::Graph(Arc::new(body)))
    };
    let mut graph = Graph::new(17)?;
    graph.add_input(ValueInfo::fixed("x", DType::F32, &[1]))?;
    graph.add_constant("flag", Tensor::from_vec(&[], vec![tensor::Bool(1)])?)?;
    let node = Node::new("If", &["flag"], &["y"]).with("then_branch", branch("Neg")?);
    graph.add_node(node.with("else_branch", branch("Abs")?))?;
    graph.add_output(ValueInfo::new("y", None, None))?;
    let session = Session::new(&Context::shared()?, &graph, &SessionOptions::default())?;
    assert_eq!(values(&session.run(&TensorMap::from_iter([("x", floats(&[2.0])?)]))?)?, [[-2.0]]);
    Ok(())
}

/// Rust's sizes reach past those of C, which are signed.
#[test]
fn the_largest_sizes_are_refused() -> Result<()> {
    let (context, most) = (Context::shared()?, usize::MAX);
    let changes: [fn(&mut conv::Problem); 7] = [
        |problem| problem.batch = usize::MAX,
        |problem| problem.channels = usize::MAX,
        |problem| problem.filters = usize::MAX,
        |problem| problem.padding = [[usize::MAX; 2]; 2],
        |problem| problem.stride = [usize::MAX; 2],
        |problem| problem.dilation = [usize::MAX; 2],
        |problem| problem.output = Some([usize::MAX; 2]),
    ];
    for change in changes {
        let mut problem = cuda::small_problem();
        change(&mut problem);
        assert!(conv::Plan::new(&context, &problem, &Default::default()).is_err(), "{problem:?}");
    }
    assert!(Tensor::zeros(&context, DType::U8, &[0, most]).is_err());
    assert!(Graph::new(17)?.add_input(ValueInfo::fixed("x", DType::U8, &[most])).is_err());
    assert!(Context::shared_on(device::Device::cuda(most)).is_err());
    Ok(())
}

/// `make test-cuda` runs these, on the emulator or on a GPU.
mod cuda {
    use std::ops::ControlFlow;

    use super::*;
    use crate::conv::{Arguments, Operator::Fprop, Plan, Problem};
    use crate::device::Device;
    use crate::formats::{csr, edges, safetensors};
    use crate::sampling::{BuildOptions, Csr, CsrOptions, EdgeData};

    pub fn small_problem() -> Problem {
        let (input, filter_size) = ([1; 2], [1; 2]);
        Problem { input, channels: 1, filters: 1, filter_size, ..Default::default() }
    }

    #[track_caller]
    fn assert_names_the_gpu<T>(outcome: Result<T>) {
        let error = outcome.err().expect("it was accepted");
        assert!(error.to_string().contains("cuda:0"), "{error}");
        assert_ne!(error.kind(), ErrorKind::Internal, "{error}");
    }

    #[test]
    #[ignore = "needs a CUDA driver"]
    fn work_for_the_cpu_refuses_a_gpus_context() -> Result<()> {
        let (gpu, path) = (&Context::shared_on(Device::cuda(0))?, "absent".as_ref());
        let (ids, pixel) = (Tensor::from_vec(&[1], vec![0_i64])?, pixel()?);
        assert_names_the_gpu(npy::load(gpu, path, Access::Read));
        assert_names_the_gpu(safetensors::load(gpu, path, Access::Read));
        assert_names_the_gpu(csr::load(gpu, path, Access::Read));
        let watcher = &mut |_| ControlFlow::Continue(());
        assert_names_the_gpu(edges::read(gpu, path, &Default::default(), watcher));
        assert_names_the_gpu(Csr::new(gpu, &ids, &ids, &CsrOptions::default()));
        assert_names_the_gpu(Csr::from_edges(gpu, &ids, &ids, &BuildOptions::default()));
        assert_names_the_gpu(SampleQueue::new(gpu, 1, 4096));
        assert_names_the_gpu(SampleQueue::attach(gpu, 1));
        assert_names_the_gpu(conv::reference(gpu, &small_problem(), Fprop, &pixel, &pixel));
        Ok(())
    }

    fn pixel() -> Result<Tensor> {
        Tensor::from_vec(&[1; 4], vec![1.0_f32])
    }

    #[test]
    #[ignore = "needs a CUDA driver"]
    fn work_for_the_cpu_refuses_a_gpus_tensor() -> Result<()> {
        let (cpu, gpu) = (&Context::shared()?, &Context::shared_on(Device::cuda(0))?);
        let ids = Tensor::from_vec(&[2], vec![0_i64; 2])?;
        let (far_ids, mut far) = (ids.copy(gpu)?.to_read_only(), floats(&[1.0, 2.0])?.copy(gpu)?);
        assert!(far.as_bytes().is_none() && far.as_mut_slice::<f32>().is_none());

        assert_names_the_gpu(Csr::new(cpu, &far_ids, &ids, &CsrOptions::default()));
        assert_names_the_gpu(Csr::from_edges(cpu, &ids, &far_ids, &BuildOptions::default()));
        let edge_data = EdgeData { weights: Some(far.clone()), ..Default::default() };
        let options = BuildOptions { edge_data, ..Default::default() };
        assert_names_the_gpu(Csr::from_edges(cpu, &ids, &ids, &options));

        let (problem, pixel, far_pixel) = (small_problem(), pixel()?, pixel()?.copy(gpu)?);
        let plan = Plan::new(cpu, &problem, &Default::default())?;
        assert_names_the_gpu(plan.run(&Arguments::new(&far_pixel, &pixel)));
        assert_names_the_gpu(plan.pack_weights(&far_pixel));
        assert_names_the_gpu(conv::reference(cpu, &problem, Fprop, &pixel, &far_pixel));

        let (mut graph, folder) = (weighted_sum()?, tempfile::tempdir().unwrap());
        let [x, w] = ["x", "w"].map(|name| TensorMap::from_iter([(name, far.clone())]));
        assert_names_the_gpu(npy::save(&folder.path().join("x"), &far));
        assert_names_the_gpu(safetensors::save(&folder.path().join("x"), &x));
        assert_names_the_gpu(graph.add_constant("c", far.clone()));
        assert_names_the_gpu(graph.replace_constants(&w));
        let node = Node::new("Constant", &[], &["c"]).with("value", Attribute::Tensor(far.clone()));
        assert_names_the_gpu(graph.add_node(node));

        let session = Session::new(cpu, &graph, &SessionOptions::default())?;
        assert_names_the_gpu(session.run(&x));
        assert_names_the_gpu(session.profile(&x));
        let mut scheduler = trainer(&graph)?;
        assert_names_the_gpu(scheduler.forward(&x, ForwardOptions::default()));
        // SAFETY: nothing else uses the tensor.
        assert_names_the_gpu(unsafe { scheduler.set_arena(Some(far)) });
        Ok(())
    }
}
