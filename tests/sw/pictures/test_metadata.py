import io
import struct

import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from unhaze import location, pictures
from unhaze.pictures import makers

RGB = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
ARTIST = "© Zoë".encode()
XMP = b"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" xmlns:e="http://ns.adobe.com/exif/1.0/"
 xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 GPano:ProjectionType="equirectangular" tiff:Orientation="6" drone-dji:GpsLongtitude="+8.5417"
 drone-dji:LRFTargetLat="47.3769" drone-dji:GimbalYawDegree="+12.30" photoshop:City="Zurich">
<e:GPSLatitude>47,22.614N</e:GPSLatitude><xmp:Thumbnails><rdf:Alt>stale</rdf:Alt></xmp:Thumbnails>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""
PLACES = (b"8.5417", b"47.3769", b"47,22.614N", b"Zurich")


def camera_exif():
    exif = Image.Exif()
    exif.update({Base.Make: "Maker", Base.Model: "Drone", Base.Artist: ARTIST, Base.Orientation: 6})
    exif.update({Base.XResolution: 300, Base.YResolution: 200, Base.ResolutionUnit: 2})
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: "2024:01:01 08:00:00",
        Base.LensModel: "24 mm f/1.7",
        Base.FocalLength: IFDRational(88, 10),
        Base.ExposureBiasValue: IFDRational(-1, 3),
        Base.ExifImageWidth: 24,
        Base.ExifImageHeight: 16,
    }
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (47.0, 22.0, 36.0)}
    return exif


def saved(path, **options):
    Image.fromarray(RGB).save(path, **options)
    return path


