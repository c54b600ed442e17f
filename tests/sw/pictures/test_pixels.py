import io
import struct
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from unhaze import pictures
from unhaze.errors import UnhazeError
from unhaze.pictures import Picture, writing

RGB = np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)
ALPHA = np.random.default_rng(1).integers(0, 256, (9, 14), np.uint8)
GREY = RGB[..., 0]
GREY_TWIN = np.dstack([GREY] * 3)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def deep(pixels):
    return pixels.astype(np.uint16) * 257


def shallow(pixels, bits):
    return deep(pixels) >> 16 - bits


def png(width, height, colour_type, rows, *more):
    """A 16-bit PNG, which Pillow cannot write in colour."""
    header = struct.pack(">IIBBBBB", width, height, 16, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows))
    chunks = (b"IHDR" + header, *more, b"IDAT" + data, b"IEND")
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def encoded(image, kind, **options):
    data = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(data, kind, **options)
    return data.getvalue()


def tiff(pixels, **options):
    data = io.BytesIO()
    tifffile.imwrite(data, pixels, **options)
    return data.getvalue()


def pages(*written):
    """Each is pixels and tifffile's options."""
    with tifffile.TiffWriter(data := io.BytesIO()) as writer:
        for pixels, options in written:
            writer.write(pixels, metadata=None, **options)
    return data.getvalue()


def heic(pixels, **options):
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(
        data := io.BytesIO(), quality=-1, chroma=444, **options
    )
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, bits=None):
        (path := tmp_path / "Brouillard à l'aube.PIC").write_bytes(data)
        return pictures.read(path, bits)

    return read


