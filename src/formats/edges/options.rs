//! What a caller may say about an edge list.

use crate::error::{Result, ensure};
use crate::tensor::DType;

/// How [`read`](super::read) works. Start from `default()` and set fields. What is `None` is
/// worked out from the file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadOptions {
    /// One ASCII character. A space stands for any run of spaces and tabs.
    pub separator: Option<String>,
    /// Each of these characters begins a comment. By default they are `#`, `%` and the pair `//`.
    pub comment_marks: Option<String>,
    /// Lines to pass over at the start, whatever they hold.
    pub skip_lines: usize,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// A name in the header, or else a position that counts from 0. It needs `target_column`.
    pub source_column: Option<String>,
    /// As `source_column`.
    pub target_column: Option<String>,
    /// Where the edges' weights are. Without it, the graph has none.
    pub weight_column: Option<String>,
    /// Where the edges' times are, as whole numbers. Without it, the graph has none.
    pub time_column: Option<String>,
    /// Stores each edge in both directions. By default, only if the file declares symmetry.
    pub undirected: Option<bool>,
    /// Takes sources and targets for two kinds of node, even if the file does not declare it.
    pub bipartite: bool,
    /// Numbers the nodes from 0, in ascending order of their ids, which may then be text too.
    pub renumber: bool,
    /// By default a matrix's declared size, or else the largest id plus one.
    pub node_count: Option<usize>,
    /// int32 or int64, for `indices`. By default the smallest that holds every column.
    pub index_dtype: Option<DType>,
    /// Puts each row's neighbours in ascending order, and not that of the file. On by default.
    pub sort_rows: bool,
    /// Keeps only the first of the edges from one node to another. It needs `sort_rows`.
    pub deduplicate: bool,
    /// Gives each edge its position among the file's edges as its id.
    pub number_edges: bool,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            separator: None,
            comment_marks: None,
            skip_lines: 0,
            header: None,
            source_column: None,
            target_column: None,
            weight_column: None,
            time_column: None,
            undirected: None,
            bipartite: false,
            renumber: false,
            node_count: None,
            index_dtype: None,
            sort_rows: true,
            deduplicate: false,
            number_edges: false,
        }
    }
}

impl ReadOptions {
    /// Finds what is wrong whatever the file, before minutes are spent on reading it.
    pub(super) fn check(&self) -> Result<()> {
        let is_usable = |byte: u8| byte.is_ascii() && !b"\0\r\n\"0123456789".contains(&byte);
        if let Some(separator) = &self.separator {
            ensure!(
                separator.len() == 1 && separator.bytes().all(is_usable),
                InvalidArgument,
                "`separator` is {separator:?}; expected one ASCII character, and no digit or quote"
            );
        }
        if let Some(marks) = &self.comment_marks {
            ensure!(
                marks.bytes().all(|mark| is_usable(mark) && mark.is_ascii_graphic()),
                InvalidArgument,
                "`comment_marks` is {marks:?}; expected ASCII, and no digit, quote or blank"
            );
        }
        ensure!(
            self.source_column.is_some() == self.target_column.is_some(),
            InvalidArgument,
            "only one of `source_column` and `target_column` is given; expected both or neither"
        );
        ensure!(
            !(self.renumber && self.node_count.is_some()),
            InvalidArgument,
            "`renumber` is on and `node_count` is given; expected only one of them"
        );
        ensure!(
            self.sort_rows || !self.deduplicate,
            InvalidArgument,
            "`deduplicate` is on and `sort_rows` is off; expected sorted rows to find repeats in"
        );
        let dtype = self.index_dtype.unwrap_or(DType::I64);
        ensure!(
            matches!(dtype, DType::I32 | DType::I64),
            InvalidArgument,
            "`index_dtype` is {dtype}; expected int32 or int64"
        );
        Ok(())
    }

    /// The options that choose a column, with their names.
    pub(super) fn columns(&self) -> [(&'static str, Option<&str>); 4] {
        [
            ("source_column", self.source_column.as_deref()),
            ("target_column", self.target_column.as_deref()),
            ("weight_column", self.weight_column.as_deref()),
            ("time_column", self.time_column.as_deref()),
        ]
    }
}
