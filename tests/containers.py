"""Containers made and read with other code than Unseam's: Google's builder, and `zipfile`."""

import io
import tempfile
import zipfile
from pathlib import Path

import litert_lm_builder as lm
from litert_lm_builder import litertlm_header_schema_py_generated as schema

from unseam.ir.text import parse
from unseam.tflite import to_bytes


def model_bytes(text):
    return to_bytes(parse(text))


def task(members, front=b"", compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    file.write(front)
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = b"a comment"
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name, (2024, 5, 6, 7, 8, 10)), content, compression)
    return file.getvalue()


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def litertlm(models, tokenizer="{}", metadata=None, weights=None):
    """`models` and `weights` go by the names of `TfLiteModelType`."""
    builder, file = lm.LitertLmFileBuilder(), io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:

        def saved(name, content):
            (path := Path(folder, name)).write_bytes(content)
            return str(path)

        builder.add_system_metadata(lm.Metadata("Authors", "the tests", lm.DType.STRING))
        if metadata:
            builder.add_llm_metadata(saved("metadata.pbtext", metadata.encode()))
        for role, content in models.items():
            builder.add_tflite_model(saved(f"{role}.tflite", content), lm.TfLiteModelType[role])
        for role, content in (weights or {}).items():
            builder.add_tflite_weights(saved(f"{role}.bin", content), lm.TfLiteModelType[role])
        builder.add_hf_tokenizer(saved("tokenizer.json", tokenizer.encode()))
        builder.build(file)
    return file.getvalue()


def sections(data):
    """The file's own metadata; and each section's kind, metadata, start and bytes."""
    header = schema.LiteRTLMMetaData.GetRootAs(data[32:])
    about, listing = header.SystemMetadata(), header.SectionMetadata()

    def items(item, count):
        pairs = map(item, range(count))
        return {p.Key(): schema.VdataCreator(p.ValueType(), p.Value()).value for p in pairs}

    return items(about.Entries, about.EntriesLength()), [
        (s.DataType(), items(s.Items, s.ItemsLength()), begin, data[begin : s.EndOffset()])
        for s in map(listing.Objects, range(listing.ObjectsLength()))
        for begin in [s.BeginOffset()]
    ]
