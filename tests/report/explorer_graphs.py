"""Run by Model Explorer's interpreter: prints each model's node labels, by graph and node id."""

import json
import sys

from model_explorer.builtin_tflite_flatbuffer_adapter import BuiltinTfliteFlatbufferAdapter


def labels(path):
    converted = BuiltinTfliteFlatbufferAdapter().convert(path, {"const_element_count_limit": 1})
    (collection,) = converted["graphCollections"]
    return {g["id"]: {node["id"]: node["label"] for node in g["nodes"]} for g in collection.graphs}


print(json.dumps(list(map(labels, sys.argv[1:]))))
