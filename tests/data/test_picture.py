"""Drawn and photographed digits."""

import gzip
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from tests.helpers import DATA
from twinprop import InputError, read_digits, train


@pytest.fixture(scope="module")
def model():
    return train("three-layer", widths=[60], epochs=3).model


def enlarged(image, n):
    """A test digit, enlarged and off centre, from 0 to 1."""
    page, side = Image.new("L", (320, 240)), 84 + n % 5 * 20
    large = Image.fromarray(image.reshape(28, 28)).resize((side, side))
    page.paste(large, (10 + n * 7 % 130, 5 + n * 3 % 60))
    return np.asarray(page) / 255


def save(path, levels, **options):
    Image.fromarray(np.clip(levels, 0, 255).astype(np.uint8)).save(path, **options)


def photo(path, a):
    shade = np.linspace(120, 210, a.shape[1]) + np.random.default_rng(0).normal(0, 4, a.shape)
    shade[3:6, -6:-3] = 20  # This is a speck.
    exif = Image.Exif()
    exif[0x0112] = 6  # A phone held upright writes this tag.
    colour = shade[..., None] * (1 - a[..., None] * [0.8, 0.7, 0.3])
    save(path, np.rot90(colour), format="JPEG", exif=exif)


DOWN, ACROSS = np.mgrid[-120:120, -160:160]


def under(light):
    return lambda path, a: save(path, light * (1 - 0.75 * a))


STYLES = {
    "black on white": lambda path, a: save(path, 255 - 255 * a),
    "chalk": lambda path, a: save(path, 60 + 150 * a),
    "clear, black ink": lambda path, a: save(path, np.dstack([0 * a] * 3 + [255 * a])),
    "clear, white ink": lambda path, a: save(path, np.dstack([0 * a + 255] * 3 + [255 * a])),
    "16 bits": lambda path, a: Image.fromarray(np.uint16(60000 - 50000 * a)).save(path),
    "photo": photo,
    "shadow": under(110 + 110 / (1 + np.exp((ACROSS + 70) / 15))),
    "lamp": under(120 + 130 * np.exp(-(ACROSS**2 + DOWN**2) / 12_000)),
    "faint rules": under(np.where(DOWN % 30, 230, 200)),
}


@pytest.mark.parametrize("style", STYLES)
def test_enlarged_digits_come_out_right(tmp_path, bundled, model, style):
    answers = []
    for n, image in enumerate(bundled.test.pixels[:30]):
        STYLES[style](tmp_path / "a.png", enlarged(image, n))
        answers += model.predict(read_digits(tmp_path / "a.png")).tolist()
    assert (answers == bundled.test.labels[:30]).mean() >= 0.8


def test_a_thin_pen_is_thickened_and_centred(tmp_path):
    page = Image.new("L", (1500, 1000), 255)
    ImageDraw.Draw(page).line([(100, 100), (500, 100), (250, 700)], fill=0, width=3)
    page.save(tmp_path / "seven.png")
    image = read_digits(tmp_path / "seven.png").pixels.reshape(28, 28)
    assert image.any(axis=1).sum() == 20
    assert 50 < image.sum() / 255 < 90
    assert [round(np.average(at, weights=image)) for at in np.indices((28, 28))] == [14, 14]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: Image.new("RGBA", (50, 50)).save(path), "is blank"),
        (lambda path: save(path, np.linspace(120, 200, 300) * np.ones((200, 1))), "is blank"),
        (lambda path: Image.new("1", (10_000, 9_000)).save(path), "size limit"),
        (lambda path: Image.new("L", (9000, 4)).save(path), "too thin"),
        (lambda path: path.write_bytes(b"\x89PNG\r\n"), "cut off or damaged"),
    ],
)
def test_pictures_that_are_refused(tmp_path, make, words):
    make(tmp_path / "a.png")
    with pytest.raises(InputError, match=words):
        read_digits(tmp_path / "a.png")


def sheet(tilt):
    is_inside = (abs(ACROSS + tilt * DOWN) < 110) & (abs(DOWN - tilt * ACROSS) < 80)
    return np.where(is_inside, 220, 80)


def on_a_clear_canvas(path, a):
    save(path, np.dstack([255 - 255 * a, 255 * ((abs(ACROSS) < 70) & (abs(DOWN) < 70))]))


