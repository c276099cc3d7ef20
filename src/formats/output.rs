//! Writes files whole or not at all, and tensors in row-major order.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::error::{Result, error};
use crate::tensor::{Layout, StridedCopy, Tensor};

/// The most bytes of a strided tensor that are gathered at a time.
const GATHER_BYTES: usize = 1 << 20;

/// Saves a header followed by the elements of each tensor.
pub fn save(path: &Path, header: &[u8], tensors: &[&Tensor]) -> Result<()> {
    tensors.iter().try_for_each(|tensor| tensor.ensure_on_host("a tensor to save"))?;
    let saved = replace_file(path, |out| {
        out.write_all(header)?;
        tensors.iter().try_for_each(|tensor| write_elements(out, tensor))
    });
    saved.map_err(|cause| error!(Io, "{}: cannot write it: {cause}", path.display()))
}

fn replace_file(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // A symbolic link stays one, and the file that it points to is replaced.
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let old = fs::metadata(&target).ok();
    let is_replaceable = old.as_ref().is_none_or(|old| old.is_file());
    let Some(folder) = target.parent().filter(|_| is_replaceable) else {
        return Err(io::Error::other("it is a folder, pipe or device; expected a file"));
    };
    // Checked first because the next error would name the temporary file.
    fs::metadata(folder)?;
    // The umask narrows this mode, as it does that of any new file.
    let usual = Permissions::from_mode(0o666);
    let temporary =
        tempfile::Builder::new().prefix(".tenon-").permissions(usual).tempfile_in(folder)?;
    if let Some(old) = old {
        // Some file systems have no modes, which is no reason to fail.
        let _ = temporary.as_file().set_permissions(old.permissions());
    }
    let mut out = BufWriter::new(temporary.as_file());
    write(&mut out)?;
    // Without this, a crash soon after the rename could leave the name on an empty file.
    out.into_inner()?.sync_all()?;
    temporary.persist(&target)?;
    Ok(())
}

fn write_elements(out: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    if let Some(bytes) = tensor.as_bytes() {
        return out.write_all(bytes);
    }
    let size = tensor.element_count() * tensor.dtype().size();
    if size > GATHER_BYTES {
        return halves(tensor).iter().try_for_each(|half| write_elements(out, half));
    }
    let mut bytes = vec![0; size];
    let row_major = Layout::row_major(tensor.shape());
    let copy = StridedCopy::new(tensor.dtype(), &row_major, tensor.layout());
    // SAFETY: `bytes` is new and holds every element.
    unsafe { copy.run_here(bytes.as_mut_ptr(), tensor.as_ptr()) };
    out.write_all(&bytes)
}

/// Splits a tensor of several elements into the earlier and the later ones in row-major order.
fn halves(tensor: &Tensor) -> [Tensor; 2] {
    let axis = tensor.shape().iter().take_while(|&&size| size == 1).count();
    let (size, stride) = (tensor.shape()[axis], tensor.strides()[axis]);
    [0..size / 2, size / 2..size].map(|part| {
        let mut layout = tensor.layout().clone();
        layout.shape[axis] = part.len();
        tensor.view(layout, part.start as isize * stride)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_failed_save_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "old").unwrap();
        let failed = replace_file(&path, |out| {
            out.write_all(&[1; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(failed.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read(&path).unwrap(), b"old");
        for path in [folder.path().to_owned(), folder.path().join("absent/file"), "".into()] {
            let error = save(&path, b"new", &[]).unwrap_err();
            assert_eq!(error.kind(), crate::ErrorKind::Io);
            assert!(error.to_string().starts_with(&format!("{}: ", path.display())), "{error}");
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }

    #[test]
    fn new_files_get_the_usual_mode_and_old_ones_keep_their_mode_and_links() {
        let folder = tempfile::tempdir().unwrap();
        let [usual, saved, link] = ["usual", "saved", "link"].map(|name| folder.path().join(name));
        fs::write(&usual, "").unwrap();
        save(&saved, b"first", &[]).unwrap();
        assert_eq!(mode(&saved), mode(&usual));

        fs::set_permissions(&saved, Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink(&saved, &link).unwrap();
        save(&link, b"second", &[]).unwrap();
        assert!(link.is_symlink());
        assert_eq!((fs::read(&saved).unwrap(), mode(&saved)), (b"second".to_vec(), 0o640));
    }

    #[test]
    fn a_strided_tensor_larger_than_one_gather_is_written_in_order() {
        let (rows, columns) = (701, 997);
        let base = Tensor::from_vec(&[rows * columns], (0..(rows * columns) as i32).collect());
        let strides = [5, -1, rows as isize];
        let layout = Layout::checked(&[1, rows, columns], Some(&strides)).unwrap();
        let mut bytes = Vec::new();
        write_elements(&mut bytes, &base.unwrap().view(layout, rows as isize - 1)).unwrap();
        let expected = (0..rows).rev().flat_map(|r| (0..columns).map(move |c| c * rows + r));
        assert!(bytes.into_iter().eq(expected.flat_map(|value| (value as i32).to_le_bytes())));
    }
}
