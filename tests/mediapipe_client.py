"""MediaPipe's side of the tests, run by the interpreter that has it.

mediapipe_client.py pack OUT DETECTOR LANDMARKS   a hand landmarker, by MediaPipe's own tools
mediapipe_client.py run TASK...                   the landmarks that each finds, as JSON
"""

import json
import sys
from pathlib import Path

import flatbuffers
import mediapipe as mp
import numpy as np
from mediapipe.tasks.metadata import metadata_schema_py_generated as meta
from mediapipe.tasks.metadata import schema_py_generated as schema
from mediapipe.tasks.python.metadata.metadata_writers.model_asset_bundle_utils import (
    create_model_asset_bundle,
)


def made(kind, **fields):
    table = kind()
    vars(table).update(fields)
    return table


def packed(table, mark):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), mark)
    return bytes(builder.Output())


def described(path):
    """With the metadata without which MediaPipe gives no picture to a float model."""
    scaling = made(
        meta.ProcessUnitT,
        optionsType=meta.ProcessUnitOptions.NormalizationOptions,
        options=made(meta.NormalizationOptionsT, mean=[0.0], std=[255.0]),
    )
    picture = made(meta.TensorMetadataT, processUnits=[scaling])
    graph = made(meta.SubGraphMetadataT, inputTensorMetadata=[picture])
    metadata = packed(made(meta.ModelMetadataT, subgraphMetadata=[graph]), b"M001")
    model = schema.ModelT.InitFromObj(schema.Model.GetRootAs(Path(path).read_bytes()))
    model.metadata = [made(schema.MetadataT, name="TFLITE_METADATA", buffer=len(model.buffers))]
    model.buffers.append(made(schema.BufferT, data=np.frombuffer(metadata, np.uint8)))
    return packed(model, b"TFL3")


def landmarks(path):
    pixels = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
    picture = mp.Image(
        mp.ImageFormat.SRGB, np.ascontiguousarray(pixels.repeat(24, 0).repeat(24, 1))
    )
    with mp.tasks.vision.HandLandmarker.create_from_model_path(path) as task:
        return [[[p.x, p.y, p.z] for p in hand] for hand in task.detect(picture).hand_landmarks]


if __name__ == "__main__":
    command, *paths = sys.argv[1:]
    if command == "pack":
        models = {
            "hand_detector.tflite": described(paths[1]),
            "hand_landmarks_detector.tflite": described(paths[2]),
        }
        create_model_asset_bundle(models, paths[0])
    else:
        print(json.dumps(list(map(landmarks, paths))))
