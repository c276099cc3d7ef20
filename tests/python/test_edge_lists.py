"""Edge lists as people have them."""

import gzip
import io
import os
import threading

import numpy as np
import pytest
from test_process import assert_quiet_success

import tenon

EDGES = [(0, 3), (2, 1), (2, 10), (10, 0)]


def lines(pattern, top=""):
    """EDGES out of order, with `n` for the number of the row."""
    rows = enumerate(EDGES[index] for index in (2, 0, 3, 1))
    return top + "".join(pattern.format(s, t, n=n) + "\n" for n, (s, t) in rows)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def edges_of(csr):
    sources = np.repeat(np.arange(csr.row_count), np.diff(csr.indptr))
    return list(zip(sources.tolist(), csr.indices.tolist()))


def named_edges(csr):
    names = csr.node_names or csr.node_ids.tolist()
    return [(names[source], names[target]) for source, target in edges_of(csr)]


@pytest.fixture
def read(tmp_path):
    def read(contents, **options):
        path = tmp_path / "edges"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tenon.Csr.read_edges(path, **options)

    return read


SNAP = "# Directed graph (each unordered pair of nodes is saved once): a.txt\n# Nodes: 5 Edges: 4\n"
CSV = lines("{},{}", "source,target\n")
SAME_GRAPH = {
    "snap": lines("{}\t{}", SNAP + "# FromNodeId\tToNodeId\n"),
    "snap with times": lines("{} {} 108204096{n}"),
    "konect": lines("{} {} 1 {n}", "% asym unweighted\n% 4 5 5\n") + "\n",
    "ogb": gzip.compress(lines("{},{}").encode()),
    "gzip in two members": gzip.compress(CSV[:17].encode()) + gzip.compress(CSV[17:].encode()),
    "matrix market": "%%MatrixMarket matrix coordinate real general\n% note\n\n11 11 4\n"
    + "".join(f"{s + 1} {t + 1} -0.5\n" for s, t in EDGES),
    "networkx": lines("{} {} {{'weight': {n}, 'colour': 'red'}}"),
    "numpy floats": lines("{:.18e} {:.18e}"),
    "numpy header": lines("{1} {0}", "# dst src\n"),
    "three decimals": lines("{:.3f},{:.3f}"),
    "decimal commas": lines("{},0;{},0;0,5"),
    "aligned": lines("{:6}{:6} "),
    "spaces and tabs": "0\t3\n2 1\n2 \t10\n10\t\t0",
    "comma and space": lines("{}, {}"),
    "pipes": lines("| {} | {} |", "| from | to |\n"),
    "quotes": lines('"{}","{}"', '"a","b"\n'),
    "single quotes": lines("'{}','{}'"),
    "comments": lines("{},{} # a note, or two\n// more\n  % more", "// top\n"),
    "empty rows": lines("{};{}\n;\n", "\n;\n"),
    "empty columns": lines(",{},,{},", ",,,,\n,from,,to,\n"),
    "titles": lines("{},{}", "Friends of 2024,\nExported on 2024-01-31\n,\nuser,friend\n"),
    "title without header": lines("{} {}", "My graph of the year\n\n"),
    "title with a count": lines("{},{},1", "Rows:,4\nsource,target,weight\n"),
    "names with spaces": lines("{} {}", "node 1 node 2\n"),
    "sep line": lines("{}:{}", "sep=:\n"),
    "pandas index": lines("{n},{},{}", ",u,i\n"),
    "pandas without names": lines("{n},{},{}", ",0,1\n"),
    "gephi": lines("{n},{1},{0},Directed,1.5", "Id,Target,Source,Type,Weight\n"),
    "ratings": lines("{},{},4.5,{n}", "userId,movieId,rating,timestamp\n"),
    "remarks": lines("{},{},checked", "user,item,remarks\n"),
    "date first": lines("2024-01-02 10:00,{},{}", "Date,buyer,seller\n"),
    "notes": lines('{},{},"a, ""b""\n7,7,c"', "from,to,note\n"),
    "joined files": CSV[:23] + "\ufeffsource,target\n" + CSV[23:],
    "latin-1 header": lines("{};{}", "départ;arrivée\n").encode("latin-1"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "utf-8 mark": lines("{},{}").encode("utf-8-sig"),
    "utf-16": lines("{}\t{}\r").encode("utf-16"),
    "utf-16 big-endian, gzipped": gzip.compress(("\ufeff" + CSV).encode("utf-16-be")),
    "npy rows": npy(np.array(EDGES, np.uint8)),
    "npy columns": npy(np.array(EDGES).T.copy()),
    "npy in fortran order": npy(np.array(EDGES, ">i4").T),
    "npy floats, gzipped": gzip.compress(npy(np.c_[EDGES, [0.5] * 4])),
}


@pytest.mark.parametrize("name", SAME_GRAPH)
def test_each_way_of_writing_a_graph_gives_that_graph(read, name):
    csr = read(SAME_GRAPH[name])
    assert (edges_of(csr), csr.row_count, csr.column_count) == (EDGES, 11, 11)
    assert csr.weights is csr.times is csr.edge_ids is csr.node_ids is csr.node_names is None
    assert named_edges(read(SAME_GRAPH[name], renumber=True)) == EDGES


MARKET = "%%MatrixMarket matrix coordinate pattern "


@pytest.mark.parametrize(
    "text",
    [
        MARKET + "symmetric\n3 3 2\n3 2\n2 2\n",
        "% sym unweighted\n2 1\n1 1\n",
        "# Undirected graph: a.txt\n2\t1\n1\t1\n",
    ],
)
def test_declared_symmetry_is_followed_unless_it_is_overruled(read, text):
    assert edges_of(read(text)) == [(1, 1), (1, 2), (2, 1)]
    assert edges_of(read(text, undirected=False)) == [(1, 1), (2, 1)]


def test_a_matrix_has_its_declared_size(read):
    for size, shape in [("5 5", (5, 5)), ("2 7", (2, 7))]:
        csr = read(f"{MARKET}general\n{size} 1\n1 2\n")
        assert (csr.row_count, csr.column_count, edges_of(csr)) == (*shape, [(0, 1)])
    assert read(MARKET + "general\n4 4 0\n").node_count == 4


def test_two_kinds_of_node_are_kept_apart(read):
    for text, options in [("% bip unweighted\n", {}), ("", {"bipartite": True})]:
        csr = read(text + "1 1\n1 5\n", **options)
        assert (csr.row_count, csr.column_count) == (2, 6)
        csr = read(text + "1 1\n1 5\n", renumber=True, undirected=True, **options)
        assert csr.node_ids.tolist() == [1, 1, 5]
        assert edges_of(csr) == [(0, 1), (0, 2), (1, 0), (2, 0)]


def test_options_for_the_graph(read):
    text = "from;to;w;t\n1;2;0,5;-3\n1;0;2;1.5e3\n1;2;4;9\n"
    csr = read(text, weight_column="W", time_column=3, number_edges=True, deduplicate=True)
    assert edges_of(csr) == [(1, 0), (1, 2)]
    assert [a.tolist() for a in (csr.weights, csr.times, csr.edge_ids)] == [
        [2, 0.5],
        [1500, -3],
        [1, 0],
    ]
    csr = read(text, sort_rows=False, index_dtype="int64", node_count=9)
    assert (csr.indices.tolist(), csr.indices.dtype, csr.node_count) == ([2, 0, 2], np.int64, 9)
    assert edges_of(read("0 1\n", undirected=True)) == [(0, 1), (1, 0)]
    csr = read(
        npy(np.array([[7, 0.25, 1, 0]])),
        source_column=3,
        target_column=2,
        weight_column=1,
        time_column=0,
    )
    assert (edges_of(csr), csr.weights.tolist(), csr.times.tolist()) == ([(0, 1)], [0.25], [7])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("9000000000000 5\n5 70\n", [(5, 70), (9000000000000, 5)]),
        ("from,to\nZoë,Al B\nAl B,007\n", [("Al B", "007"), ("Zoë", "Al B")]),
        ('ann\t"b, ""c"""\nann\t1.0\n', [("ann", "1.0"), ("ann", 'b, "c"')]),
        ("a,b\nann,bob\nbob,a\n", [("a", "b"), ("ann", "bob"), ("bob", "a")]),
        ("who,whom,count\nann,bob,3\n", [("ann", "bob")]),
        ("from,to\nFlat 1 2 a,Flat 3 4 b\n", [("Flat 1 2 a", "Flat 3 4 b")]),
        ("ann,bob,\nbob,cy,1\ncy,ann,2\n", [("ann", "bob"), ("bob", "cy"), ("cy", "ann")]),
        ("{a} {b} {}\n{b} {a} {}\n", [("{a}", "{b}"), ("{b}", "{a}")]),
        ("10 9\n9 x\n10 -1\n", [("9", "x"), ("10", "9"), ("10", "-1")]),
    ],
)
def test_sparse_and_text_ids_are_renumbered_and_saved(read, tmp_path, text, expected):
    csr = read(text, renumber=True)
    assert named_edges(csr) == expected
    assert csr.node_count == len({node for edge in expected for node in edge})
    csr.save(tmp_path / "graph")
    assert named_edges(tenon.Csr.load(tmp_path / "graph")) == expected
    read("0 1").save(tmp_path / "graph")
    assert not list((tmp_path / "graph").glob("node_*"))


