import copy
import gzip

import numpy as np
import pytest

import mx
from pictures import assert_as_in_mxnet, epochs_of, examples_of
from scripts import piped

CLEAN = "1.5,-2,300\n4,0.25,6e-1\n"
VALUES = np.float32([[1.5, -2, 300], [4, 0.25, 0.6]])


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


def read_csv(path, width=3, **settings):
    return examples_of(mx.io.CSVIter(data_csv=path, data_shape=(width,), batch_size=2, **settings))[0]


def read_libsvm(path, **settings):
    return examples_of(mx.io.LibSVMIter(data_libsvm=path, data_shape=(4,), batch_size=2, **settings))


def counting(rows):
    return "".join(f"{row},{-row}\n" for row in range(rows))


@pytest.mark.parametrize("settings", [{}, {"round_batch": False}, {"dtype": "int32"}, {"dtype": "int64"}])
@pytest.mark.parametrize("label_shape", [None, (2,), (2, 1)])
def test_csv_batches_are_mxnets(mxnet, saved, settings, label_shape):
    path = saved(counting(11))
    labels = {"label_csv": path, "label_shape": label_shape} if label_shape else {}
    assert_as_in_mxnet(
        mxnet, "CSVIter", {"data_csv": path, "data_shape": (2, 1), "batch_size": 4, **labels, **settings}, 4
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("\n", "\n \n\t\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ",\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        '"1,5","-2","300"\n"4","0,25","6e-1"\n',
        "+1.5,\u22122,300\u00a0\n4.,.25,0.6E0\n",
        "a,b,c\n" + CLEAN,
        "Title,,\n,,\na,b,c\n" + CLEAN,
        'Run, 7\n\n"height, in m",2nd,größe\n' + CLEAN,
        "sep=;\nTable 1;;\n" + CLEAN.replace(",", ";"),
        "# made by savetxt\n" + CLEAN,
        ("größe 😀\tb\tc\r\n" + CLEAN.replace(",", "\t")).encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        ("größe,b,c\n" + CLEAN).encode("latin-1"),
        gzip.compress(CLEAN[:7].encode(), mtime=0) + gzip.compress(CLEAN[7:].encode(), mtime=0),
    ],
    ids=lambda content: ascii(content[:16]),
)
def test_csv_as_people_save_it_reads_as_clean_text(saved, content):
    np.testing.assert_array_equal(read_csv(saved(content)), VALUES)


