"""Files that hold models: LiteRT-LM's `.litertlm`, and MediaPipe's `.task`."""

from unseam.tflite.containers.container import SEPARATOR, SUFFIXES, Container, open_container

__all__ = ["SEPARATOR", "SUFFIXES", "Container", "open_container"]
