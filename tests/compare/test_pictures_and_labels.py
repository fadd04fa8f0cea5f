import json

import numpy as np
import pytest
from PIL import Image

from unseam import UnseamError
from unseam.compare.dataset import load_dataset
from unseam.compare.labels import load_labels
from unseam.compare.pictures import Preparation
from unseam.ir.text import parse

NAMES = ["a cat.png", "b.png", "c.jpg"]


def dataset(folder, input_type, *preparation):
    model = parse(f"ABS({input_type})")
    return load_dataset(folder, model, model.graphs[0], Preparation(*preparation), {})


@pytest.mark.parametrize(
    ("input_type", "value_range", "expected"),
    [
        ("f32[1, 2, 2, 3]", None, [0, 0.2, 1]),
        ("f32[1, 2, 2, 3]", (-1, 1), [-1, -0.6, 1]),
        ("f32[1, 2, 2, 3]", "imagenet", [-0.485 / 0.229, -0.256 / 0.224, 0.594 / 0.225]),
        ("u8[1, 2, 2, 3](0.5, 3)", None, [0, 51, 255]),
        ("i8[1, 2, 2, 3](0.5, 3)", None, [-128, -77, 127]),
        ("i8[1, 2, 2, 3](0.01, 3)", (0, 1), [3, 23, 103]),
    ],
)
def test_pixels_become_the_stated_range(tmp_path, input_type, value_range, expected):
    Image.new("RGB", (9, 5), (0, 51, 255)).save(tmp_path / "a.PNG")
    (value,) = dataset(tmp_path, input_type, value_range).sample(0)
    assert value.shape == (1, 2, 2, 3)
    assert np.allclose(value, expected, atol=1e-5)


def test_channels_first_and_cropping(tmp_path):
    pixels = np.zeros((2, 6, 3), np.uint8)
    pixels[:, 2:4, 0] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (value,) = dataset(tmp_path, "f32[1, 3, 2, 2]", None, "crop").sample(0)
    assert value[0].reshape(3, -1).tolist() == [[1] * 4, [0] * 4, [0] * 4]


def test_sixteen_bits_are_scaled(tmp_path):
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "a.png")
    assert np.allclose(dataset(tmp_path, "f32[1, 2, 2, 1]").sample(0), 128 / 255)


def test_bad_pictures_are_refused(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_bytes(b"not a picture")
    Image.new("L", (12, 12)).save(tmp_path / "b.png")
    data = dataset(tmp_path, "f32[1, 2, 2, 3]")
    with pytest.raises(UnseamError, match=r"a\.png is not a picture"):
        data.sample(0)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(UnseamError, match="the limit is 100 pixels"):
        data.sample(1)
    with pytest.raises(UnseamError, match="not one picture"):
        dataset(tmp_path, "f32[1, 8]")


def labels(folder, content, names=NAMES):
    (folder / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_labels(folder / "labels.csv", names)


@pytest.mark.parametrize(
    "content",
    [
        "7\n0\n12\n",
        "7.000000000000000000e+00\n0.000000000000000000e+00\n1.200000000000000000e+01\n",
        "My labels\n\n7\r\n0\r\n12.0",
        "c.jpg,12\na cat.png,7\nb.png,0\nunused.png,1\n",
        "a cat 7\nb 0\nc 12\n",
        "7\n\xa0\n0\n\f\n12\n",
        'Exported today\n\nFile;Label;\n"A CAT.PNG";7;\n;;\nb.png;0;\nval\\c.jpg;12;\n',
        ",label,file,fold\n0,7,a cat.png,1\n1,0,b.png,1\n2,12,c.jpg,2\n",
        "file\tclass\na cat.png\t7\nb.png\t0\nc.jpg\t12\n".encode("utf-16"),
    ],
)
def test_classes_as_people_save_them(tmp_path, content):
    assert labels(tmp_path, content).numbers.tolist() == [7, 0, 12]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "0 labels for 3 samples"),
        ("7\n0\n", "2 labels for 3 samples"),
        ("7\ndog\n1\n", "line 2: 'dog' is not a class number"),
        ("a cat,7\nb,0\n", "no label for the sample c.jpg"),
        ("a cat,7\nb,0\nc,1\nb,2\n", "two labels for b"),
        ("a cat,7,1\nb,0,1\nc,1,1\n", "which column is the class"),
        ('{"images": [{}]}', "not a COCO file"),
        ('{"images": ', "not JSON"),
    ],
)
def test_unclear_labels_are_refused(tmp_path, content, message):
    with pytest.raises(UnseamError, match=message):
        labels(tmp_path, content)


def test_an_accent_matches_however_it_is_stored(tmp_path):
    table = "caf\xe9.png,7\nnai\u0308ve.png,3\n".encode()
    assert labels(tmp_path, table, ["cafe\u0301.png", "na\xefve.png"]).numbers.tolist() == [7, 3]


def test_an_order_that_could_be_either_is_refused(tmp_path):
    with pytest.raises(UnseamError, match=r"whether 10\.png or 9\.png comes first"):
        labels(tmp_path, "1\n2\n", ["10.png", "9.png"])


def test_classes_that_could_be_names_of_samples(tmp_path):
    found = labels(tmp_path, "label,file\n1,0.png\n2,1.png\n0,2.png\n", ["0.png", "1.png", "2.png"])
    assert found.numbers.tolist() == [1, 2, 0]


def test_arrays_of_labels(tmp_path):
    np.save(tmp_path / "y.npy", np.eye(4)[[2, 0, 3]])
    assert load_labels(tmp_path / "y.npy", NAMES).numbers.tolist() == [2, 0, 3]
    np.save(tmp_path / "y.npy", np.arange(12).reshape(3, 2, 2))
    assert load_labels(tmp_path / "y.npy", NAMES).mask(1, 2, 4).tolist() == [
        [4, 4, 5, 5],
        [6, 6, 7, 7],
    ]


def test_boxes_become_fractions(tmp_path):
    coco = {
        "images": [{"id": 5, "file_name": "val/b.png", "width": 200, "height": 100}],
        "annotations": [{"image_id": 5, "category_id": 2, "bbox": [20, 10, 100, 40]}],
    }
    (truth,) = labels(tmp_path, json.dumps(coco), ["b.png"]).truths
    assert np.allclose(truth.boxes, [[0.1, 0.1, 0.6, 0.5]])
    assert truth.classes.tolist() == [2]
