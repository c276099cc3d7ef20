use crate::encoding::{model, node};
use crate::support::{Folder, input, output};

#[test]
fn an_only_input_needs_no_name() {
    let folder = Folder::new();
    folder.write_array("lr=1.npy", &[2, 3], &[1.0, 1.0, 1.0, -1.0, 0.5, 2.0]);
    for (index, given) in ["--input x=lr=1.npy", "--input lr=1.npy", "lr=1.npy"].iter().enumerate()
    {
        let text = folder.succeeds(&format!("run scale.onnx {given} --output new/{index}"));
        assert_eq!(text, format!("y: float32 [2, 3] -> new/{index}/y.npy\n"));
        let expected = (vec![2, 3], vec![1.0, 2.0, 3.0, -1.0, 1.0, 6.0]);
        assert_eq!(folder.read_array(&format!("new/{index}/y.npy")), expected);
    }
}

#[test]
fn a_paddle_model_is_a_file_or_a_folder_and_its_parameters_may_be_named() {
    let folder = Folder::new();
    let parameters = |factors: [f32; 3]| {
        let header = [4, 0, 0, 0, 8, 5, 16, 3];
        [&[0; 16][..], &header, &factors.map(f32::to_le_bytes).concat()].concat()
    };
    folder.write("scale.json", include_str!("../../../tests/c/paddle_scale.json"));
    folder.write("scale.pdiparams", parameters([1.0, 2.0, 3.0]));
    folder.write("halves", parameters([0.5; 3]));
    folder.write_array("x.npy", &[1, 3], &[2.0; 3]);
    for (model, expected) in [
        ("scale.json", [2.0, 4.0, 6.0]),
        (". --parameters halves", [1.0; 3]),
        (".", [2.0, 4.0, 6.0]),
    ] {
        folder.succeeds(&format!("run {model} x.npy --output out"));
        assert_eq!(folder.read_array("out/y.npy").1, expected);
    }
    assert!(folder.succeeds("info scale.json").contains("float32 [?, 3]"));
    folder.fails("run scale.json x.npy --parameters x.npy", "x.npy: it is an npy file");
}

#[test]
fn outputs_get_safe_and_distinct_files_inside_the_folder() {
    let folder = Folder::new();
    let long = "é".repeat(300);
    let names = ["a/b", "a_b", "A_B", "../up", "/root", &long];
    let mut graph = vec![input("x", &[1]), input("step", &[1])];
    for (previous, name) in ["x"].iter().chain(&names).zip(names) {
        graph.extend([node("Add", &[previous, "step"], name, &[]), output(name)]);
    }
    folder.write("count.onnx", model(&graph));
    folder.write_array("x.npy", &[1], &[10.0]);
    folder.write_array("step.npy", &[1], &[1.0]);
    folder.succeeds("run count.onnx -i step=step.npy -i x=x.npy -o out --threads 2");

    let stems = ["a_b-3", "a_b", "A_B-2", "_._up", "_root", &long[..200]];
    for (count, stem) in (11_u8..).zip(stems) {
        assert_eq!(folder.read_array(&format!("out/{stem}.npy")).1, [f32::from(count)]);
    }
    folder.fails("run count.onnx x.npy", "needs NAME= in front");
    folder.fails("run count.onnx x=x.npy", "step");
}

#[test]
fn top_ranks_each_item_with_labels_from_either_kind_of_file() {
    let folder = Folder::new();
    // The first row becomes the logarithms of 1, 6 and 3, and the second one probabilities.
    folder.write_array("x.npy", &[2, 3], &[0.0, 6_f32.ln() / 2.0, 3_f32.ln() / 3.0, 0.7, 0.0, 0.1]);
    folder.write("labels.txt", "\u{feff}ant\r\nbee\r\ncat, tabby\r\n\r\n");
    folder.write("config.json", r#"{"id2label": {"2": "cat, tabby", "0": "ant", "1": "bee"}}"#);
    for labels in ["labels.txt", "config.json"] {
        assert_eq!(
            folder.succeeds(&format!("run scale.onnx x.npy --top 2 --labels {labels}")),
            "item 0\n 60.00%     1  bee\n 30.00%     2  cat, tabby\n\
             item 1\n 70.00%     0  ant\n 30.00%     2  cat, tabby\n"
        );
    }
    assert_eq!(folder.succeeds("run scale.onnx x.npy --top 5").lines().count(), 8);
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    folder.write_array("x.npy", &[1, 3], &[0.0; 3]);
    folder.write_array("wide.npy", &[1, 4], &[0.0; 4]);
    folder.write_array("nan.npy", &[1, 3], &[f32::NAN; 3]);
    folder.write("two.txt", "ant\nbee\n");
    folder.write("config.json", "{}");
    for (arguments, phrase) in [
        ("-i z=x.npy", "the model has no input \"z\"; its inputs are [\"x\"]"),
        ("-i x.npy -i x=x.npy", "input \"x\" is given twice"),
        ("absent.npy", "absent.npy: cannot read it"),
        ("wide.npy", "[1, 4]"),
        ("x.npy --threads 0", "threads is 0"),
        ("x.npy --mean 0.5", "no input is a photo"),
        ("x.npy --output x.npy", "cannot make the folder x.npy"),
        ("x.npy --labels two.txt", "--top"),
        ("x.npy --top 1 --labels two.txt", "there are 2 labels, but the model scores 3 classes"),
        ("x.npy --top 1 --labels config.json", "config.json: missing field `id2label`"),
        ("nan.npy --top 1", "holds NaN"),
    ] {
        folder.fails(&format!("run scale.onnx {arguments}"), phrase);
    }
}
