import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from dalab import InputError
from dalab.io.images import convert_pil_image, read_exif_orientation, read_image, read_image_size
from tests.utils.datasets import save_image

NOISE = np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_truncated_images_are_refused(tmp_path, suffix):
    path = save_image(
        tmp_path / f"cut{suffix}", np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    )
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match=f"cut{suffix}"):
        read_image(path)


def test_hot_pixel_does_not_hide_narrow_range(tmp_path):
    samples = NOISE.astype(np.uint16) << 4
    samples[0, 0] = 65535
    cv2.imwrite(str(tmp_path / "a.png"), samples)
    with pytest.raises(InputError, match="bit depth"):
        read_image(tmp_path / "a.png")


def test_oversized_images_are_refused_before_decoding(tmp_path):
    Image.new("1", (9000, 8000)).save(tmp_path / "huge.png")
    with pytest.raises(InputError, match="pixels allowed"):
        read_image(tmp_path / "huge.png")


def test_corrupt_jpeg_scan_is_refused_and_padding_is_not(tmp_path, capfd):
    path = save_image(tmp_path / "a.jpg", NOISE)
    content = path.read_bytes()
    expected = cv2.imread(str(path))[..., ::-1]
    offset = content.index(b"\xff\xda")
    padded_scan = content[:-2] + bytes(40) + content[-2:]
    padded_header = content[:offset] + bytes(3) + content[offset:]
    for harmless_content in (content, content + b"trailer", content[:-2], padded_scan, padded_header):
        path.write_bytes(harmless_content)
        np.testing.assert_array_equal(read_image(path), expected)
    path.write_bytes(content[: offset + 300] + content[offset + 500 :])
    with pytest.raises(InputError, match=r"a\.jpg: Corrupt JPEG data"):
        read_image(path)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg", ".webp"])
def test_header_queries_match_decoded_orientation(suffix, tmp_path):
    for orientation in range(1, 9):
        path = tmp_path / f"{orientation}{suffix}"
        exif = Image.Exif()
        exif[274] = orientation
        Image.fromarray(NOISE).save(path, exif=exif)
        pixels = read_image(path)
        np.testing.assert_array_equal(pixels, ImageOps.exif_transpose(Image.open(path)))
        np.testing.assert_array_equal(pixels, convert_pil_image(Image.open(path)))
        assert read_exif_orientation(path) == orientation and read_image_size(path) == pixels.shape[:2]
        assert read_image_size(path, upright=False) == read_image(path, upright=False).shape[:2] == (48, 64)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("pixels", [NOISE, NOISE[..., 0]], ids=["colour", "grey"])
def test_undeclared_narrow_range_is_refused_and_full_range_is_read(pixels, suffix, tmp_path):
    full_path = save_image(tmp_path / f"full{suffix}", pixels.astype(np.uint16) * 257)
    narrow_path = save_image(tmp_path / f"narrow{suffix}", pixels.astype(np.uint16) * 16)
    for read_file in (read_image, lambda path: convert_pil_image(Image.open(path))):
        assert (read_file(full_path) == np.atleast_3d(pixels)).all()
        with pytest.raises(InputError, match=r"narrow.*bit depth"):
            read_file(narrow_path)


def test_declared_bit_depth_is_used(tmp_path):
    grey = NOISE[..., 0]
    samples = np.rint(grey * (4095 / 255)).astype(np.uint16)
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"sBIT", bytes([12]))
    Image.fromarray(samples).save(tmp_path / "a.png", pnginfo=chunks)
    Image.fromarray(samples).save(tmp_path / "a.tif", tiffinfo={281: 4095})
    (tmp_path / "a.pgm").write_bytes(b"P5 64 48 4095\n" + samples.astype(">u2").tobytes())
    Image.fromarray(grey / np.float32(255)).save(tmp_path / "float.tif")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_image(path)[..., 1], grey)
        np.testing.assert_array_equal(convert_pil_image(Image.open(path)), read_image(path))