def test_saved_labels_are_checked(read, tmp_path):
    read("a b\nb c\n", renumber=True).save(tmp_path)
    for labels, phrase in [(b"a\0b\0", "has 2 labels; expected 3"), (b"a\0b\0\xff\0", "not UTF-8")]:
        np.save(tmp_path / "node_names.npy", np.frombuffer(labels, np.uint8))
        with pytest.raises(tenon.InvalidDataError, match=phrase):
            tenon.Csr.load(tmp_path)


def ends(source, target):
    return {"source_column": source, "target_column": target}


RENUMBER = {"renumber": True}


@pytest.mark.parametrize(
    ("contents", "given", "option", "settled", "count"),
    [
        ("id,x,y\n0,1,2\n", {}, "source_column", ends("x", "y"), 1),
        ("0 1\n1 2 3 4\n", {}, "source_column", ends(0, 1), 2),
        ('"a" "b"\n"1" 5 6\n', {}, "source_column", ends(1, 2), 1),
        ("ann likes bob\nbob likes cy\n", RENUMBER, "source_column", ends(0, 2), 2),
        (npy(np.eye(2, dtype=int)), {}, "source_column", ends(0, 1), 2),
        ("ann,bob\ncy,di\n", RENUMBER, "header", {"header": False}, 2),
        ("4 2\n0 1\n2 3\n", {}, "header", {"header": True}, 2),
        ("from,to\na,b\n#c,d\n", RENUMBER, "comment_marks", {"comment_marks": ""}, 2),
        ("ann bob\nbob ann\n", {}, "renumber", RENUMBER, 2),
        ("0 1\n1 4000000000\n", {}, "renumber", RENUMBER, 2),
        ("% bip unweighted\n1 1\n", {"undirected": True}, "renumber", RENUMBER, 2),
        ("0:1\n1:2\n", {}, "separator", {"separator": ":"}, 2),
        ("from to\nto the\n", RENUMBER, "header", {"header": False}, 2),
        ("src_a,dst_a\nsrc_b,dst_b\n", RENUMBER, "header", {"header": False}, 2),
        ("a,b\nfrom,to\nc,d\n", RENUMBER, "header", {"header": False}, 3),
        ("Rows:,1\nfrom,to\nc,d\n", RENUMBER, "skip_lines", {"skip_lines": 1}, 1),
        ("al,bo,NA\nx,y,2\nc,d,3\n", RENUMBER, "header", {"header": False}, 3),
        ("a,b\nb,c\n#東京,a\n", RENUMBER, "comment_marks", {"comment_marks": ""}, 3),
        ("a,b\nb,c\n#été,b\n", RENUMBER, "comment_marks", {"comment_marks": ""}, 3),
        ("a,b\nb,c\n//cdn.com/x,a\n", RENUMBER, "comment_marks", {"comment_marks": ""}, 3),
        ("a,b\nb,c\n%_x,a\n", RENUMBER, "comment_marks", {"comment_marks": ""}, 3),
        ("user,item,f1,f2\n0,1,2,3\n", {}, "source_column", ends(0, 1), 1),
        ("client,server,src_os,dst_os\n0,1,2,3\n", {}, "source_column", ends(0, 1), 1),
        ("34\n0 1\n1 2\n", {}, "skip_lines", {"skip_lines": 1}, 2),
    ],
)
def test_an_ambiguous_file_says_what_to_specify(read, contents, given, option, settled, count):
    with pytest.raises(ValueError, match=f"specify.*`{option}`"):
        read(contents, **given)
    assert read(contents, **given, **settled).edge_count == count


