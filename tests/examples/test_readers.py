"""Files as people save them."""

import functools
import gzip
import hashlib
import http.server
import os
import threading

import numpy as np
import pandas as pd
import pytest
from hypermath.examples.classification.main import build_parser as image_flags
from hypermath.examples.clustering.main import build_parser as table_flags
from hypermath.examples.clustering.main import main as cluster
from hypermath.examples.common import datasets
from hypermath.examples.common.cli import InputError
from hypermath.examples.common.report import as_text, write_csv
from hypermath.examples.readers.edges import read_graph
from hypermath.examples.readers.table import read_table
from PIL import Image

TABLE = "name,a,b,kind\nsea lion,1.5,-2,NA\nété,2.25,1000.5,x\nc,3,4e-1,x\n"
EDGES = "sea lion\tNA\nété\tNA\nNA\troot\n"
SAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "comments": lambda text: "# made in 2024, by us\n" + text + "# end",
    "title": lambda text: "Our animals\n\n" + text,
    "semicolons": lambda text: text.replace(",", ";").replace("\t", ";").replace(".", ","),
    "padded": lambda text: "Title,,,\n,,,\n" + text.replace("\t", ",").replace("\n", ",,\n"),
    "spaced": lambda text: text.replace(",", " | ").replace("\t", " | "),
    "quoted": lambda text: "".join(
        '"' + line.replace("\t", ",").replace(",", '","') + '"\n' for line in text.splitlines()
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(reader, text, flags="", encoding="utf-8"):
        (tmp_path / "file").write_bytes(text.encode(encoding))
        return reader(tmp_path / "file", table_flags().parse_args(flags.split()))

    return read


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("header", [True, False])
def test_a_table_reads_the_same_however_it_was_saved(read, way, header):
    table = read(
        read_table,
        SAVED[way](TABLE if header else TABLE.split("\n", 1)[1]),
        "--name-column 1 --label-column -1",
    )
    assert table.values.tolist() == [[1.5, -2], [2.25, 1000.5], [3, 0.4]]
    assert (table.names, table.labels.tolist()) == (["sea lion", "été", "c"], ["NA", "x", "x"])
    assert table.columns == (["a", "b"] if header else None)


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("header", ["", "child\tparent\n"])
def test_edges_read_the_same_however_they_were_saved(read, way, header):
    graph = read(read_graph, SAVED[way](header + EDGES))
    assert graph.names == ["NA", "root", "sea lion", "été"]
    assert graph.edges.tolist() == [[0, 1], [2, 0], [3, 0]]


def test_names_that_look_alike(read, capsys):
    graph = read(read_graph, "child,parent\nsea\xa0lion,e\u0301té\nsea lion,été\nÉté,été")
    assert graph.names == ["sea lion", "Été", "été"]
    assert "'été' and 'Été' look alike" in capsys.readouterr().out


def test_other_layouts(read):
    notes = read(read_table, "#\ta\tb\tnotes\n1\t5\t6\t\n2\t7\t8\t", "--ignore-column notes")
    assert (notes.columns, notes.names) == (["a", "b"], ["1", "2"])
    assert read(read_graph, "child,relation,parent\nb,,\na,is,b").edges.tolist() == [[0, 1]]
    assert read(read_table, "a;b\n1.234,5;2\n3;4").values[0, 0] == 1234.5
    assert read(read_table, "1,234;2\n3;4", "--decimal ,").values[0, 0] == 1.234
    assert read(read_table, " 1   2\n30  4").values.tolist() == [[1, 2], [30, 4]]
    assert read(read_table, ",a,b\n0,5,6\n1,7,8").values.tolist() == [[5, 6], [7, 8]]
    assert read(read_table, "a,b\nx,5,6\ny,7,8", "--label-column 1").columns == ["a", "b"]
    assert read(read_graph, EDGES, "--encoding utf-16", "utf-16").names[-1] == "été"
    assert read(read_graph, "parent,child\na,b").edges.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (read_table, "a,b,c\n1,2,3\n4,5\n5,6,7", "line 3, column 3: the value is missing"),
        (read_table, "a,b\n1,2\n\n3,many\n5,6", "line 4, column 2 .*'many' is no number"),
        (read_table, "1,2\n3,1e999\n5,6", "line 2, column 2"),
        (read_table, "x,1\n2,2\n3,3", "line 1, column 1.*--header"),
        (read_table, "0,1,2\n5,5,5\n3,3,3", "rises evenly"),
        (read_table, "1,234;2\n3;4", "line 1, column 1.*--decimal"),
        (read_table, "2019,2020,2021\n5,7,5\n3,3,3", "rises evenly"),
        (read_table, "7,x,\n3,4,5\n6,7,8", "line 1"),
        (read_table, "\n\n", "is empty"),
        (read_graph, "id,name,parent_id\n2,dog,1", "line 1: .*--edge-columns"),
        (read_graph, "left\tright\na\tb", "--header yes or --header no"),
        (read_graph, "a,b;c\nd,e;c", "--separator"),
        (read_graph, "sea lion mammal\nred fox mammal", "3 columns"),
        (read_graph, "a\tb\nc\nd\tb", "line 2"),
        (read_graph, "é\tb\nc\tb", "--encoding"),
    ],
)
def test_a_faulty_or_ambiguous_file_names_the_cause(read, reader, text, message):
    with pytest.raises(InputError, match=message):
        read(reader, text, encoding="cp1252")


