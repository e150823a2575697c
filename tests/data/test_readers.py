"""Every format gives the same digits, and a damaged file gives one line, never other digits."""

import functools
import gzip
import hashlib
import http.server
import io
import os
import pickle
import struct
import tarfile
import threading
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinprop import InputError, read_data, read_digits
from twinprop.data import download

NAMES = [f"pixel{n}" for n in range(784)]


@pytest.fixture(scope="module")
def digits(bundled):
    return bundled.train.rows(slice(12))


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("readers") / "digits"


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def text(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(map(str, row)) + end for row in rows)


def table(digits):
    return np.column_stack([digits.labels, digits.pixels]).tolist()


def read(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_digits(path)


def assert_same(found, pixels, labels):
    assert found.pixels.dtype == np.uint8
    assert np.array_equal(found.pixels, pixels)
    assert np.array_equal(found.labels, labels)


def alphabetical(rows):
    return np.array([["label", *NAMES], *rows])[:, np.argsort(["label", *NAMES])]


FORMS = {
    "plain": text,
    "gzip": lambda rows: gzip.compress(text(rows).encode()),
    "label first": lambda rows: text([["LABEL", *NAMES], *rows]),
    "class last": lambda rows: text([[*NAMES, "Class"], *([*r[1:], r[0]] for r in rows)]),
    "last, no header": lambda rows: text([*r[1:], r[0]] for r in rows),
    "index": lambda rows: text(
        [["", "label", *NAMES], *([n + 999, *r] for n, r in enumerate(rows))]
    ),
    "index, no header": lambda rows: text([n, *r] for n, r in enumerate(rows)),
    "numbered header": lambda rows: text([range(785), *rows]),
    "numbered pixels": lambda rows: text([["label", *range(784)], *rows]),
    "alphabetical": lambda rows: text(alphabetical(rows)),
    "scientific": lambda rows: text([f"{v:.2e}" for v in r] for r in rows),
    "decimal commas": lambda rows: text(([f"{v},0" for v in r] for r in rows), ";"),
    "quoted": lambda rows: text([f'"{v}"' for v in r] for r in [["label", *NAMES], *rows]),
    "tabs": lambda rows: text(rows, "\t"),
    "spaces": lambda rows: text(rows, " "),
    "windows": lambda rows: "\ufeff" + text(rows, ";", ";\r\n;;\r\n\r\n"),
    "title": lambda rows: text([["Digits, 2nd export", "", ""], [], ["label", *NAMES], *rows]),
}


@pytest.mark.parametrize("form", FORMS)
def test_csv_as_people_save_it(scratch, digits, form):
    assert_same(read(scratch, FORMS[form](table(digits))), digits.pixels, digits.labels)


def scaled(rows, gain, offset=0):
    return [[r[0], *np.round(np.multiply(r[1:], gain) + offset, 6)] for r in rows]


def transposed(rows):
    return [[r[0], *np.reshape(r[1:], (28, 28)).T.ravel()] for r in rows]


NOTED = {
    "pandas header": (lambda rows: [[0, *range(784)], *rows], "header"),
    "label last": (lambda rows: [[*range(784), 0], *([*r[1:], r[0]] for r in rows)], "header"),
    "fold": (lambda rows: [["y", *NAMES, "fold"], *([*r, 3] for r in rows)], "'fold'"),
    "names": (lambda rows: [["file", "y", *NAMES], *(["a.png", *r] for r in rows)], "'file'"),
    "other label": (lambda rows: [["Ziffer", *NAMES], *rows], "'Ziffer'"),
    "0 to 1": (lambda rows: scaled(rows, 1 / 255), "0 to 1"),
    "the book's": (lambda rows: scaled(rows, 0.99 / 255, 0.01), "0.01 to 1"),
    "0 to 16": (lambda rows: scaled(rows, 16 / 255), "0 to 16"),
    "fractions": (lambda rows: scaled(rows, 0.999, 0.2), "rounded"),
    "on white": (lambda rows: scaled(rows, -1, 255), "inverted"),
    "some on white": (lambda rows: scaled(rows[:3], -1, 255) + rows[3:], "inverted"),
    "on white, 0 to 1": (lambda rows: scaled(rows, -1 / 255, 1), "inverted"),
}


@pytest.mark.parametrize("form", NOTED)
def test_what_the_reader_changes_it_notes(scratch, digits, form):
    edit, words = NOTED[form]
    found = read(scratch, text(edit(table(digits))))
    assert_same(found, digits.pixels, digits.labels)
    assert words in " ".join(found.notes)


@pytest.mark.parametrize(
    ("gain", "offset"),
    [(1.001 / 255, 0), (1.1 / 255, 0), (3.25 / 255, 0), (100 / 255, 0), (-0.4, 120), (0.6, 100)],
)
def test_other_scales_and_backgrounds_come_out_alike(scratch, digits, gain, offset):
    found = read(scratch, text(scaled(table(digits), gain, offset)))
    assert np.abs(found.pixels.astype(int) - digits.pixels).max() < 45
    assert not found.pixels[digits.pixels == 0].any()
    assert found.notes


@pytest.mark.parametrize("start", [0, 1])
def test_an_index_is_not_taken_for_the_labels_of_a_short_file(scratch, digits, start):
    found = read(scratch, text([n, *row] for n, row in enumerate(digits.pixels[:5], start)))
    assert_same(found, digits.pixels[:5], None)
    with pytest.raises(InputError, match="dropped as an index"):
        found.required_labels()


def test_row_names_that_the_header_leaves_out(scratch, digits):
    rows = [["label", *NAMES], *([f"r{n}", *r] for n, r in enumerate(table(digits)))]
    assert_same(read(scratch, text(rows, " ")), digits.pixels, digits.labels)


@pytest.mark.parametrize(("name", "count"), [("emnist-digits-test.csv", 3), ("renamed.csv", 100)])
def test_emnist_is_turned_upright_once(tmp_path, bundled, name, count):
    digits = bundled.test.rows(slice(count))
    for rows in table(digits), transposed(table(digits)):
        assert_same(read(tmp_path / name, text(rows)), digits.pixels, digits.labels)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("form", ["plain", "gzip", "npz"])
def test_a_pipe_is_read_whole(tmp_path, digits, form):
    archive = npz(x_train=digits.pixels, y_train=digits.labels)
    content = FORMS[form](table(digits)) if form in FORMS else archive
    os.mkfifo(pipe := tmp_path / "pipe")
    write = pipe.write_text if form == "plain" else pipe.write_bytes
    threading.Thread(target=write, args=[content], daemon=True).start()
    assert_same(read_data(pipe).train, digits.pixels, digits.labels)


@pytest.mark.parametrize("header", [[], [NAMES]])
def test_csv_without_labels(scratch, digits, header):
    assert_same(read(scratch, text([*header, *digits.pixels])), digits.pixels, None)


def edited(row, column, value):
    def edit(rows):
        rows[row - 1][column : column + 1] = value
        return text(rows)

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edited(7, 5, []), "row 7: is too short: it has 784 of 785"),
        (edited(1, 5, []), "row 1: is too short"),
        (edited(7, 5, [0, 0]), "row 7: is too long"),
        (edited(9, 5, [300]), "row 9: .* 300 is not"),
        (edited(9, 5, [1000]), "row 9: .* 1000 is not"),
        (lambda rows: text([*rows[:3], [*rows[3], 0], rows[4][:-1]]), "row 4: is too long"),
        (lambda rows: text([*rows, *scaled(rows[1:2], 1 / 256)]), "row 13: .* one scale"),
        (lambda rows: b"MATLAB 5.0 MAT-file" + bytes(200), "s: is a MATLAB file"),
        (lambda rows: b"\x89HDF\r\n" + bytes(200), "s: is an HDF5 file"),
        (lambda rows: gzip.compress(gzip.compress(b"1,2")), "s: is gzipped twice"),
        (lambda rows: gzip.compress(tarfile.TarInfo("a.csv").tobuf()), "s: is a tar archive"),
        (lambda rows: b"PAR1" + bytes(200), "s: is a Parquet"),
        (lambda rows: b"SQLite format 3" + bytes(200), "s: is not plain text"),
        (edited(9, 5, [-1]), "row 9: .* -1 is not"),
        (edited(9, 0, [2.5]), "row 9: a label of 2.5"),
        (edited(9, 5, ["nan"]), "row 9: .* nan is not"),
        (edited(3, 0, [12]), "row 3: a label of 12"),
        (edited(1, 0, ["five"]), "row 1: column 1 holds 'five'"),
        (edited(1, 0, ["label"]), "row 1: column 1 holds 'label'"),
        (edited(1, 9, [""]), "row 1: column 10 is empty"),
        (edited(2, 9, ["\x1b[2J"]), r"row 2: column 10 holds '\\x1b"),
        (lambda rows: text([rows[0], *scaled(rows, 1 / 255)]), "row 1: .* one scale"),
        (lambda rows: text([*r, n % 5] for n, r in enumerate(rows)), "more columns than a label"),
        (lambda rows: text([["a", *NAMES, "fold"], *([*r, 1] for r in rows)]), "'fold' are not"),
        (lambda rows: gzip.compress(pickle.dumps(rows, 2)), "is a pickle.*--data mnist"),
        (lambda rows: pickle.dumps((np.array(rows), 1), 0), "is a pickle"),
        (lambda rows: text([*r, ""][:-2] for r in rows), "one pixel column short"),
        (lambda rows: text([*r[:-1], r[0]] for r in rows), "first or the last column"),
        (lambda rows: text([*r[1:], r[0] + 10] for r in rows), "first or the last column"),
        (lambda rows: text([NAMES, *rows]), "row 1: the header has 784 columns"),
        (lambda rows: text([NAMES]), "no rows of numbers"),
        (lambda rows: "", "is empty"),
        (lambda rows: text(rows).encode("utf-16"), "UTF-8"),
        (lambda rows: gzip.compress(text(rows).encode())[:-50], "cut off"),
        (lambda rows: idx(np.zeros((3, 4, 4), np.uint8))[:-20], "row 2: is cut off"),
        (lambda rows: idx(np.zeros((3, 4, 4), np.uint8)) + b"!", "holds more"),
        (lambda rows: idx(np.zeros(3, np.uint8)), "holds labels"),
        (lambda rows: struct.pack(">4I", 0x803, 2**31, 28, 28), "size limit"),
        (lambda rows: gzip.compress(b"1" * 2**23), "size limit"),
        (lambda rows: npz(x_test=np.full((3, 4), 9), y_test=[1, 2]), "3 images but 2 labels"),
        (lambda rows: npz(x_test=np.array([[None]])), "cannot be read"),
        (lambda rows: npz(images=np.ones(2)), "no array x_train"),
    ],
)
def test_faults_name_the_file_row_and_cause(scratch, digits, damage, message):
    with pytest.raises(InputError, match=message) as error:
        read(scratch, damage(table(digits)))
    assert str(error.value).startswith(str(scratch))
    assert str(error.value).isprintable()