@pytest.mark.parametrize(
    ("contents", "options", "phrase"),
    [
        ("# c\n0 1\n\n1 x\n2 3\n", {}, 'line 4: the target is "x"'),
        ("0 x\n1 2\n2 3\n", {}, 'line 1: the target is "x"'),
        ("x 0\n1 2\n2 3\n", {}, 'line 1: the source is "x"'),
        ("0 1\n-1 2\n", {}, 'line 2: the source is "-1"; expected 0 or more'),
        ("0 1\n1.5 2\n", {}, 'line 2: the source is "1.5"; expected a whole number'),
        ("0 1\n2\n3 4\n", {}, "line 2: .* expected at least 2 fields"),
        ("0 1 5\n2 3\n", {}, "line 2: it has 2 fields; expected 3"),
        ("0,1\n#N/A,2\n", {}, 'line 2: the source is "#N/A"'),
        ("a,b\n0,1\n,2\n", {}, "line 3: the source is empty"),
        ("0,1\n1,2\nnan,2\n", RENUMBER, 'line 3: the source is "nan"'),
        ("0,1\n1.23457E+11,2\n", RENUMBER, "line 2: .* rounded"),
        ("5;1.000\n", {}, "line 1: .* thousands separator"),
        ('0,1\n"1,2\n3,4\n', {}, "line 2: a quote opens here"),
        ('0,1\n"1"2,3\n', {}, "line 2: text follows a closing quote"),
        ("0 1\n1 5\n", {"node_count": 5}, "line 2: .* expected 0 to 4"),
        ("0 1 1\n1 2 -1\n", {"weight_column": 2}, 'line 2: the weight is "-1"'),
        ("0 1 -1e-60\n", {"weight_column": 2}, 'line 1: the weight is "-1e-60"'),
        ("0 1 1\n1 2 nan\n", {"weight_column": 2}, 'line 2: the weight is "nan"'),
        ("0 1 2024-01-01\n", {"time_column": 2}, "line 1: the time is"),
        (b"from,to\nZo\xeb,a\n", RENUMBER, "line 2: .* UTF-8"),
        (MARKET + "general\n2 2 1\n0 1\n", {}, "line 3: .* expected 1 to 2"),
        (MARKET + "general\n2 2 2\n1 1\n", {}, "it has 1 entries; expected 2"),
        (MARKET + "general\n2 2\n1 1\n", {}, "line 2: .* counts of rows"),
        ("%%MatrixMarket matrix array real general\n1 1\n1\n", {}, "dense"),
        ("", {}, "it is empty"),
        ("# nothing\nsource,target\n", {}, "no edges"),
        (gzip.compress(CSV.encode())[:-6], {}, "gzip data is truncated"),
        (CSV.encode("utf-16-le"), {}, "byte-order mark"),
        (b"PK\x03\x04", {}, "zip archive"),
        (npy(np.array(EDGES))[:-8], {}, "truncated"),
        (npy(np.array([[0, 1, 2], [1, -2, 0]])), {}, r"element \[1, 1\] is -2"),
        (npy(np.array([[0, 1.5]])), {}, r"element \[0, 1\] is 1.5"),
        (npy(np.ones((5, 5))), {}, r"shape is \[5, 5\]"),
        (npy(np.array(EDGES)), {"skip_lines": 1}, "expected no `skip_lines`"),
        (CSV, ends("source", "dst"), r'"dst"; expected 0 to 1, or one of \["source", "target"\]'),
        (CSV, ends(0, 0), "two uses"),
        (CSV, {"source_column": 0}, "both or neither"),
        (CSV, {"separator": "::"}, "one ASCII character"),
        (CSV, {"header": 0}, "True, False or None"),
        (CSV, {"progress": 1}, "a function"),
    ],
)
def test_bad_input_is_named(read, contents, options, phrase):
    with pytest.raises(tenon.Error, match=phrase):
        read(contents, **options)


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("voter,candidate,vote", (0, 1)),
        ("account,merchant,step", (0, 1)),
        ("country,partner,flow", (0, 1)),
        ("reporter,assignee,priority", (0, 1)),
        ("account1,account2,block,tx", (0, 1)),
        ("id1,id2,valid_from,valid_to", (0, 1)),
        ("node1,node2,source_type,target_type", (0, 1)),
        ("u,v,src_port,dst_port", (0, 1)),
        ("team1,team2,src_os,dst_os", (0, 1)),
        ("src_port,dst_port,src_ip,dst_ip", (2, 3)),
        ("block,to_bank,from_bank", (2, 1)),
        ("x,y,TONODEID,FROMNODEID", (3, 2)),
        ("x,y,:START_ID,:END_ID", (2, 3)),
        ("edgeWeight,comment_id,user_id", (1, 2)),
        ("head,relation,tail", (0, 2)),
    ],
)
def test_whole_words_of_the_header_choose_the_ids(read, header, expected):
    row = ",".join(map(str, range(header.count(",") + 1)))
    assert edges_of(read(f"{header}\n{row}\n")) == [expected]


