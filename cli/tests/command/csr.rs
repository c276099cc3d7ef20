use tenon::Context;
use tenon::formats::{Access, csr};

use crate::support::{Folder, assert_contains};

fn indices(folder: &Folder) -> Vec<i32> {
    let graph = csr::load(&Context::shared().unwrap(), &folder.path("graph"), Access::Read);
    graph.unwrap().indices().to_vec().unwrap()
}

#[test]
fn an_edge_list_becomes_a_folder_that_loads_by_mmap() {
    let folder = Folder::new();
    folder.write("edges.csv", "to;from\n2;0\n1;0\n");
    assert_eq!(
        folder.succeeds("csr edges.csv --output graph"),
        "read   text separated by ';', with edges from line 2; \
         sources in column 1 (\"from\"), targets in column 0 (\"to\"); directed\n\
         nodes  3\n\
         edges  2\n\
         saved  graph/indptr.npy: int64 [4]\n\
         saved  graph/indices.npy: int32 [2]\n"
    );
    assert_eq!(indices(&folder), [1, 2]);
    assert_eq!(folder.succeeds("csr edges.csv -o graph --quiet --no-sort --undirected"), "");
    assert_eq!(indices(&folder), [2, 1, 0, 0]);
}

#[test]
fn each_option_reaches_the_library() {
    let folder = Folder::new();
    folder.write("edges", "1\t2\n! note\n5\t0.5\tb\ta\n6\t2\tb\ta\n");
    let summary = folder.succeeds(
        "csr edges -o graph --skip-lines 1 --comment-marks ! --separator tab --no-header \
         --source-column 3 --target-column 2 --weight-column 1 --time-column 0 --renumber \
         --bipartite --deduplicate --number-edges --int64 --threads 1",
    );
    for phrase in
        ["bipartite", "indices.npy: int64 [1]", "weights", "times.npy", "edge_ids", "node_names"]
    {
        assert_contains(&summary, phrase);
    }
    folder.write("edges", "% sym unweighted\n0 1\n1 2\n");
    let summary = folder.succeeds("csr edges -o graph --directed --header --node-count 9");
    assert_contains(&summary, "nodes  9\nedges  1\n");
}

#[test]
fn a_failure_names_the_line_and_the_flag_and_keeps_the_old_graph() {
    let folder = Folder::new();
    folder.write("edges", "0 1\n");
    folder.succeeds("csr edges -o graph");
    folder.fails("csr edges -o edges", "expected --output to be a folder");
    folder.fails("csr absent -o graph", "absent: cannot read it");
    folder.write("edges", "0 1\n1 ann\n");
    folder.fails("csr edges -o graph", "edges: line 2: the target is \"ann\"");
    folder.fails("csr edges -o graph", "specify --renumber");
    assert_eq!(indices(&folder), [1]);
}

#[test]
fn a_long_read_shows_progress() {
    let folder = Folder::new();
    folder.write("edges", "123 456\n".repeat(600_000));
    let output = folder.command("csr edges -o graph").output().unwrap();
    let progress = String::from_utf8(output.stderr).unwrap();
    assert_contains(&progress, "% of 4.8 MB\nbuilding the graph\nsaving\n");
    assert_eq!(folder.succeeds("csr edges -o graph -q"), "");
}