@pytest.fixture
def small_blocks(monkeypatch):
    """Let the rows below the head come about three to a block."""
    monkeypatch.setattr("twinprop.data.table.BLOCK", 4000)


@pytest.mark.parametrize("form", FORMS)
def test_csv_of_many_blocks(scratch, bundled, small_blocks, form):
    digits = bundled.train.rows(slice(60))
    assert_same(read(scratch, FORMS[form](table(digits))), digits.pixels, digits.labels)


@pytest.mark.parametrize("row", range(50, 55))
@pytest.mark.parametrize(
    ("column", "cells", "cause"),
    [(0, [12], "a label of 12"), (5, [], "is too short"), (5, ["\0"], "is not plain text")],
)
def test_rows_are_counted_across_blocks(scratch, bundled, small_blocks, row, column, cells, cause):
    rows = table(bundled.train.rows(slice(60)))
    rows.insert(40, [])
    with pytest.raises(InputError, match=f"row {row}: {cause}"):
        read(scratch, edited(row, column, cells)(rows))


def test_arrays_named_with_capitals(scratch, digits):
    found = read(scratch, npz(X_train=digits.pixels, Y_train=digits.labels))
    assert_same(found, digits.pixels, digits.labels)
    both = npz(x_train=digits.pixels, X_train=digits.pixels[::-1], y_train=digits.labels)
    assert_same(read(scratch, both), digits.pixels, digits.labels)