PLANES = {"photometric": "rgb", "planarconfig": "separate"}
THUMBNAIL, REDUCED = RGB[::3, ::3], {"subfiletype": 1}
RGBA = np.dstack([RGB, ALPHA])
TWINS = {
    "rgba": (encoded(np.dstack([RGB, ALPHA]), "PNG"), RGB, ALPHA),
    "grey": (encoded(GREY, "PNG"), GREY_TWIN, None),
    "grey alpha": (encoded(np.dstack([GREY, ALPHA]), "PNG"), GREY_TWIN, ALPHA),
    "bilevel": (encoded(GREY > 127, "PNG"), (GREY_TWIN > 127) * 255, None),
    "webp": (encoded(np.dstack([RGB, ALPHA]), "WEBP", lossless=True, exact=True), RGB, ALPHA),
    "bmp": (encoded(RGB, "BMP"), RGB, None),
    "png 16 rgb": (png(14, 9, 2, deep(RGB)), RGB, None),
    "png 16 rgba": (png(14, 9, 6, deep(np.dstack([RGB, ALPHA]))), RGB, ALPHA),
    "png 16 grey": (png(14, 9, 0, deep(GREY)), GREY_TWIN, None),
    "png 16 grey alpha": (png(14, 9, 4, deep(np.dstack([GREY, ALPHA]))), GREY_TWIN, ALPHA),
    "png 16 black": (png(14, 9, 0, GREY * 0), GREY_TWIN * 0, None),
    "png 12 in 16": (png(14, 9, 2, shallow(RGB, 12), b"sBIT\x0c\x0c\x0c"), RGB, None),
    "png 12 in 16 grey": (png(14, 9, 0, shallow(GREY, 12), b"sBIT\x0c"), GREY_TWIN, None),
    "png 12 scaled up": (png(14, 9, 2, deep(RGB), b"sBIT\x0c\x0c\x0c"), RGB, None),
    "png 16 black and white": (png(14, 9, 2, (RGB > 127) * 0xFFFF), (RGB > 127) * 255, None),
    "png 16 white": (png(14, 9, 2, RGB * 0 + np.uint16(0xFFFF)), RGB * 0 + 255, None),
    "ppm 10": (b"P6 14 9 1023\n" + shallow(RGB, 10).astype(">u2").tobytes(), RGB, None),
    "pgm 16": (b"P5 14 9 65535\n" + deep(GREY).astype(">u2").tobytes(), GREY_TWIN, None),
    "tiff 16 rgb": (tiff(deep(RGB)), RGB, None),
    "tiff 16 big-endian": (tiff(deep(RGB), byteorder=">"), RGB, None),
    "tiff 16 deflated": (tiff(deep(RGB), compression="zlib", predictor=True), RGB, None),
    "tiff 16 tiled": (tiff(deep(RGB), tile=(16, 16)), RGB, None),
    "tiff 16 rgba": (tiff(deep(np.dstack([RGB, ALPHA]))), RGB, ALPHA),
    "tiff 16 planes": (tiff(deep(RGB).transpose(2, 0, 1), **PLANES), RGB, None),
    "tiff 8 planes": (tiff(RGB.transpose(2, 0, 1), **PLANES), RGB, None),
    "tiff 16 grey": (tiff(deep(GREY)), GREY_TWIN, None),
    "tiff 16 grey big-endian": (tiff(deep(GREY), byteorder=">"), GREY_TWIN, None),
    "tiff 16 inverted": (tiff(~deep(GREY), photometric="miniswhite"), GREY_TWIN, None),
    "tiff float": (tiff((GREY / 255).astype(np.float32)), GREY_TWIN, None),
    "tiff cmyk": (encoded(Image.fromarray(RGB).convert("CMYK"), "TIFF"), RGB, None),
    "tiff lzw": (encoded(RGB, "TIFF", compression="tiff_lzw"), RGB, None),
    "tiff fax": (encoded(GREY > 127, "TIFF", compression="group4"), (GREY_TWIN > 127) * 255, None),
    "tiff grey alpha": (encoded(np.dstack([GREY, ALPHA]), "TIFF"), GREY_TWIN, ALPHA),
    "tiff float rgb": (
        tiff((RGB / 255).astype(np.float32), photometric="rgb", compression="zlib", predictor=True),
        RGB,
        None,
    ),
    "tiff half rgba": (tiff((RGBA / 255).astype(np.float16), photometric="rgb"), RGB, ALPHA),
    "tiff double planes": (tiff(RGB.transpose(2, 0, 1) / 255, **PLANES), RGB, None),
    "bigtiff": (tiff(RGB, bigtiff=True), RGB, None),
    "bigtiff big-endian": (tiff(RGB, bigtiff=True, byteorder=">"), RGB, None),
    **{
        f"tiff {bits} in 16": (
            tiff(shallow(RGB, bits), extratags=[(281, "H", 3, [2**bits - 1] * 3)]),
            RGB,
            None,
        )
        for bits in (10, 12, 14)
    },
    "tiff 4": (tiff(GREY >> 4, bitspersample=4), (GREY_TWIN >> 4) * 17, None),
    "tiff 12 packed": (tiff(shallow(RGB, 12), bitspersample=12), RGB, None),
    "tiff thumbnail first": (pages((THUMBNAIL, REDUCED), (RGB, {})), RGB, None),
    "tiff overviews": (pages((RGB, {}), (RGB[::2, ::2], REDUCED), (THUMBNAIL, REDUCED)), RGB, None),
    "tiff under its thumbnail": (pages((THUMBNAIL, REDUCED | {"subifds": 1}), (RGB, {})), RGB, None),
    "tiff mask": (
        pages((RGB, {}), (ALPHA > 99, {"subfiletype": 4, "photometric": "mask"})),
        RGB,
        (ALPHA > 99) * 255,
    ),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_file_reads_as_its_rgb_twin(name, read):
    data, rgb, alpha = TWINS[name]
    picture = read(data)
    assert picture.rgb.dtype == np.uint8
    np.testing.assert_array_equal(picture.rgb, rgb)
    np.testing.assert_array_equal(picture.alpha, alpha)


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_palette_keeps_its_colours_and_transparency(kind, read):
    indices = GREY % 4
    colours = RGB[0, :4]
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    assert read(encoded(image, kind)).alpha is None
    picture = read(encoded(image, kind, transparency=2))
    np.testing.assert_array_equal(picture.rgb, colours[indices])
    np.testing.assert_array_equal(picture.alpha, (indices != 2) * 255)


@pytest.mark.parametrize(("mode", "progressive"), [("CMYK", False), ("RGB", True)])
def test_unusual_jpegs_keep_their_colours(mode, progressive, read):
    image = Image.fromarray(RGB).convert(mode)
    picture = read(encoded(image, "JPEG", quality=100, subsampling=0, progressive=progressive))
    assert np.abs(picture.rgb - RGB.astype(int)).max() <= 4


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG", "AVIF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_exif_turns_a_picture_upright_once(kind, orientation, turns, read):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = read(encoded(RGB, kind)).rgb
    np.testing.assert_array_equal(read(encoded(RGB, kind, exif=exif)).rgb, np.rot90(stored, turns))


@pytest.mark.parametrize("suffix", [".PNG", ".tif", ".webp"])
def test_writing_keeps_pixels_alpha_and_profile(suffix, tmp_path):
    pictures.write(path := tmp_path / f"new/out{suffix}", Picture(RGB, ALPHA, PROFILE))
    picture = pictures.read(path)
    np.testing.assert_array_equal(picture.to_array(), np.dstack([RGB, ALPHA]))
    assert picture.profile == PROFILE


def test_a_jpeg_keeps_the_profile_but_refuses_transparency(tmp_path):
    pictures.write(tmp_path / "opaque.jpg", Picture(RGB, np.full_like(ALPHA, 255), PROFILE))
    assert pictures.read(tmp_path / "opaque.jpg").profile == PROFILE
    with pytest.raises(UnhazeError, match="would lose the transparency"):
        pictures.write(tmp_path / "sheer.jpg", Picture(RGB, ALPHA))
    assert not (tmp_path / "sheer.jpg").exists()


def test_a_webp_too_large_for_lossless_coding_is_lossy_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_MOST_LOSSLESS_PIXELS", HALF.size - 1)
    (named,) = pictures.write(path := tmp_path / "out.webp", Picture(SMOOTH, HALF, PROFILE))
    picture = pictures.read(path)
    assert "lossy" in named and 0 < np.abs(picture.rgb - SMOOTH.astype(int)).mean() < 3
    assert (picture.alpha == HALF).all() and picture.profile == PROFILE


def linear_grey_profile():
    white = PROFILE[68:80]
    header = PROFILE[4:16] + b"GRAY" + PROFILE[20:128]
    table = struct.pack(">I4sII4sII", 2, b"wtpt", 156, 20, b"kTRC", 176, 12)
    body = header + table + b"XYZ \0\0\0\0" + white + b"curv" + bytes(8)  # an empty curve is linear light
    return struct.pack(">I", len(body) + 4) + body


@pytest.mark.parametrize(("kind", "shape"), [("PNG", (2, 2)), ("PNG", (2, 2, 2)), ("TIFF", (2, 2, 2))])
def test_a_grey_profile_is_applied_because_rgb_cannot_carry_it(kind, shape, read):
    picture = read(encoded(np.full(shape, 55, np.uint8), kind, icc_profile=linear_grey_profile()))
    assert picture.profile is None
    assert np.abs(picture.rgb - 128.0).max() <= 1


@pytest.mark.parametrize("space", [b"GRAY", b"CMYK", b"Lab "])
def test_a_profile_left_from_another_colour_space_is_ignored(space, read):
    picture = read(encoded(RGB, "PNG", icc_profile=linear_grey_profile().replace(b"GRAY", space)))
    assert picture.profile is None
    np.testing.assert_array_equal(picture.rgb, RGB)


def flipped(data, index):
    return data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]


