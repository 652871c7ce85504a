"""Images, IDX files and word vectors."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from heedful.errors import HeedfulError
from heedful.text.images import read_idx, read_image
from heedful.text.vectors import read_vectors

GRAY = np.add.outer(np.arange(16) * 8, np.arange(24) * 5).astype(np.uint8)
GRAY_16 = GRAY.astype(np.uint16) * 256 + 17


def encode_image(image, image_format="png", **options):
    stream = io.BytesIO()
    image.save(stream, image_format, **options)
    return stream.getvalue()


def encode_rotated_jpeg():
    exif = Image.Exif()
    exif[0x112] = 6
    image = Image.fromarray(GRAY).rotate(90, expand=True)
    return encode_image(image, "jpeg", exif=exif, quality=99)


IMAGES = {
    "uint16 array": GRAY_16,
    "int64 array": GRAY.astype(np.int64),
    "float array": GRAY / 255,
    "one-channel array": GRAY[..., None],
    "mode I, 8 bits": Image.fromarray(GRAY).convert("I"),
    "mode I, 16 bits": Image.fromarray(GRAY_16.astype(np.int32)),
    "mode F, to 255": Image.fromarray(GRAY).convert("F"),
    "mode F, to 1": Image.fromarray((GRAY / 255).astype(np.float32)),
    "16-bit PNG": encode_image(Image.fromarray(GRAY_16)),
    "palette PNG": encode_image(Image.fromarray(GRAY).convert("P")),
    "CMYK JPEG": encode_image(Image.fromarray(GRAY).convert("CMYK"), "jpeg", quality=99),
    "rotated JPEG": encode_rotated_jpeg(),
    "WebP": encode_image(Image.fromarray(GRAY), "webp", lossless=True),
}


@pytest.mark.parametrize("name", IMAGES)
def test_pixel_formats_give_the_same_image(name):
    image, image_size = read_image(IMAGES[name], 100)
    assert image_size == (24, 16)
    tolerance = 3 if "JPEG" in name else 0
    assert abs(np.array(image) - GRAY[..., None].astype(int)).max() <= tolerance


def test_true_and_transparent_pixels_are_white():
    assert np.array(read_image(np.eye(2, dtype=bool), 2)[0])[0, :, 0].tolist() == [255, 0]
    assert np.array(read_image(encode_image(Image.new("LA", (2, 2))), 2)[0]).min() == 255


@pytest.mark.parametrize("pixels", [[[-1.0]], [[np.nan]], [[70_000]], [1], [["a"]]])
def test_array_without_a_known_range_or_shape_is_refused(pixels):
    with pytest.raises(HeedfulError, match="expected"):
        read_image(np.array(pixels), 1)


@pytest.mark.parametrize("content", [b"", b"text", IMAGES["palette PNG"][:-60]], ids=range(3))
def test_invalid_image_is_reported_by_name(write_file, content):
    with pytest.raises(HeedfulError, match=r"x\.png: "):
        read_image(write_file("x.png", content), 10)


@given(
    st.sampled_from(["16-bit PNG", "rotated JPEG", "WebP"]),
    st.integers(0, 999),
    st.binary(max_size=2),
)
def test_corrupt_image_is_read_or_refused(name, position, replacement):
    content = bytearray(IMAGES[name])
    position %= len(content)
    content[position : position + 1] = replacement
    try:
        assert read_image(bytes(content), 8)[0].mode == "RGB"
    except HeedfulError as error:
        assert str(error).startswith("the image: ")


def test_idx(write_file):
    content = struct.pack(">4I", 0x803, 1, 16, 24) + GRAY.tobytes()
    assert (read_idx(write_file("a.idx", content)) == GRAY).all()
    with pytest.raises(HeedfulError, match="not a complete IDX file"):
        read_idx(write_file("a.idx", content[:-1]))


@pytest.mark.parametrize("header", [[], ["8 2"]])
def test_only_ascii_space_ends_a_vector_word(write_file, header):
    lines = ["The 1 2", "the 3 4", ". . . 0 0", "\xa0cat 9 9 ", "\x85 8 8", " 7 7", "cat\t5\t6 "]
    words, vectors = read_vectors(write_file("a.vec", header + lines), ())
    assert (words, vectors.tolist()) == (["the", "cat"], [[1, 2], [5, 6]])


@pytest.mark.parametrize("line", ["b 1 nan", "b 1", "b 0.1 0.2 0.3", "b 1 1e9"])
def test_invalid_vector_is_reported_with_its_line(write_file, line):
    with pytest.raises(HeedfulError, match=r"a\.vec:2: expected a word and 2 numbers"):
        read_vectors(write_file("a.vec", ["a 1 2", line]), ())
