//! What the first comment of a Matrix Market, KONECT or SNAP file says about its graph.

use super::dialect::shown;
use crate::error::{Result, bail, ensure};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Unknown,
    MatrixMarket,
    Konect,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Declared {
    pub origin: Origin,
    pub is_symmetric: bool,
    pub is_bipartite: bool,
    pub matrix: Option<Matrix>,
}

/// The first row of a Matrix Market file.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub shape: [usize; 2],
    pub entries: usize,
}

impl Declared {
    pub fn of_first_line(line: &[u8]) -> Result<Self> {
        let line = String::from_utf8_lossy(line).to_ascii_lowercase();
        let line = line.trim_start_matches([' ', '\t', '"']);
        let words = line.split(|letter: char| !letter.is_ascii_alphabetic() && letter != '-');
        let words = Vec::from_iter(words.filter(|word| !word.is_empty()).take(6));
        let of = |origin, is_symmetric| Self { origin, is_symmetric, ..Self::default() };
        Ok(match (line.as_bytes().first(), &words[..]) {
            (Some(b'%'), ["matrixmarket", banner @ ..]) => {
                of(Origin::MatrixMarket, is_symmetric_matrix(banner)?)
            }
            (Some(b'%'), [kind @ ("sym" | "asym"), ..]) => of(Origin::Konect, *kind == "sym"),
            (Some(b'%'), ["bip", ..]) => Self { is_bipartite: true, ..of(Origin::Konect, false) },
            (Some(b'#'), ["undirected", "graph", ..]) => of(Origin::Unknown, true),
            _ => Self::default(),
        })
    }

    pub fn set_matrix(&mut self, fields: &[&[u8]]) -> Result<()> {
        let count =
            |field: &&[u8]| str::from_utf8(field).ok()?.parse::<i64>().ok()?.try_into().ok();
        let Some(&[rows, columns, entries]) =
            Option::<Vec<_>>::from_iter(fields.iter().map(count)).as_deref()
        else {
            let found = shown(&fields.join(&b' '));
            bail!(InvalidData, "it is {found}; expected the counts of rows, columns and entries");
        };
        ensure!(
            rows == columns || !self.is_symmetric,
            InvalidData,
            "the matrix is {rows} x {columns}; expected a symmetric one to be square"
        );
        self.is_bipartite = rows != columns;
        self.matrix = Some(Matrix { shape: [rows, columns], entries });
        Ok(())
    }
}

fn is_symmetric_matrix(banner: &[&str]) -> Result<bool> {
    match banner {
        ["matrix", "coordinate", _, "general", ..] => Ok(false),
        ["matrix", "coordinate", _, "symmetric" | "skew-symmetric" | "hermitian", ..] => Ok(true),
        ["matrix", "array", ..] => {
            bail!(Unsupported, "it is a dense Matrix Market array; expected the coordinate format")
        }
        _ => bail!(
            InvalidData,
            "its Matrix Market banner says {:?}; expected \"matrix coordinate\", a type and a symmetry",
            banner.join(" ")
        ),
    }
}
