"""Folding, layout and the strip: every op is drawn once, in a picture of bounded size."""

from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import unseam
from tests.graphs import saved
from tests.report.html_models import blocks
from unseam.ir.text import parse
from unseam.report.html.folding import MOST_BOXES, Folder, Span
from unseam.report.html.layout import COLUMN, lay_out
from unseam.report.html.panels import Panels
from unseam.report.html.wiring import Wiring


def folder(kinds, trouble=()):
    calm = [None if kind in trouble else "delegated" for kind in kinds]
    return Folder(np.array(kinds), calm, np.ones(len(kinds) + 1, int))


def unfolded(folder, span):
    boxes = folder.boxes(span)
    assert len(boxes) <= MOST_BOXES
    for box in boxes:
        if box.stop - box.start == 1:
            yield box.start
        else:
            for block in box.blocks():
                yield from unfolded(folder, block)


def drawn(path, target):
    panels = Panels()
    (panel,) = panels.add(unseam.check(path, target).models[0], path)
    return panel, panels.data()["placements"][0]


@pytest.mark.parametrize("variety", [1, 2, 5, 1000])
def test_every_op_is_reached_once_through_small_pictures(variety):
    kinds = np.random.default_rng(0).integers(variety, size=3000).tolist()
    assert list(unfolded(folder(kinds, {1}), Span(0, 3000))) == list(range(3000))


def test_a_repeated_block_is_one_box():
    kinds = [7, *[1, 2, 3, 4, 5] * 40, 8]
    boxes = folder(kinds).boxes(Span(0, 202))
    assert boxes == [Span(0, 1), Span(1, 201, repeats=40), Span(201, 202)]


def test_a_refused_op_stays_in_sight_with_its_neighbours():
    boxes = folder(list(range(41)), trouble={20}).boxes(Span(0, 41))
    assert boxes == [Span(0, 19), Span(19, 20), Span(20, 21), Span(21, 22), Span(22, 41)]


@given(st.sets(st.sampled_from(list(combinations(range(12), 2))), max_size=30))
@example({(0, 8), (1, 5), (1, 6), (2, 4), (2, 5), (2, 6), (2, 7), (5, 6)})  # two parts, with bends
def test_boxes_never_overlap_and_edges_go_down_a_row_at_a_time(edges):
    edges = sorted(edges)
    boxes, bends = lay_out(12, edges)
    for (x, row), (other_x, other_row) in combinations(boxes, 2):
        assert row != other_row or abs(x - other_x) >= COLUMN - 1  # each is rounded
    for (tail, head), route in zip(edges, bends, strict=True):
        assert all(b[1] == a[1] + 1 for a, b in pairwise([boxes[tail], *route, boxes[head]]))
        assert all(y != row or abs(x - at) > COLUMN / 2 for at, y in route for x, row in boxes)


def test_weights_are_unpacked_next_to_their_reader():
    model = parse(
        "a = DEQUANTIZE(const(f16[4])); b = DEQUANTIZE(const(f16[4]))\nMUL(ADD(f32[4], a), b)"
    )
    assert [op.type for op in Wiring(model).ops] == ["DEQUANTIZE", "ADD", "DEQUANTIZE", "MUL"]


def test_an_edge_between_the_sides_has_its_bytes(tmp_path):
    _, placement = drawn(saved(tmp_path, blocks(1)), "xnnpack")
    seams = {
        (tail, head): rest[0] for tail, head, _, *rest in placement["views"][0]["edges"] if rest
    }
    assert seams == {(1, 2): 32, (2, 3): 32}


def test_the_strip_is_in_running_order_with_thicker_seams_for_more_bytes(tmp_path):
    text = "x = f32[4, 64]; y = SIGN(TANH(x)); z = ABS(x)\nADD(z, SIGN(MEAN(y, [0])))"
    panel, _ = drawn(saved(tmp_path, text), "xnnpack")
    bars, stitches = panel.strips[0].bars, panel.strips[0].stitches
    assert [(bar.first.state, round(bar.width * 6 / 100)) for bar in bars] == [
        ("delegated", 2),  # the ABS runs with the TANH
        *[("refused", 1), ("delegated", 1)] * 2,
    ]
    assert sorted(each.x for each in stitches) == [bar.x for bar in bars[1:]]
    thickness = {each.seam.bytes: each.thickness for each in stitches}
    assert thickness[1024] > thickness[256]


def test_a_crowded_strip_keeps_each_states_share(tmp_path):
    panel, _ = drawn(saved(tmp_path, blocks(240)), "xnnpack")
    strip, area = panel.strips[0], Counter()
    for bar in strip.bars:
        area[bar.first.state] += bar.width * (bar.end - bar.start)
    assert strip.merged and area == pytest.approx({"delegated": 80, "refused": 20})
    assert len(strip.stitches) + strip.hidden_seams == 480 and len(strip.stitches) <= 60