def test_the_uci_files_as_published(data):
    args = table_flags().parse_args(["--label-column", "1"])
    assert read_table(data / "uci" / "segmentation.test", args).values.shape == (2100, 19)


def load(*flags):
    return datasets.load(image_flags().parse_args(map(str, flags)))


def test_idx_files_are_found_either_way_and_unpacked_or_not(bars):
    expected = load("--data", bars)
    packed = bars / "mnist" / "train-images-idx3-ubyte.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    packed.unlink()
    assert load("--data", bars / "mnist").train.pixels.equal(expected.train.pixels)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-50]), "truncated"),
        (lambda path: path.write_bytes(gzip.decompress(path.read_bytes())[:-1]), "promises"),
        (lambda path: path.write_text("<html>"), "no IDX file"),
        (
            lambda path: path.write_bytes(
                path.with_name("train-images-idx3-ubyte.gz").read_bytes()
            ),
            "32 labels",
        ),
    ],
)
def test_a_bad_idx_file_is_named(bars, spoil, message):
    spoil(bars / "mnist" / "t10k-images-idx3-ubyte.gz")
    with pytest.raises(InputError, match=f"t10k-images.*{message}"):
        load("--data", bars)


def test_downloads_are_verified_and_cached(bars, monkeypatch, tmp_path):
    sums = [
        hashlib.md5((bars / "mnist" / f"{stem}.gz").read_bytes()).hexdigest()
        for stem in datasets.IDX_FILES
    ]
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=bars)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        addresses = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("gone", "mnist")]
        monkeypatch.setitem(datasets.SOURCES, "mnist", (addresses, sums[::-1]))
        with pytest.raises(InputError, match="MD5"):
            load("--download")
        assert not list((tmp_path / "cache" / "mnist").iterdir())
        monkeypatch.setitem(datasets.SOURCES, "mnist", (addresses, sums))
        load("--download")
        server.shutdown()
    assert len(load().train.pixels) == 96


def test_every_download_has_a_checksum():
    for _, sums in datasets.SOURCES.values():
        assert [len(bytes.fromhex(checksum)) for checksum in sums] == [16] * len(datasets.IDX_FILES)


