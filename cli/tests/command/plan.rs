use crate::encoding::{model, node};
use crate::support::{Folder, assert_contains, input, output};

fn folder() -> Folder {
    let folder = Folder::new();
    let graph = [
        node("Exp", &["x"], "a<b", &[]),
        node("Tanh", &["x"], "c", &[]),
        node("Add", &["a<b", "c"], "y", &[]),
        input("x", &[-1, 16]),
        output("y"),
    ];
    folder.write("fork.onnx", model(&graph));
    folder
}

#[test]
fn plan_prints_the_peak_and_draws_the_map() {
    let folder = folder();
    let printed = folder.succeeds("plan fork.onnx --no-fusion --shape 10,16 --output plan.svg");
    assert_contains(&printed, "kernel calls  3\npeak          1280 bytes\nlower bound   1280");
    let picture = String::from_utf8(folder.read("plan.svg")).unwrap();
    assert_contains(&picture, "<title>a&lt;b: 640 bytes at offset ");
    assert_contains(&folder.succeeds("plan fork.onnx --no-fusion"), "peak          128 bytes");
}

#[test]
fn plan_passes_its_options_on() {
    let folder = folder();
    folder.succeeds("plan fork.onnx --parallel --wrap-around --threads 2 -o plan.svg");
    assert_contains(&String::from_utf8(folder.read("plan.svg")).unwrap(), "side by side");
    assert_contains(&folder.succeeds("plan scale.onnx"), "peak          0 bytes");
    assert!(!folder.succeeds("plan scale.onnx --plan-weights").contains("peak          0 bytes"));
}

#[test]
fn plan_names_a_bad_shape_or_path() {
    let folder = folder();
    folder.fails("plan fork.onnx --shape 10,3", "input \"x\" is float32 [10, 3]");
    folder.fails("plan fork.onnx -o absent/plan.svg", "absent/plan.svg: cannot write it");
}