FRAMES = {"save_all": True, "append_images": [Image.fromarray(~RGB)]}
BAD = {
    "empty": (b"", "is empty"),
    "text": (b"fog, mostly\n", "its format is not supported"),
    "postscript": (encoded(RGB, "EPS"), "its format, EPS, is not supported"),
    "jpeg 2000": (encoded(RGB, "JPEG2000"), "its format, JPEG2000, is not supported"),
    "jpeg 12": (encoded(RGB, "JPEG").replace(b"\xc0\0\x11\x08", b"\xc1\0\x11\x0c"), "cannot handle 12-bit"),
    "short png": (encoded(RGB, "PNG")[:200], "truncated"),
    "short jpeg": (encoded(RGB, "JPEG")[:-40], "truncated"),
    "short tiff": (tiff(RGB, compression="zlib")[:-40], "truncated"),
    "bad checksum": (flipped(encoded(RGB, "PNG"), -14), "damaged"),
    "wide header": (png(65536, 1, 2, []), "limit of"),
    "vast header": (png(10**5, 10**5, 2, []), "limit of"),
    "animation": (encoded(RGB, "GIF", **FRAMES), "several pictures"),
    "pages": (encoded(RGB, "TIFF", **FRAMES), "several pictures"),
    "unscaled floats": (tiff(GREY.astype(np.float32)), "scale of float32"),
    "holes": (tiff(np.where(GREY > 99, np.float32(1), np.nan)), "NaN"),
    "32 bits": (tiff(GREY.astype(np.int32)), "scale of int32"),
    "only a thumbnail": (pages((THUMBNAIL, REDUCED)), "only a thumbnail"),
    "pages of two sizes": (pages((RGB, {}), (RGB[1:], {})), "several pictures"),
    "bands": (tiff(np.dstack([RGB, RGB]), photometric="minisblack", planarconfig="contig"), "has 6 bands"),
    "hdr png": (png(14, 9, 2, deep(RGB), b"cICP\x09\x10\0\1"), "it is HDR"),
    "hdr heic": (heic(RGB, color_primaries=9, transfer_characteristics=18), "it is HDR"),
    "hdr profile": (encoded(RGB, "JPEG", icc_profile=PROFILE + b"cicp\0\0\0\0\x09\x10\0\1"), "it is HDR"),
    "hdr avif": (encoded(RGB, "AVIF").replace(b"nclx\0\1\0\x0d", b"nclx\0\x09\0\x10"), "it is HDR"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_the_cause(name, read, capfd):
    data, cause = BAD[name]
    with pytest.raises(UnhazeError, match=f"aube.PIC: .*{cause}"):
        read(data)
    assert capfd.readouterr().err == ""


FILLED = np.where(ALPHA[..., None] > 200, 0xFFFF, shallow(RGB, 12))  # as a map's empty parts, or dead pixels
FILLED_TWIN = np.where(FILLED == 0xFFFF, 255, RGB)
UNDECLARED = {
    "tiff with a fill": (tiff(FILLED), FILLED_TWIN),
    "png with a fill": (png(14, 9, 2, FILLED), FILLED_TWIN),
    "tiff": (tiff(shallow(RGB, 12)), RGB),
    "tiff with alpha": (tiff(np.dstack([shallow(RGB, 12), deep(ALPHA)])), RGBA),
    "png": (png(14, 9, 2, shallow(RGB, 12)), RGB),
    "grey png": (png(14, 9, 0, shallow(GREY, 12)), GREY_TWIN),
    "ppm": (b"P6 14 9 65535\n" + shallow(RGB, 12).astype(">u2").tobytes(), RGB),
}


@pytest.mark.parametrize("name", UNDECLARED)
def test_an_undeclared_depth_is_refused_until_it_is_given(name, read):
    data, pixels = UNDECLARED[name]
    with pytest.raises(UnhazeError, match=r"as 12-bit data would.*--bits"):
        read(data)
    np.testing.assert_array_equal(read(data, bits=12).to_array(), pixels)
    dark = np.where(FILLED == 0xFFFF, 255, RGB >> 4) if "fill" in name else pixels[..., :3] >> 4
    np.testing.assert_array_equal(read(data, bits=16).rgb, dark)


@pytest.mark.parametrize(
    "data", [UNDECLARED["tiff"][0], TWINS["tiff thumbnail first"][0]], ids=["12", "thumb"]
)
def test_a_tiff_that_pillow_misreads_is_refused_as_an_image(data):
    with pytest.raises(UnhazeError, match=r"pictures\.read"):
        pictures.from_image(Image.open(io.BytesIO(data)))


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (tiff(RGBA, photometric="rgb", extrasamples=["unspecified"]), "1 further band"),
        (pages((THUMBNAIL, {}), (RGB, {})), "a further page of 5×3"),
    ],
    ids=["band", "page"],
)
def test_what_is_left_out_of_a_tiff_is_named(data, named, read):
    picture = read(data)
    np.testing.assert_array_equal(picture.to_array(), RGB)
    assert picture.metadata.left_out == (named,)