@pytest.mark.parametrize(
    ("content", "width", "message"),
    [
        ("3,four\n1,2\n", 2, "line 1, column 2: 'four' is not a number"),
        ("four,3\n1,2\n", 2, "line 1, column 1: 'four' is not a number"),
        ("a,b\r\n\r\n1,2\r\n3,4x\r\n", 2, "line 4, column 2: '4x' is not a number"),
        ("four 3\n1 2\n", 2, "line 1, column 1: 'four' is not a number"),
        ("1,2\na,b\n", 2, "line 2, column 1: 'a' is not a number"),
        ("NA,NA\n1,2\n", 2, "line 1, column 1: 'NA' is not a number"),
        ("$1,$2\n1,2\n", 2, r"line 1, column 1: '\$1' is not a number"),
        ("1\n#DIV/0!\n", 1, "line 2, column 1: '#DIV/0!' is not a number"),
        ("cat\ndog\n", 1, "line 1, column 1: 'cat' is not a number"),
        ("cat\n" * 9 + "1\n", 1, "line 1, column 1: 'cat' is not a number"),
        *(
            (f"{cell}\n1\n", 1, "line 1, column 1: .* is not a number; .*header=True")
            for cell in ("€12", "TRUE", "EUR 12", "Unknown", "\uff11\uff12")
        ),
        *(
            (f"{row}\n1,2\n", 2, "line 1, column 1: .* is not a number")
            for row in ("€1,€2", "TRUE,FALSE", "yes,No")
        ),
        ("TRUE FALSE\n1 2\n", 2, "line 1, column 1: 'TRUE' is not a number"),
        ("cat,7,\n1,2,3\n", 3, "line 1, column 1: 'cat' is not a number"),
        *(
            (f"1,2\n{row}\n3,4\n", 2, "line 2, column 1: the value is missing")
            for row in (",", " , ", '"",""')
        ),
        (",\n1,2\n", 2, "line 1, column 1: the value is missing"),
        ("a;b\n;\n1;2\n", 2, "line 2, column 1: the value is missing"),
        ("1\t2\n\t\n3\t4\n", 2, "line 2, column 1: the value is missing"),
        ("1,1e400\n", 2, "line 1, column 2: '1e400' does not fit float32"),
        ("1,16777217\n", 2, "line 1, column 2: '16777217' cannot be held exactly in float32; pass dtype"),
        ("1,-16777217.0\n", 2, "line 1, column 2: '-16777217.0' cannot be held exactly"),
        ("1,2\n".encode("utf-16-le"), 2, "neither UTF-8 text nor UTF-16 with a byte-order mark"),
        ("1,2\n\ud800,3\n".encode("utf-16", "surrogatepass"), 2, "line 2: the text is not valid UTF-16"),
        ("1,2\n".encode("utf-16")[:-1], 2, "ends within a character"),
        ("<!DOCTYPE html>\n", 2, "HTML"),
        ("1,,3\n", 3, "line 1, column 2: the value is missing"),
        ("1\t\t3\n", 3, "line 1, column 2: the value is missing"),
        ("1,2\n3\n", 2, "line 2, column 2: the row has 1 values, but data_shape .* needs 2"),
        ("1,2,3\n", 2, "line 1, column 3: the row has 3 values"),
        ("1,2\n3,4\n", 1, "line 1, column 1: '1,2' is ambiguous"),
        ("1;2,500\n", 2, "line 1, column 2: '2,500' is ambiguous: the comma may separate thousands"),
        ("1,5;2.500\n", 2, "line 1, column 2: '2.500' is ambiguous"),
        ("1.5;2,500\n", 2, "line 1, column 2: '2,500' is ambiguous"),
        ("1,1e39\n", 2, "line 1, column 2: '1e39' does not fit float32"),
        ("\n\n", 2, "holds no rows"),
        (b"PK\x03\x04\0\0", 2, "a zip archive"),
        (gzip.compress(b"1,2\n", mtime=0)[:-9], 2, "cut short"),
    ],
)
def test_what_is_ambiguous_or_no_number_is_an_error(saved, content, width, message):
    with pytest.raises(mx.MXNetError, match=rf"a\.txt.*{message}"):
        read_csv(saved(content), width)


def test_commas_in_doubt_are_settled_by_later_rows_the_data_or_a_setting(saved):
    assert read_csv(saved("1;2,500\n3;4,5\n"), 2).tolist() == [[1, 2.5], [3, 4.5]]
    labels = saved("1,5\n2,5\n", "labels.txt")
    assert read_csv(labels, 1, decimal=",").tolist() == [[1.5], [2.5]]
    batches = mx.io.CSVIter(data_csv=saved("1;2\n3;4,5\n"), data_shape=2, label_csv=labels, batch_size=2)
    assert examples_of(batches)[1].tolist() == [1.5, 2.5]


def test_a_header_in_doubt_is_settled_by_the_data_or_a_setting(saved):
    assert read_csv(saved("price\n12\n"), 1).tolist() == [[12]]
    assert read_csv(saved("x1\n12\n"), 1, header=True).tolist() == [[12]]
    assert read_csv(saved("# by pandas\n0,1\n5,6\n"), 2, header=True).tolist() == [[5, 6]]
    labels = saved("y1\n7\n", "labels.txt")
    batches = mx.io.CSVIter(data_csv=saved("a,b\n1,2\n"), data_shape=2, label_csv=labels, batch_size=1)
    assert examples_of(batches)[1].tolist() == [7]


def test_numbers_are_rounded_only_where_that_is_meant(saved):
    assert read_csv(saved("1e-400,-1e-9999,1e30\n")).tolist() == [[0, 0, np.float32(1e30)]]
    assert read_csv(saved("16777217\n"), 1, dtype="float32").tolist() == [[16777216]]
    assert read_csv(saved("16777218\n"), 1).tolist() == [[16777218]]


