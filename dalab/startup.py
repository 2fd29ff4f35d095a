"""Environment settings that must precede the import of torch, and the import of MMSegmentation."""

import contextlib
import gc
import io
import os
import sys
import warnings

# Every large CPU tensor is newly mapped memory, and its 4 KB page faults cost more than most layers'
# arithmetic. This variable enables 2 MB transparent huge pages. torch reads it at its first allocation.
if sys.platform == "linux" and os.path.isdir("/sys/kernel/mm/transparent_hugepage"):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

# ONNX Runtime sends telemetry unless this is set when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import cv2  # noqa: F401
except ImportError as error:  # MMCV depends on OpenCV's GUI build, which needs libGL
    raise ImportError(
        f"Cannot import OpenCV: {error}\nOn a server without libGL, run:\n"
        "pip uninstall --yes opencv-python && pip install --force-reinstall --no-deps opencv-python-headless"
    ) from error

# MMSegmentation reports missing optional dependencies on import. dalab uses none of them.
with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
    warnings.filterwarnings("ignore", message="Fail to import")
    _was_gc_enabled = gc.isenabled()
    gc.disable()  # imports create little garbage, but collection takes a fifth of their time
    try:
        import mmseg.datasets
        import mmseg.models  # noqa: F401
    finally:
        if _was_gc_enabled:
            gc.freeze()  # with `unfreeze`, this moves all objects to the oldest generation without a scan
            gc.unfreeze()
            gc.enable()
