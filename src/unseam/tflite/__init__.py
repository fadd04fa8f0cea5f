"""The `.tflite` file format: lossless reading and writing."""

from unseam.tflite.files import atomic_write
from unseam.tflite.reader import read_bytes, read_model
from unseam.tflite.writer import to_bytes, write_model

__all__ = ["atomic_write", "read_bytes", "read_model", "to_bytes", "write_model"]