SMOOTH = np.asarray(Image.fromarray(RGB[:3, :3]).resize((64, 48), Image.BILINEAR))
HALF = np.full((48, 64), 128, np.uint8)
LOSSY = {
    "avif": encoded(SMOOTH, "AVIF", quality=95),
    "heic": heic(SMOOTH),
    "tiff jpeg": tiff(SMOOTH, compression="jpeg"),
    "tiff ycbcr": encoded(Image.fromarray(SMOOTH).convert("YCbCr"), "TIFF"),
    "tiff lab": encoded(Image.fromarray(SMOOTH).convert("LAB"), "TIFF"),
    "tiff palette": encoded(Image.fromarray(SMOOTH).quantize(), "TIFF"),
    "tiff premultiplied": tiff(np.dstack([SMOOTH // 2, HALF]), extrasamples=["assocalpha"]),
}


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_file_reads_close_to_its_source(name, read):
    assert np.abs(read(LOSSY[name]).rgb - SMOOTH.astype(int)).mean() < 4


def test_a_heic_or_avif_of_ten_bits_is_scaled_and_says_so(read):
    pillow_heif.from_bytes("RGB;16", (64, 48), deep(SMOOTH).tobytes()).save(data := io.BytesIO(), quality=90)
    for each in (
        data.getvalue(),
        imagecodecs.avif_encode(shallow(SMOOTH, 10), 95, bitspersample=10, speed=10),
    ):
        picture = read(each)
        assert np.abs(picture.rgb - SMOOTH.astype(int)).mean() < 4
        assert picture.metadata.left_out == ("the depth past 8 bits",)
    assert read(LOSSY["avif"]).metadata.left_out == read(LOSSY["heic"]).metadata.left_out == ()


def test_a_dng_is_developed_from_its_sensor_data_and_not_its_thumbnail(read):
    scene = np.zeros((48, 64, 3))
    scene[:, :32, 0] = scene[:, 32:, 2] = 4000  # red beside blue
    rows, columns = np.indices((48, 64))
    mosaic = scene[rows, columns, rows % 2 + columns % 2].astype(np.uint16)
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Maker"), (272, "s", 0, "Drone"), (274, "H", 1, 6)]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    first = REDUCED | {"subifds": 1, "extratags": camera}
    picture = read(pages((THUMBNAIL, first), (mosaic, {"photometric": "cfa", "extratags": sensor})))
    assert picture.rgb.shape == (64, 48, 3)
    np.testing.assert_allclose(picture.rgb[[10, 54], 24], [[255, 0, 0], [0, 0, 255]], atol=12)
    assert picture.metadata.exif[272] == "Drone"


def test_a_phone_photo_with_a_second_image_reads_as_the_first(read):
    assert (read(encoded(RGB, "MPO", **FRAMES)).rgb == read(encoded(RGB, "JPEG")).rgb).all()


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(sorted(TWINS)), st.floats(0, 1, exclude_max=True))
def test_a_cut_file_is_refused_or_still_whole(tmp_path_factory, name, fraction):
    data, rgb, _ = TWINS[name]
    (path := tmp_path_factory.getbasetemp() / "cut").write_bytes(data[: int(len(data) * fraction)])
    try:
        picture = pictures.read(path)
    except UnhazeError:
        return
    np.testing.assert_array_equal(picture.rgb, rgb)


@pytest.mark.parametrize("array", [RGB, deep(RGB), RGB / 255, (RGB / 255).astype(np.float32)])
def test_arrays_are_scaled_by_their_type(array):
    np.testing.assert_array_equal(pictures.from_array(array).rgb, RGB)


@pytest.mark.parametrize(
    "array",
    [RGB.transpose(2, 0, 1), RGB[None], RGB[:0], RGB.astype(int), RGB * 1.0, RGB * np.nan, shallow(RGB, 12)],
)
def test_an_ambiguous_array_is_refused(array):
    with pytest.raises(UnhazeError):
        pictures.from_array(array)
