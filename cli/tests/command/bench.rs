use serde_json::{Value, json};

use crate::encoding::{bytes, model, node, tensor};
use crate::support::{Folder, assert_contains, input, output};

/// A 3x3 convolution from 4 channels to 8, over images of any size.
fn folder_with_convolution() -> Folder {
    let folder = Folder::new();
    let graph = [
        node("Conv", &["x", "w"], "y", &[bytes(3, "the \"only\" layer")]),
        tensor("w", 1, &[8, 4, 3, 3], bytes(9, 0.5_f32.to_le_bytes().repeat(8 * 4 * 3 * 3))),
        input("x", &[-1, 4, -1, -1]),
        output("y"),
    ];
    folder.write("conv.onnx", model(&graph));
    folder
}

fn report(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.succeeds(&format!("bench {arguments} --runs 7 --json"))).unwrap()
}

#[test]
fn json_holds_the_times_and_the_profile() {
    let report =
        report(&folder_with_convolution(), "conv.onnx --shape 2,4,12,12 --threads 2 --profile");
    assert_eq!([&report["version"], &report["threads"], &report["runs"]], [1, 2, 7]);
    let number = |value: &Value| value.as_f64().unwrap();
    let times =
        ["min_ms", "p10_ms", "median_ms", "p90_ms", "max_ms"].map(|key| number(&report[key]));
    assert!(times[0] > 0.0 && times.is_sorted() && number(&report["load_ms"]) > 0.0, "{report}");

    let layers = report["layers"].as_array().unwrap();
    let shares: f64 = layers.iter().map(|layer| number(&layer["share"])).sum();
    assert!((shares - 1.0).abs() < 1e-9, "{report}");
    let conv = layers.iter().find(|layer| layer["op_type"] == "Conv").unwrap();
    assert_eq!(conv["name"], "the \"only\" layer");
    assert_eq!(conv["flops"], 2 * (2 * 10 * 10 * 8) * (4 * 3 * 3));
    let flops = number(&conv["gflops_per_second"]) * number(&conv["median_ms"]) * 1e6;
    assert!((flops / number(&conv["flops"]) - 1.0).abs() < 1e-9, "{conv}");
}

#[test]
fn shapes_come_from_the_model_an_option_or_a_file() {
    let folder = folder_with_convolution();
    folder.write_array("x.npy", &[2, 3], &[0.0; 6]);
    for (arguments, batch) in [("", 1), ("--shape x=5x3", 5), ("--input x.npy", 2)] {
        let report = report(&folder, &format!("scale.onnx {arguments}"));
        assert_eq!((&report["inputs"], report.get("layers")), (&json!({"x": [batch, 3]}), None));
    }
    folder.fails("bench conv.onnx", "float32 [?, 4, ?, ?]; give its sizes with --shape x=SIZES");
    folder.fails("bench scale.onnx --shape 1,three", "is not a list of sizes");
    folder.fails("bench scale.onnx --shape 9999999999,9999999999", "too large");
    folder.fails("bench scale.onnx --shape 1,3 --input x.npy", "given twice");
}

#[test]
fn the_table_has_a_row_for_each_layer() {
    let text =
        folder_with_convolution().succeeds("bench conv.onnx --shape 1,4,8,8 --runs 3 --profile");
    for phrase in ["GFLOP/s", "Conv", "the \"only\" layer", "x [1, 4, 8, 8]", "ms of 3 runs"] {
        assert_contains(&text, phrase);
    }
}

#[test]
fn the_winograd_budget_decides_the_kernel() {
    let folder = Folder::new();
    let graph = [
        node("Conv", &["x", "w"], "y", &[]),
        tensor("w", 1, &[64, 64, 3, 3], bytes(9, vec![0; 64 * 64 * 9 * size_of::<f32>()])),
        input("x", &[1, 64, 34, 34]),
        output("y"),
    ];
    folder.write("conv.onnx", model(&graph));
    for (budget, is_used) in [("0", false), ("64k", false), ("4M", true)] {
        let report = report(&folder, &format!("conv.onnx --profile --winograd-budget {budget}"));
        assert_eq!(report["layers"].to_string().contains("winograd"), is_used, "{report}");
    }
    folder.fails("bench conv.onnx --winograd-budget 1.5G", "expected a number of bytes");
}
