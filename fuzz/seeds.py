"""Valid files to start from. All are built here, or are the manual's and the tests' own."""

import io
import json
import re
from pathlib import Path

import numpy as np

from tests.logs import samples as logs
from tests.runtime import plans
from tests.tflite import samples as files
from unseam.ir.text import parse
from unseam.profiles import catalogue
from unseam.rewrites import all_rewrites
from unseam.runtime.bundle import bundle_bytes
from unseam.targets import all_rules
from unseam.tflite import to_bytes

_DOCS = Path(__file__).parent.parent / "docs"
_LARGEST = 16_000  # bytes; large weights only slow the search


def models() -> list[bytes]:
    """The examples of every rule and rewrite: between them they hold nearly every op."""
    texts = [rule.example.refused for rule in all_rules().values()]
    texts += [example.graph for rewrite in all_rewrites() for example in rewrite.examples]
    built = [to_bytes(parse(text)) for text in dict.fromkeys(texts) if text]
    built += [each.bytes() for each in (files.assorted(), files.branches(), files.external("w"))]
    built.append(files.with_zip(files.adder().bytes()))
    return [data for data in built if len(data) <= _LARGEST]


def bundles() -> list[bytes]:
    return [
        bundle_bytes(plans.placed(plans.FORK, "xnnpack", ("xnnpack", "builtin"), "builtin")),
        bundle_bytes(plans.placed(plans.CHAIN, "xnnpack", "builtin", "xnnpack", "builtin")),
    ]


def _from_the_manual(mark: str) -> list[bytes]:
    pages = (page.read_text("utf-8") for page in sorted(_DOCS.glob("*.md")))
    blocks = (block for page in pages for block in re.findall(r"```toml\n(.*?)```", page, re.S))
    return [block.encode() for block in blocks if mark in block]


def targets() -> list[bytes]:
    extending = """format = 1
        extends = "gpu"
        name = "mine"
        note = "A note."
        on_cpu = true
        integers = ["int8"]
        on_chip = { bytes = 8_000, holds = "weights" }
        compiled_op = "mine-op"
        [ops]
        add = ["GATHER"]
        remove = ["TANH"]
        unknown = ["ADD"]
        others = "unknown"
        custom = ["Mine"]
        [limits]
        max_rank = 5
    """
    return [*_from_the_manual("[ops]"), extending.encode()]


def profiles() -> list[bytes]:
    folder = Path(catalogue.__file__).parent / "devices"
    return [path.read_bytes() for path in sorted(folder.glob("*.toml"))]


def policies() -> list[bytes]:
    return _from_the_manual("[[rule]]")


def baselines() -> list[bytes]:
    return _from_the_manual("[models.")


def settings() -> list[bytes]:
    others = b'[tool.unseam]\ndevice = "pixel-4"\nallow = ["io"]\nmax-partitions = 2\n'
    return [*_from_the_manual("[tool.unseam]"), others]


def device_logs() -> list[bytes]:
    pasted = [paste(logs.BENCHMARK) for paste in logs.PASTES.values()]
    return [*(log.encode() for log in (*pasted, logs.EDGE_TPU)), logs.GPU.encode("utf-16")]


def labels() -> list[bytes]:
    coco = {
        "images": [{"id": n, "file_name": f"{c}.png", "width": 8, "height": 8} for n, c in _TWO],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [0, 0, 4, 4], "iscrowd": 0}],
    }
    return [b"3\n1\n", b"file,label\na.png,3\nb.png,1\n", b"a 3\nb 1\n", json.dumps(coco).encode()]


_TWO = (0, "a"), (1, "b")


def samples() -> list[bytes]:
    one, several, packed = io.BytesIO(), io.BytesIO(), io.BytesIO()
    np.save(one, np.ones(4, np.float32))
    np.savez(several, x=np.ones((3, 4), np.int16), labels=np.arange(3))
    np.savez_compressed(packed, x=np.ones((2, 4)))
    return [file.getvalue() for file in (one, several, packed)]


def lifetimes() -> list[bytes]:
    table = "id,lower,upper,size\na,0,2,64\nb,1,3,32\nc,2,4,64\n"
    return [table.encode(), f"Title\r\n{table.replace(',', ';')}".encode("utf-16")]