@pytest.mark.parametrize(
    "text", ["a b\nb c\nfrom to\nc a\n", "a b\nb c\nsender7 receiver7\n", "src1 dst1\nsrc1 dst2\n"]
)
def test_an_edge_with_a_headers_words_stays_an_edge(read, text):
    expected = sorted(tuple(line.split()) for line in text.splitlines())
    assert named_edges(read(text, renumber=True)) == expected
    assert named_edges(read("word1 word2\n" + text, renumber=True, header=True)) == expected


@pytest.mark.parametrize("header", [None, False, True])
@pytest.mark.parametrize(
    ("text", "renumber"),
    [
        ("0 1\n" * 30 + "1,2\n" * 100, False),
        ("0;1\n1,2\n2,3\n3,4\n", False),
        ("0,1\n1 2\n2 3\n3 4\n", False),
        ("0 1 x\n1,2\n2,3\n3,4\n", False),
        ("O 1 2\n1 2\n2 3\n3 4\n", False),
        ("x,1,\n1,2,3\n2,3,4\n3,4,5\n", False),
        ("alice bob\nx y 2\ncarl dan 3\ndan e 4\n", True),
        ("alice;bob\nx,y\ny,z\nz,x\n", True),
    ],
)
def test_a_bad_opening_line_does_not_vanish_as_a_title(read, text, renumber, header):
    with pytest.raises(tenon.InvalidDataError, match=r"line 1\b"):
        read(text, renumber=renumber, header=header)