def test_an_archive_that_claims_too_much_is_refused(scratch):
    with zipfile.ZipFile(scratch, "w") as archive, archive.open("x_train.npy", "w") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**10, 28, 28)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="size limit"):
        read_data(scratch)


def idx_folder(folder, digits, dot="-", pack=gzip.compress, suffix=".gz"):
    for part in "train", "t10k":
        images = idx(digits.pixels.reshape(-1, 28, 28))
        (folder / f"{part}-images{dot}idx3-ubyte{suffix}").write_bytes(pack(images))
        (folder / f"{part}-labels{dot}idx1-ubyte{suffix}").write_bytes(pack(idx(digits.labels)))


@pytest.mark.parametrize("spelling", [(), (".",), ("-", bytes, ""), (".", bytes, "")])
def test_idx_folders(tmp_path, digits, spelling):
    idx_folder(tmp_path, digits, *spelling)
    for part in read_data(tmp_path):
        assert_same(part, digits.pixels, digits.labels)
    next(tmp_path.glob("train-labels*")).write_bytes(idx(digits.labels[:5]))
    with pytest.raises(InputError, match="12 images but 5 labels"):
        read_data(tmp_path)


def test_folders_as_torchvision_and_kaggle_leave_them(tmp_path, digits):
    (raw := tmp_path / "MNIST" / "raw").mkdir(parents=True)
    idx_folder(raw, digits, "-", bytes, "")
    assert_same(read_data(tmp_path).test, digits.pixels, digits.labels)
    for file in list(raw.iterdir()):
        (tmp_path / file.name).mkdir()
        file.rename(tmp_path / file.name / file.name)
    assert_same(read_data(tmp_path).test, digits.pixels, digits.labels)