def test_files_may_be_named_by_a_pattern_or_a_uri_or_be_a_pipe(saved, tmp_path):
    for number, name in enumerate(["part-0", "part-1", "no-part-2"]):
        saved(f"{number}\n", name)
    for path in (f"{tmp_path}/part-.*", f"file://{tmp_path}/part-[01]?format=csv"):
        assert read_csv(path, 1).tolist() == [[0], [1]]
    with piped(counting(3).encode()) as pipe:
        epochs = epochs_of(mx, "CSVIter", {"data_csv": pipe, "data_shape": 2, "batch_size": 3}, 2)
    assert [epoch[0][0][:, 0].tolist() for epoch in epochs] == [[0, 1, 2]] * 2
    (tmp_path / "part-3").symlink_to("gone")
    for path, message in [
        (tmp_path, "cannot read .*part-3"),
        (tmp_path / "*.csv", "a pattern is a regular expression"),
        (tmp_path / "part.0", "No such file"),
        (f"{tmp_path}/part-0?label_column=0", "'label_column=0' is not supported"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            read_csv(path, 1)


def test_integers_are_exact_or_refused(saved):
    assert read_csv(saved(f"{2**53 + 1}.0\n"), 1, dtype="int64").tolist() == [[2**53 + 1]]
    for cell in ("9.007199254740993e15", 2**63):
        with pytest.raises(mx.MXNetError, match="too large to be read exactly"):
            read_csv(saved(f"{cell}\n"), 1, dtype="int64")
    assert read_csv(saved(f"{2**62 + 1},2.0,1e3\n"), dtype="int64").tolist() == [[2**62 + 1, 2, 1000]]
    with pytest.raises(mx.MXNetError, match=r"column 2: '2\.5' is not a whole number"):
        read_csv(saved("1,2.5,3\n"), dtype="int32")
    with pytest.raises(mx.MXNetError, match="column 3: '256' does not fit uint8"):
        read_csv(saved("1,2,256\n"), dtype="uint8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_lines_that_span_blocks_keep_their_numbers(saved, encoding):
    content = counting(30000).replace("\n", "\r\n")
    batches = mx.io.CSVIter(
        data_csv=saved((content + "x,1").encode(encoding)), data_shape=2, batch_size=10000
    )
    assert [x for _ in range(3) for x in batches.next().data[0][:, 0].tolist()] == list(range(30000))
    for _ in range(2):  # the epoch must not seem to have ended well
        with pytest.raises(mx.MXNetError, match="line 30001, column 1"):
            batches.next()


def test_labels_must_be_as_many_as_the_rows(saved):
    with pytest.raises(mx.MXNetError, match=r"a\.txt, line 2: .*labels\.txt has only 1 rows"):
        read_csv(saved(CLEAN), label_csv=saved("1\n", "labels.txt"))


def test_the_files_of_a_folder_may_differ_in_form(saved, tmp_path):
    saved("x;y;z\n4;0,25;0,6", "b.csv")
    saved("1.5,-2,300\n", "a.csv")
    saved("junk", ".hidden")
    np.testing.assert_array_equal(read_csv(tmp_path), VALUES)


def test_shares_of_rows_are_even_and_complete(saved):
    path = saved("a,b\n" + counting(23))
    shares = [read_csv(path, 2, num_parts=4, part_index=index)[:, 0].tolist() for index in range(4)]
    assert [row for share in shares for row in share] == list(range(23))
    assert sorted(map(len, shares)) == [5, 6, 6, 6]


def test_shuffled_rows_follow_the_seed(saved):
    def orders(seed):
        settings = {"data_csv": saved(counting(20)), "data_shape": 2, "batch_size": 20}
        epochs = epochs_of(mx, "CSVIter", {**settings, "shuffle": True, "seed": seed}, 2)
        return [epoch[0][0][:, 0].tolist() for epoch in epochs]

    first, second = orders(1)
    assert sorted(first) == sorted(second) == list(range(20))
    assert first != second
    assert orders(1) == [first, second] != orders(2)


@pytest.mark.parametrize("settings", [{}, {"shuffle": True}, {"round_batch": False}])
def test_every_epoch_gives_every_row(saved, settings):
    batches = mx.io.CSVIter(data_csv=saved(counting(5)), data_shape=2, batch_size=4, **settings)
    for _ in range(4):
        assert sorted(examples_of(batches)[0][:, 0]) == [0, 1, 2, 3, 4]
        batches.reset()


def test_data_smaller_than_a_batch_is_whole_in_every_epoch(saved):
    epochs = epochs_of(mx, "CSVIter", {"data_csv": saved(counting(2)), "data_shape": 2, "batch_size": 5}, 3)
    assert [[(batch[2], batch[3]) for batch in epoch] for epoch in epochs] == [[(3, [0, 1, 0, 1, 0])]] * 3


SPARSE = "1 0:0.5 3:2\n-2\n3.5 1:-1.25\n"


@pytest.mark.parametrize("has_label_file", [False, True])
def test_libsvm_batches_are_mxnets(mxnet, saved, has_label_file):
    labels = (
        {"label_libsvm": saved("0 1:1\n0 0:2\n0\n", "b.txt"), "label_shape": (2,)} if has_label_file else {}
    )
    settings = {"data_libsvm": saved(SPARSE), "data_shape": (4,), "batch_size": 2, **labels}
    assert_as_in_mxnet(mxnet, "LibSVMIter", settings, 3)


@pytest.mark.parametrize(
    "content",
    [
        SPARSE,
        "\ufeff" + SPARSE.replace("\n", " \r\n\r\n"),
        SPARSE.replace(" ", "\t"),
        SPARSE.replace(" ", ";").replace(".", ","),
        SPARSE.replace(".", ","),
        "Ratings of 2020\nlabel features\n" + SPARSE,
        '+1 qid:7 3:2 0:.5 # unsorted\n-2\n"3.5"  "1:-1.25"',
    ],
)
def test_libsvm_as_people_save_it_reads_as_clean_text(saved, content):
    data, labels = read_libsvm(saved(content))
    assert (data.tolist(), labels.tolist()) == ([[0.5, 0, 0, 2], [0] * 4, [0, -1.25, 0, 0]], [1, -2, 3.5])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 0:1\n1 4:1\n", "line 2, column 2: index 4 is out of range .* count from 0"),
        ("1 0:1 2:x\n", "line 1, column 3: 'x' is not a number"),
        ("1 0:\n", "line 1, column 2: the value is missing"),
        ("1 2\n", "line 1, column 2: expected INDEX:VALUE"),
        ("1 2:1 0:1 2:3\n", "line 1, column 4: index 2 appears twice"),
        ("cat 0:1\n1 0:1\n", "line 1, column 1: 'cat' is not a number"),
        ("1 0:1\n0:1 1:1\n", "line 2, column 1: a row starts with a label"),
        ("1:x 0:1\n", "line 1, column 1: 'x' is not a number"),
        ("cat\n1 0:1\n", "line 1, column 1: 'cat' is not a number"),
        ("cat qid:1 0:1\n1 0:1\n", "line 1, column 1: 'cat' is not a number"),
        ("16777217 0:1\n", "line 1, column 1: '16777217' cannot be held exactly"),
        ("1,2 0:1\n", "line 1, column 1: '1,2' is ambiguous"),
    ],
)
def test_bad_libsvm_rows_are_errors(saved, content, message):
    with pytest.raises(mx.MXNetError, match=rf"a\.txt, {message}"):
        read_libsvm(saved(content))


def test_libsvm_indices_may_count_from_one(saved):
    for options in ("?indexing_mode=1", "?format=libsvm&indexing_mode=-1"):
        assert read_libsvm(saved("1 1:5 4:6\n") + options)[0].tolist() == [[5, 0, 0, 6]]
    assert read_libsvm(saved("1 1:5\n1 0:6\n") + "?indexing_mode=-1")[0].tolist() == [
        [0, 5, 0, 0],
        [6, 0, 0, 0],
    ]
    with pytest.raises(mx.MXNetError, match=r"index 0 is out of range .* count from 1"):
        read_libsvm(saved("1 0:5\n") + "?indexing_mode=1")


def test_libsvm_weights_are_given_or_said_to_be_left_out(saved, capfd):
    path = saved("1:0.5 0:1\n3 1:1\n")
    assert read_libsvm(path, label_shape=(2,))[1].tolist() == [[1, 0.5], [3, 1]]
    assert not capfd.readouterr().err
    assert read_libsvm(path)[1].tolist() == [1, 3]
    assert "batches hold no weights" in capfd.readouterr().err


def test_shares_of_libsvm_rows_are_complete(saved):
    shares = [read_libsvm(saved(SPARSE), num_parts=2, part_index=index)[1].tolist() for index in range(2)]
    assert shares == [[1], [-2, 3.5]]


def idx_file(values):
    return bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes() + values.tobytes()


@pytest.fixture
def mnist(saved):
    images = np.random.default_rng(0).integers(0, 256, (14, 4, 5), np.uint8)
    return {
        "image": saved(idx_file(images), "images"),
        "label": saved(idx_file(np.arange(14, dtype=np.uint8)), "labels"),
        "batch_size": 3,
        "silent": True,
    }


@pytest.mark.parametrize("settings", [{}, {"flat": True}, {"num_parts": 2, "part_index": 1}])
def test_mnist_batches_are_mxnets(mxnet, mnist, settings):
    assert_as_in_mxnet(mxnet, "MNISTIter", {**mnist, "batch_size": 7, "shuffle": False, **settings}, 2)


@pytest.mark.parametrize(("size", "pads"), [(4, [0, 0, 0, 2]), (15, [1])])
def test_mnist_pads_its_last_batch(mnist, size, pads):
    for epoch in epochs_of(mx, "MNISTIter", {**mnist, "batch_size": size}, 2):
        assert [batch[2] for batch in epoch] == pads
        assert sorted(np.concatenate([batch[1] for batch in epoch])[:14]) == list(range(14))


def test_gzipped_mnist_is_shuffled_once(mnist, saved, tmp_path):
    packed = {
        key: saved(gzip.compress((tmp_path / f"{key}s").read_bytes()), f"{key}.gz")
        for key in ("image", "label")
    }
    plain, _ = examples_of(mx.io.MNISTIter(**{**mnist, "batch_size": 7}, shuffle=False))
    batches = mx.io.MNISTIter(**packed, batch_size=7)
    images, labels = examples_of(batches)
    assert sorted(labels) == list(range(14)) != labels.tolist()
    np.testing.assert_array_equal(images, plain[labels.astype(int)])
    batches.reset()
    np.testing.assert_array_equal(examples_of(batches)[1], labels)


def test_bad_mnist_files_are_errors(mnist, saved):
    for change, message in [
        ({"image": mnist["label"]}, "labels is not an idx file of images"),
        ({"image": saved(idx_file(np.zeros((14, 4, 5), np.uint8))[:-1], "short")}, "short is cut short"),
        ({"label": saved(idx_file(np.zeros(5, np.uint8)), "few")}, "14 images, but .*few has 5 labels"),
    ]:
        with pytest.raises(mx.MXNetError, match=message):
            mx.io.MNISTIter(**mnist | change)


def test_a_copy_cannot_share_an_iterators_handle(saved):
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.copy(mx.io.CSVIter(data_csv=saved(CLEAN), data_shape=(3,), batch_size=1))


def test_a_missing_value_alone_in_its_row_is_no_blank_row(saved):
    with pytest.raises(mx.MXNetError, match="line 2, column 1: the value is missing"):
        list(mx.io.CSVIter(data_csv=saved('1\n""\n3\n'), data_shape=(1,), batch_size=1))


def test_later_epochs_read_the_same_file_from_another_folder(saved, tmp_path, monkeypatch):
    saved("1\n")
    monkeypatch.chdir(tmp_path)
    batches = mx.io.CSVIter(data_csv="a.txt", data_shape=(1,), batch_size=1)
    monkeypatch.chdir("/")
    for _ in range(3):
        batches.reset()
        assert [batch.data[0].item() for batch in batches] == [1]