def with_a_border(path, a):
    ImageOps.expand(Image.fromarray(np.uint8(255 - 255 * a[70:170, 110:210])), 1).save(path)


def as_imshow_draws(path, a):
    figure = pytest.importorskip("matplotlib.figure").Figure((4, 3))
    figure.subplots().imshow(a[70:170, 110:210])
    figure.savefig(path, dpi=80)


CLUTTER = {
    "sheet on a table": under(sheet(0)),
    "tilted sheet": under(sheet(0.2)),
    "hard shadow": under(np.where(ACROSS > 0, 120, 220)),
    "ruled paper": under(np.where(DOWN % 30 > 1, 230, 120)),
    "margin line": under(np.where(abs(ACROSS + 90) > 1, 230, 80)),
    "frame": under(np.where(np.maximum(abs(DOWN), abs(ACROSS)) == 60, 20, 230)),
    "two digits": lambda path, a: save(path, 255 * (a + np.roll(a, 80, axis=1))),
    "card": on_a_clear_canvas,
    "border": with_a_border,
    "imshow": as_imshow_draws,
}


@pytest.mark.parametrize("clutter", CLUTTER)
def test_more_than_one_figure_on_a_plain_background_is_refused(tmp_path, bundled, clutter):
    for image in bundled.test.pixels[:4]:
        large = Image.fromarray(image.reshape(28, 28)).resize((100, 100))
        CLUTTER[clutter](tmp_path / "a.png", np.pad(np.asarray(large) / 255, [(70,), (110,)]))
        with pytest.raises(InputError, match="crop it to one digit"):
            read_digits(tmp_path / "a.png")


def test_other_ways_to_store_a_picture_give_the_same_pixels(tmp_path, bundled):
    levels = np.rint(255 - 255 * enlarged(bundled.test.pixels[0], 0))
    save(tmp_path / "plain.tif", levels)
    save(tmp_path / "big.tif", levels, big_tiff=True)
    Image.fromarray(np.float32(levels / 127.5 - 1)).save(tmp_path / "signed.tif")
    save(file := io.BytesIO(), levels, format="JPEG", quality=100)
    (tmp_path / "packed.jpg.gz").write_bytes(gzip.compress(file.getvalue()))
    expected = read_digits(tmp_path / "plain.tif").pixels.astype(int)
    for name in "big.tif", "signed.tif", "packed.jpg.gz":
        assert np.abs(read_digits(tmp_path / name).pixels - expected).mean() < 1, name


def test_a_photo_with_a_damaged_tag(tmp_path):
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.new("L", (40, 40)).save(file := io.BytesIO(), "JPEG", exif=tags)
    entry = b"\x01\x12\x00\x03\x00\x00\x00\x01"  # Its last byte counts the tag's values.
    (tmp_path / "a.jpg").write_bytes(file.getvalue().replace(entry, entry[:-1] + b"\xd6"))
    with pytest.raises(InputError, match="damaged"):
        read_digits(tmp_path / "a.jpg")


def test_predict_takes_many_files(run, tmp_path, bundled):
    files = [tmp_path / f"{n}.png" for n in range(2)]
    for n, file in enumerate(files):
        STYLES["chalk"](file, enlarged(bundled.test.pixels[n], n))
    words = "predict", DATA / "model_v1_gamma_theta.npz", *files
    assert json.loads(run(*words, "--json")[1])["predictions"] == [1, 0]
    assert run(*words)[1].splitlines() == [f"{files[0]}: 1", f"{files[1]}: 0"]


@pytest.mark.parametrize("scale", ["jet", "nipy_spectral", "viridis", "hot", "Blues", "magma"])
def test_a_colour_scale_is_read_as_grey_is_or_else_refused(tmp_path, bundled, model, scale):
    colours = pytest.importorskip("matplotlib").colormaps[scale]
    refused, same = 0, 0
    for n in range(20):
        a = enlarged(bundled.test.pixels[n], n)
        save(tmp_path / "grey.png", 255 * a)
        save(tmp_path / "colour.png", 255 * colours(a))
        try:
            grey, colour = (read_digits(tmp_path / f"{name}.png") for name in ("grey", "colour"))
        except InputError:
            refused += 1
        else:
            same += np.array_equal(model.predict(grey), model.predict(colour))
    assert refused + same >= 19
    assert refused <= 1 or scale in ("jet", "nipy_spectral")