def test_two_data_sets_in_one_folder_are_ambiguous(tmp_path, digits):
    for name in "MNIST", "FashionMNIST":
        (raw := tmp_path / name / "raw").mkdir(parents=True)
        idx_folder(raw, digits)
    with pytest.raises(InputError, match=r"holds both FashionMNIST.* and MNIST"):
        read_data(tmp_path)


@st.composite
def images(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, side = draw(st.integers(1, 40)), draw(st.integers(2, 9))
    pixels = rng.integers(256, size=(count, side, side), dtype=np.uint8)
    return pixels, rng.integers(10, size=count, dtype=np.uint8)


@given(images(), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n", "\r"]))
def test_round_trips(scratch, drawn, delimiter, end):
    pixels, labels = drawn
    flat = pixels.reshape(len(pixels), -1)
    rows = [["label", *NAMES[: flat.shape[1]]], *np.column_stack([labels, flat])]
    assert_same(read(scratch, text(rows, delimiter, end)), flat, labels)
    assert_same(read(scratch, npz(x_train=pixels * 1.0, y_train=labels)), flat, labels)
    assert_same(read(scratch, idx(pixels)), flat, None)


@pytest.mark.parametrize(
    "pack",
    [
        lambda pixels: gzip.compress(idx(pixels)),
        lambda pixels: gzip.compress(text(pixels.reshape(len(pixels), -1)).encode()),
        lambda pixels: npz(x_train=pixels),
    ],
)
@given(images(), st.floats(0, 0.999), st.none() | st.integers(1, 255))
def test_a_damaged_archive_never_gives_other_digits(scratch, pack, drawn, where, flip):
    pixels, content = drawn[0], bytearray(pack(drawn[0]))
    at = int(where * len(content))
    content[at:] = b"" if flip is None else bytes([content[at] ^ flip]) + content[at + 1 :]
    try:
        found = read(scratch, bytes(content))
    except InputError as error:
        assert str(error).isprintable()
    else:
        assert_same(found, pixels.reshape(len(pixels), -1), None)


def test_the_download_is_verified_and_made_once(tmp_path, digits, monkeypatch):
    (served := tmp_path / "served").mkdir()
    idx_folder(served, digits)
    waits = []
    monkeypatch.setattr("pooch.core.time.sleep", waits.append)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("TWINPROP_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TWINPROP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(InputError, match="fails its checksum"):
            read_data("mnist")
        assert not list((tmp_path / "cache").iterdir())
        sums = {f.name: f"md5:{hashlib.md5(f.read_bytes()).hexdigest()}" for f in served.iterdir()}
        monkeypatch.setattr(download, "CHECKSUMS", sums)
        assert_same(read_data("mnist").train, digits.pixels, digits.labels)
        assert len(waits) == download.RETRIES
        (served / "train-images-idx3-ubyte.gz").unlink()
        with monkeypatch.context() as other, pytest.raises(InputError, match="404"):
            other.setenv("TWINPROP_CACHE", str(tmp_path / "other"))
            read_data("mnist")
        server.shutdown()

    assert_same(read_data("mnist").test, digits.pixels, digits.labels)
    next((tmp_path / "cache").iterdir()).unlink()
    with pytest.raises(InputError, match="could not be downloaded"):
        read_data("mnist")
