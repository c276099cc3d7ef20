use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tenon::formats::{Access, npy};
use tenon::{Context, Tensor};

use crate::encoding::{bytes, float_value, message, model, node, number, tensor};

/// A temporary folder to run the command in. Its `scale.onnx` computes `y = x * [1, 2, 3]`.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let factors = [1.0_f32, 2.0, 3.0].map(f32::to_le_bytes).concat();
        let graph = [
            node("Mul", &["x", "factors"], "y", &[]),
            tensor("factors", 1, &[3], bytes(9, factors)),
            input("x", &[-1, 3]),
            output("y"),
        ];
        folder.write("scale.onnx", model(&graph));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write_array(&self, name: &str, shape: &[usize], values: &[f32]) {
        npy::save(&self.path(name), &Tensor::from_vec(shape, values.to_vec()).unwrap()).unwrap();
    }

    pub fn read_array(&self, name: &str) -> (Vec<usize>, Vec<f32>) {
        let array = npy::load(&Context::shared().unwrap(), &self.path(name), Access::Read).unwrap();
        (array.shape().to_vec(), array.to_vec().unwrap())
    }

    /// The command, with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tenon"));
        command.current_dir(&self.0).args(line.split_whitespace());
        command
    }

    /// What a command prints, which must succeed without a word on stderr.
    #[track_caller]
    pub fn succeeds(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Checks that a command fails, without a panic, and says `phrase` on stderr alone.
    #[track_caller]
    pub fn fails(&self, line: &str, phrase: &str) {
        let output = self.command(line).output().unwrap();
        let refused = matches!(output.status.code(), Some(1 | 2)) && output.stdout.is_empty();
        assert!(refused, "{line}: {output:?}");
        assert_contains(&String::from_utf8(output.stderr).unwrap(), phrase);
    }
}

/// A float input of a model, with -1 for a size that may change.
pub fn input(name: &str, shape: &[i64]) -> Vec<u8> {
    float_value(11, name, &Vec::from_iter(shape.iter().map(|&size| number(1, size))))
}

pub fn output(name: &str) -> Vec<u8> {
    message(12, &[bytes(1, name)])
}

#[track_caller]
pub fn assert_contains(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
}
