"""JPEG decoding that rejects corrupt scan data, which OpenCV and Pillow decode to invented pixels."""

import io
import re

import numpy as np
from PIL import Image

END_OF_IMAGE = b"\xff\xd9"
MAX_ARBITRARY_PADDING_BYTES = 8
_SCAN_MARKERS = range(0xD0, 0xDA)  # restart markers and the end-of-image marker


def _is_padding(content: bytes, byte_count: int) -> bool:
    """Return whether `byte_count` bytes that follow the scan are padding rather than unread scan data.

    Cameras pad a scan with a few arbitrary bytes or with a repeated filler. A decoder that has lost
    synchronisation also finishes early, but leaves entropy-coded bytes, which rarely repeat.
    """
    if byte_count <= MAX_ARBITRARY_PADDING_BYTES:
        return True
    sample_size = min(byte_count, 128)
    ends = (match.start() for match in re.finditer(END_OF_IMAGE, content))
    return any(len(set(content[end - sample_size : end])) <= sample_size / 2 for end in ends)


def _reports_corrupt_scan(message: str, content: bytes) -> bool:
    """Return whether libjpeg's `message` about `content` means that the decoded pixels are wrong."""
    match = re.search(r"(\d+) extraneous bytes before marker 0x(\w\w)", message)
    if match:
        return int(match[2], 16) in _SCAN_MARKERS and not _is_padding(content, int(match[1]))
    return "Corrupt JPEG data" in message or "Premature end" in message


def decode_jpeg(content: bytes) -> np.ndarray:
    """Return the (H, W, 3) uint8 RGB pixels of a JPEG file, without applying its EXIF orientation.

    Raises:
        ValueError: The scan data is corrupt or truncated.
        OSError: The file cannot be decoded for another reason.
    """
    import simplejpeg

    terminated_content = content + END_OF_IMAGE  # some cameras omit the marker after a complete scan
    try:
        return simplejpeg.decode_jpeg(terminated_content, "RGB", strict=True)
    except ValueError as error:
        if _reports_corrupt_scan(str(error), content):
            raise
    # Strict decoding also stops at harmless deviations from the standard, which Pillow skips silently.
    with Image.open(io.BytesIO(content)) as image:
        return np.array(image.convert("RGB"))