def test_cifar_100_takes_the_fine_label(tmp_path):
    record = bytes([3, 77]) + bytes([1] * 1024 + [2] * 1024 + [3] * 1024)
    for name in ("train.bin", "test.bin"):
        (tmp_path / name).write_bytes(2 * record)
    train = load("--dataset", "cifar100", "--data", tmp_path).train
    assert train.labels.tolist() == [77, 77] and train.pixels[1, :, 5, 5].tolist() == [1, 2, 3]
    (tmp_path / "test.bin").write_bytes(record[1:])
    with pytest.raises(InputError, match="truncated"):
        load("--dataset", "cifar100", "--data", tmp_path)


def test_folders_of_mixed_images(tmp_path):
    images = {
        "a/grey.PNG": Image.new("L", (9, 20), 100),
        "a/deep.png": Image.fromarray(np.full((8, 8), 100 << 8, np.uint16)),
        "b/colour.ppm": Image.new("RGB", (40, 40), (100, 100, 100)),
    }
    for name, image in images.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.save(tmp_path / name)
    for junk in ("a/._grey.png", "b/notes.csv"):
        (tmp_path / junk).write_text("junk")
    found = load("--dataset", "folder", "--data", tmp_path).test
    assert found.labels.tolist() == ["a", "a", "b"] and found.pixels.unique().tolist() == [100]
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / ".wrapper").mkdir()
    (tmp_path / ".wrapper/all").symlink_to(tmp_path)
    wrapped = load("--dataset", "folder", "--data", tmp_path / ".wrapper").test
    assert wrapped.labels.tolist() == ["a", "a", "b"]
    (tmp_path / "b/broken.jpg").write_text("junk")
    with pytest.raises(InputError, match=r"broken\.jpg"):
        load("--dataset", "folder", "--data", tmp_path)


def test_gtsrb_with_each_archive_in_a_folder_of_its_own(tmp_path):
    training = [f"Training_Images/GTSRB/Final_Training/Images/{n:05}/0.ppm" for n in range(43)]
    for name in (*training, "Test_Images/GTSRB/Final_Test/Images/0.ppm"):
        (tmp_path / name).parent.mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    (tmp_path / "Test_GT").mkdir()
    (tmp_path / "Test_GT/GT-final_test.csv").write_text("Filename;ClassId\n0.ppm;17\n")
    for name in ("gtsrb", "folder"):
        train, test = load("--dataset", name, "--data", tmp_path)
        assert sorted(train.labels) == list(range(43)) and test.labels.tolist() == [17]


def test_file_names_in_latin_1_reach_every_output(tmp_path):
    for n in range(8):
        path = tmp_path / "in" / os.fsdecode(f"{'éa'[n % 2]}/café{n}.png".encode("latin-1"))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError:
            pytest.skip("this file system takes only UTF-8 names")
        Image.new("L", (8, 8), 30 * n).save(path)
    cluster(f"--input {tmp_path}/in --out {tmp_path}/out --image-size 8 --epochs 1".split())
    rows = pd.read_csv(tmp_path / "out/clusters.csv")
    assert rows[["name", "label"]].values.tolist()[-1] == [r"\xe9/caf\xe96.png", r"\xe9"]
    assert r"a/caf\xe91.png" in (tmp_path / "out/tree.nwk").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "ids",
    ["1001 1002", "-5 +1.5 2e3", "007 010", "5e0f-11aa 00012/a.png _x marker1 2024-01-05 true"],
)
def test_ids_join_back_in_pandas(tmp_path, ids):
    (tmp_path / "in.csv").write_text("\n".join(["name", *ids.split()]))
    write_csv(tmp_path / "out.csv", ["name"], [[name] for name in ids.split()])
    assert pd.read_csv(tmp_path / "out.csv").equals(pd.read_csv(tmp_path / "in.csv"))


@pytest.mark.parametrize("cell", ["=1+1", "-1+1", "+a", "@a", " =a", "\ta", "'a", "SEPT2", "1/2"])
def test_formulas_and_would_be_dates_are_guarded(cell):
    assert as_text(cell) == "'" + cell