def drone_photo(path):
    exif = camera_exif()
    if path.suffix == ".heic":
        pillow_heif.from_pillow(Image.fromarray(RGB)).save(path, exif=exif.tobytes(), xmp=XMP)
        return path
    if path.suffix == ".tif":
        exif[Base.XMLPacket] = XMP
        return saved(path, tiffinfo=dict(exif))
    (chunks := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", XMP)
    return saved(path, exif=exif.tobytes(), xmp=XMP, pnginfo=chunks, dpi=(300, 200))


@pytest.mark.parametrize("keep_location", [False, True])
@pytest.mark.parametrize(
    ("source", "output"),
    [
        *((".jpg", output) for output in (".jpg", ".png", ".tif", ".webp")),
        *((source, ".jpg") for source in (".png", ".tif", ".webp", ".avif", ".heic")),
    ],
)
def test_metadata_is_kept_and_the_location_only_on_request(source, output, keep_location, tmp_path):
    picture = pictures.read(drone_photo(tmp_path / f"in{source}"))
    left_out = pictures.write(path := tmp_path / f"out{output}", picture, keep_location)
    assert left_out == (() if keep_location else (location.LEFT_OUT,))

    image, data = Image.open(path), path.read_bytes()
    exif = image.getexif()
    camera = exif.get_ifd(IFD.Exif)
    assert image.size == (camera[Base.ExifImageWidth], camera[Base.ExifImageHeight]) == (16, 24)
    assert Base.Orientation not in exif and b"Orientation=" not in data and b"stale" not in data
    assert (exif[Base.Make], exif[Base.Model]) == ("Maker", "Drone")
    assert ARTIST in data or source == ".avif"  # Pillow's AVIF plugin rewrites the tags as ASCII
    assert (camera[Base.DateTimeOriginal], camera[Base.LensModel]) == ("2024:01:01 08:00:00", "24 mm f/1.7")
    assert (camera[Base.FocalLength], camera[Base.ExposureBiasValue]) == (
        IFDRational(88, 10),
        IFDRational(-1, 3),
    )
    assert pictures.read(path).metadata.dpi == pytest.approx((200, 300), abs=0.1)
    assert b'GPano:ProjectionType="equirectangular"' in image.info["xmp"] and b"GimbalYawDegree" in data
    assert exif.get_ifd(IFD.GPSInfo).get(GPS.GPSLatitude) == ((47, 22, 36) if keep_location else None)
    assert [place in data for place in PLACES] == [keep_location] * len(PLACES)


def test_a_format_without_metadata_names_what_it_lacks(tmp_path):
    picture = pictures.read(drone_photo(tmp_path / "in.jpg"))
    assert pictures.write(tmp_path / "out.ppm", picture, keep_location=True) == ("EXIF", "XMP", "DPI")


def test_a_plain_picture_lacks_nothing(tmp_path):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {GPS.GPSVersionID: b"\2\3\0\0"}  # as a camera without a fix writes
    assert pictures.write(tmp_path / "out.png", pictures.read(saved(tmp_path / "in.jpg", exif=exif))) == ()


def test_the_exif_thumbnail_goes(tmp_path):
    Image.fromarray(RGB[:4, :4]).save(thumbnail := io.BytesIO(), "JPEG")
    entry = "<HHII"
    first = struct.pack(f"<H{entry[1:]}I", 1, IFD.Exif, 4, 1, 26, 44)
    camera = struct.pack(f"<H{entry[1:]}I", 1, IFD.MakerNote, 7, 4, 1, 0)
    second = struct.pack(f"<H{entry[1:] * 2}I", 2, 513, 4, 1, 74, 514, 4, 1, thumbnail.tell(), 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + first + camera + second + thumbnail.getvalue()
    source = saved(tmp_path / "in.jpg", exif=exif)
    assert Image.open(source).getexif().get_ifd(IFD.IFD1)
    assert pictures.write(output := tmp_path / "out.jpg", pictures.read(source), keep_location=True) == ()
    assert thumbnail.getvalue() not in output.read_bytes()


NOTE, COMMENT = b"Maker\0offsets, and a landmark", "Zoë"


def noted_exif(endian, note=NOTE):
    (exif := camera_exif()).endian = endian
    comment = b"UNICODE\0" + COMMENT.encode("utf-16-le" if endian == "<" else "utf-16-be")
    exif[IFD.Exif] |= {IFD.MakerNote: note, Base.UserComment: comment}
    return exif.tobytes()


def exif_block(path):
    return Image.open(path).info["exif"].removeprefix(b"Exif\0\0")


@pytest.mark.parametrize("endian", "<>")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_the_makers_notes_go_with_the_location_and_keep_their_offsets(suffix, endian, tmp_path):
    source, output = saved(tmp_path / "in.jpg", exif=noted_exif(endian)), tmp_path / f"out{suffix}"
    assert makers.WITHHELD in pictures.write(output, pictures.read(source))
    assert NOTE not in output.read_bytes()

    assert pictures.write(output, pictures.read(source), keep_location=True) == ()
    before, after = exif_block(source), exif_block(output)
    assert (after[:2], after.index(NOTE)) == (before[:2], before.index(NOTE))
    old, new = (Image.open(path).getexif() for path in (source, output))
    for tag in (IFD.MakerNote, Base.UserComment, Base.LensModel):
        assert new.get_ifd(IFD.Exif)[tag] == old.get_ifd(IFD.Exif)[tag]
    assert new.get_ifd(IFD.GPSInfo) == old.get_ifd(IFD.GPSInfo) and new[Base.Model] == "Drone"


def segment(number, contents):
    return struct.pack(">HH", 0xFFE0 + number, 2 + len(contents)) + contents


def test_a_thermal_cameras_readings_go_with_the_location(tmp_path):
    readings = segment(1, b"FLIR\0degrees") + segment(3, b"more degrees")
    picture, output = pictures.read(saved(tmp_path / "in.jpg", extra=readings)), tmp_path / "out.jpg"
    assert pictures.write(output, picture) == (makers.WITHHELD,) and b"degrees" not in output.read_bytes()
    assert pictures.write(output, picture, keep_location=True) == () and readings in output.read_bytes()
    assert pictures.write(tmp_path / "out.png", picture, keep_location=True) == (makers.NAME,)


@pytest.mark.parametrize(
    ("note", "suffix", "named"),
    [
        (NOTE, ".tif", makers.NAME),
        (NOTE.ljust(65_000), ".jpg", makers.NAME),
        (NOTE + b"\xff\xd8\xff\xdb", ".jpg", "the maker's notes, which hold a preview"),
    ],
    ids=["tiff", "long", "preview"],
)
def test_notes_that_cannot_be_kept_do_not_cost_the_other_tags(note, suffix, named, tmp_path):
    picture = pictures.read(saved(tmp_path / "in.jpg", exif=noted_exif("<", note)))
    assert pictures.write(output := tmp_path / f"out{suffix}", picture, keep_location=True) == (named,)
    assert NOTE not in output.read_bytes() and Image.open(output).getexif()[Base.Model] == "Drone"


CREDITS = {(2, 80): "Zoë".encode(), (2, 25): [b"fog", b"dawn"]}
IPTC_PLACES = {(2, 90): b"Zurich", (2, 120): b"At 47.3769, 8.5417"}


def press_photo(path):
    fields = (CREDITS | IPTC_PLACES | {(2, 202): b"stale"}).items()
    values = [
        (key, each) for key, value in fields for each in (value if isinstance(value, list) else [value])
    ]
    block = b"".join(struct.pack(">BBBH", 0x1C, *key, len(each)) + each for key, each in values)
    block += bytes(-len(block) % 4)
    if path.suffix == ".tif":  # typed as words, as Photoshop does
        words = np.frombuffer(block, "<u4").tolist()
        tifffile.imwrite(path, RGB, metadata=None, extratags=[(33723, "I", len(words), words)])
        return path
    resource = b"Photoshop 3.0\x008BIM\4\4\0\0" + struct.pack(">I", len(block)) + block
    return saved(path, extra=segment(13, resource))


@pytest.mark.parametrize("output", [".jpg", ".tif"])
@pytest.mark.parametrize("source", [".jpg", ".tif"])
def test_iptc_is_kept_and_its_places_only_on_request(source, output, tmp_path):
    picture, path = pictures.read(press_photo(tmp_path / f"in{source}")), tmp_path / f"out{output}"
    assert pictures.write(path, picture) == (location.LEFT_OUT,)
    assert IptcImagePlugin.getiptcinfo(Image.open(path)) == CREDITS
    assert pictures.write(path, picture, keep_location=True) == ()
    assert IptcImagePlugin.getiptcinfo(Image.open(path)) == CREDITS | IPTC_PLACES
    assert pictures.write(tmp_path / "out.webp", picture, keep_location=True) == ("IPTC",)


@pytest.mark.parametrize(("tail", "is_named"), [(b"MotionPhoto_Data....ftypmp42", True), (bytes(99), False)])
def test_what_follows_a_jpeg_is_named_unless_it_is_padding(tail, is_named, tmp_path):
    source = saved(tmp_path / "in.jpg", progressive=True, comment=b"\xff\xd9")
    source.write_bytes(source.read_bytes() + tail)
    assert bool(pictures.read(source).metadata.left_out) == is_named


def test_a_pngs_unusual_gamma_is_named(tmp_path):
    for gamma, named in ((45455, ()), (100000, ("the gamma",))):
        (chunks := PngImagePlugin.PngInfo()).add(b"gAMA", struct.pack(">I", gamma))
        assert pictures.read(saved(tmp_path / "in.png", pnginfo=chunks)).metadata.left_out == named


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"xmp": XMP[:-60]}, "unreadable XMP"),
        ({"extra": segment(11, b"JP\0\1jumbc2pa 8.5417")}, "the content credentials"),
        ({"comment": b"GPS (8.5417, 47.3769, 19)"}, location.LEFT_OUT),
        ({"xmp": b'<x xmlns:g="http://ns.adobe.com/hdr-gain-map/1.0/" g:Version="8.5417"/>'}, "the gain map"),
    ],
)
def test_what_cannot_go_along_is_named(options, named, tmp_path):
    picture = pictures.read(saved(tmp_path / "in.jpg", **options))
    assert pictures.write(output := tmp_path / "out.jpg", picture) == (named,)
    assert b"8.5417" not in output.read_bytes()