def test_a_tiny_weight_stays_above_zero(read):
    rows = np.array([[0, 1, 1e-60], [0, 2, 0], [0, 3, 0], [0, 4, 1]])
    for contents in ("0 1 1e-600\n0 2 0e-60\n0 3 -0.0\n0 4 1\n", npy(rows)):
        csr = read(contents, weight_column=2)
        assert csr.weights.tolist() == [2.0**-149, 0, 0, 1]
    batch = tenon.NeighborSampler(csr, [3], weighted=True).sample(np.array([0]))
    assert sorted(batch.nodes) == [0, 1, 4]


def test_ids_that_look_like_floats_are_not_merged_among_names(read):
    csr = read("1,2\n2,3\n100,4\n1e2,5\n1f,6\n", renumber=True)
    assert {("100", "4"), ("1e2", "5")} < set(named_edges(csr))
    with pytest.raises(tenon.InvalidDataError, match=r'"1f".* numbers or names'):
        read("100,4\n1e2,5\n" * 300 + "1f,6\n", renumber=True)


@pytest.fixture(scope="module")
def large():
    """More than two blocks of text."""
    pairs = np.random.default_rng(0).integers(0, 300_000, (700_000, 2))
    return pairs, "".join(f"{s} {t}\n" for s, t in pairs.tolist()).encode()


def test_a_large_file_matches_numpy_and_reports_progress(read, large):
    (pairs, text), calls = large, []
    ordered = pairs[np.lexsort(pairs.T[::-1])]
    for contents in (text, gzip.compress(text, 1), npy(pairs), npy(pairs.T.copy())):
        calls.clear()
        csr = read(contents, progress=lambda *call: calls.append(call))
        assert np.array_equal(csr.indices, ordered[:, 1])
        assert np.array_equal(
            np.diff(csr.indptr), np.bincount(pairs[:, 0], minlength=csr.row_count)
        )
        assert calls == sorted(calls) and calls[0][0] < calls[-1][0] == calls[-1][1] == len(
            contents
        )
    csr = read(text, renumber=True)
    assert np.array_equal(csr.node_ids, np.unique(pairs))
    assert np.array_equal(csr.node_ids[csr.indices], ordered[:, 1])


def test_a_pipe_is_read(tmp_path, large):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=(large[1],), daemon=True).start()
    totals = []
    csr = tenon.Csr.read_edges(tmp_path / "pipe", progress=lambda _, total: totals.append(total))
    assert (csr.edge_count, totals[0], totals[-1]) == (700_000, None, len(large[1]))


def test_an_error_in_progress_stops_the_read(read, large):
    calls = []
    with pytest.raises(ZeroDivisionError):
        read(large[1], progress=lambda *call: calls.append(call) or 1 / 0)
    assert len(calls) == 1


def test_ctrl_c_stops_the_read_of_an_endless_pipe():
    assert_quiet_success("""
import os, signal, threading, tenon
signal.signal(signal.SIGINT, signal.default_int_handler)
reader, writer = os.pipe()
def write():
    while True:
        os.write(writer, b"0 1\\n" + b"# padding\\n" * 400)
threading.Thread(target=write, daemon=True).start()
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    tenon.Csr.read_edges(f"/dev/fd/{reader}")
    raise SystemExit("the read ended by itself")
except KeyboardInterrupt:
    pass
""")
