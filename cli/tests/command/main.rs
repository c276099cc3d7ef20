//! Runs the built command as a user would.

mod bench;
mod csr;
mod photo;
mod plan;
mod run;
mod support;

#[path = "../../../src/formats/onnx/test_encoding.rs"]
#[allow(dead_code)]
mod encoding;

use encoding::{float_value, model, node};
use support::{Folder, assert_contains};

#[test]
fn info_describes_the_machine_and_honours_a_forced_isa() {
    let output = Folder::new().command("info").env("TENON_ISA", "portable").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    for phrase in [env!("CARGO_PKG_VERSION"), "portable (available: portable", "threads", "cpu:0"] {
        assert_contains(&text, phrase);
    }
    for (name, summary) in tenon::passes() {
        assert_contains(&text, &format!("{name}: {summary}"));
    }
    let listed = text.split_once("\noperators").unwrap().1.split(',').map(str::trim);
    assert!(listed.eq(tenon::operators()), "{text}");
}

#[test]
fn info_describes_a_model() {
    assert_eq!(
        Folder::new().succeeds("info scale.onnx"),
        "inputs     x: float32 [?, 3]\n\
         outputs    y: any dtype of any shape\n\
         weights    3 values, 0.0 MB\n\
         operators  Mul (1)\n"
    );
}

#[test]
fn each_subcommand_names_a_bad_model_and_its_fault() {
    let folder = Folder::new();
    let nodes = [node("Unheard", &["x"], "h", &[]), node("Unseen", &["h"], "y", &[])];
    folder.write("odd.onnx", model(&[nodes.concat(), float_value(11, "x", &[])]));
    folder.write("short.onnx", &folder.read("scale.onnx")[..30]);
    for subcommand in ["info", "run", "bench", "plan"] {
        folder.fails(&format!("{subcommand} absent.onnx"), "absent.onnx: cannot read it");
        folder.fails(&format!("{subcommand} short.onnx"), "short.onnx: it is truncated");
        folder.fails(&format!("{subcommand} odd.onnx"), "Unheard");
        folder.fails(&format!("{subcommand} odd.onnx"), "Unseen");
    }
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let folder = Folder::new();
    folder.write_array("x.npy", &[1, 3], &[1.0; 3]);
    for line in ["info", "bench scale.onnx --runs 1 --json", "run scale.onnx x.npy -o out", "-h"] {
        let (_, writer) = std::io::pipe().unwrap();
        let output = folder.command(line).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
    assert!(folder.path("out/y.npy").exists());
}