def test_a_jpeg_s_further_pictures_are_named(tmp_path):
    main, further = Image.fromarray(RGB), Image.fromarray(~RGB)
    main.save(source := tmp_path / "in.jpg", "MPO", save_all=True, append_images=[further])
    assert pictures.read(source).metadata.left_out == ("further pictures, such as a depth or gain map",)


def test_broken_exif_does_not_cost_the_picture(tmp_path):
    exif = camera_exif().tobytes()
    for position in range(6, len(exif)):
        source = saved(tmp_path / "in.jpg", exif=exif[:position] + b"\x07" + exif[position + 1 :])
        for suffix in (".jpg", ".tif"):
            pictures.write(output := tmp_path / f"out{suffix}", pictures.read(source), keep_location=True)
            assert pictures.read(output).rgb.size == RGB.size


def test_a_geotiff_keeps_its_place_only_on_request(tmp_path):
    place = {33550: (0.1, 0.1, 0.0), 33922: (0.0, 0.0, 0.0, 465123.25, 5247000.5, 0.0), 34735: (1, 1, 0, 0)}
    tags = [(tag, "H" if tag == 34735 else "d", len(value), value) for tag, value in place.items()]
    tifffile.imwrite(source := tmp_path / "in.tif", RGB, extratags=tags)
    picture, output = pictures.read(source), tmp_path / "out.tif"
    for keep_location, expected in ((False, {}), (True, place)):
        assert pictures.write(output, picture, keep_location) == (
            () if keep_location else (location.LEFT_OUT,)
        )
        with tifffile.TiffFile(output) as file:
            assert {tag.code: tag.value for tag in file.pages.first.tags if tag.code in place} == expected
    assert pictures.write(tmp_path / "out.png", picture, keep_location=True) == ("GeoTIFF's tags",)
