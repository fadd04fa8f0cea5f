"""Telling a user what they gave us instead of a `.tflite` model."""

import io
import zipfile

from unseam.tflite.trailer import ViewReader

IDENTIFIER = b"TFL3"

_CONVERT = "Convert it to .tflite first"
_CONTAINERS = "Name a .tflite file; only check, fix, verify and bench take containers"
_BY_PREFIX = {
    b"version https://git-lfs": "a Git LFS pointer, not the model. Run `git lfs pull`",
    b"LITERTLM": f"a .litertlm container. {_CONTAINERS}",
    b"\x89HDF": f"an HDF5 (Keras) file. {_CONVERT}, with tf.lite.TFLiteConverter",
    b"GGUF": f"a GGUF file. {_CONVERT}, from the original weights",
    b"\x1f\x8b": "compressed with gzip. Decompress it first",
    b"\x80\x02": f"a pickle, such as a PyTorch checkpoint. {_CONVERT}, with litert-torch",
    b"<": "an HTML or XML page, perhaps from a failed download. Download the model again",
}


def other_format(data: memoryview) -> str | None:
    """What `data` is and what to do about it, or None if it is marked as a `.tflite` model."""
    head = bytes(data[:64])
    if head[4:8] == IDENTIFIER:
        return None
    if not head:
        return "empty. Export or download the model again"
    if head[4:10] == b'\0\0\0\0{"':
        return f"a safetensors file, which holds only weights. {_CONVERT}, with litert-torch"
    for prefix, description in _BY_PREFIX.items():
        if head.lstrip().startswith(prefix):
            return description
    if b"PK\x03\x04" in head[:8]:  # MediaPipe pads the front of its bundles
        return other_zip(data) or f"a zip, such as a .task container. {_CONTAINERS}"
    if head.startswith(b"\x08\x01\x12"):
        return f"the graph of a SavedModel. {_CONVERT}, with tf.lite.TFLiteConverter"
    if head[0] == 0x08 and head[2:3] in (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x3a", b"\x42"):
        return f"an ONNX model, or another protocol buffer. {_CONVERT}, with onnx2tf for one"
    if len(head) < 8:
        return f"truncated to {len(head)} bytes. Export or download the model again"
    return "not a .tflite model: it lacks the TFL3 mark. Check the path, or export the model again"


def other_zip(data: memoryview) -> str | None:
    """What `data` is, if it is a zip of a kind that is no container of models."""
    if b"PK\x03\x04" not in bytes(data[:8]):
        return None
    try:
        with zipfile.ZipFile(io.BufferedReader(ViewReader(data))) as archive:
            members = archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        members = []
    if "model.weights.h5" in members:
        return f"a Keras archive. {_CONVERT}, with tf.lite.TFLiteConverter"
    if any(name.endswith((".pkl", ".pt")) for name in members):
        return f"a PyTorch archive. {_CONVERT}, with litert-torch"
    if "manifest.json" in members and "parts/0.tflite" in members:
        return "an Unseam bundle, for `run` and `bench`. Name the model that it was compiled from"
    return None
