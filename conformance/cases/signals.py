"""Complex numbers, raw bits, and the suppression of overlapping boxes."""

from conformance.cases.sketch import F32, I32, Element, Sketch, generates


@generates("COMPLEX_ABS IMAG REAL")
def complex_part(s: Sketch) -> None:
    whole, part = s.pick(("c64", "f32"), ("c64", "f32"), ("c128", "f64"))
    x = s.input(Element(whole), s.shape())
    s.op(x, element=Element(part), shape=x.shape)


@generates("RFFT2D")
def rfft_2d(s: Sketch) -> None:
    height, width = s.pick(1, 2, 4), s.pick(2, 4, 8)
    x = s.input(F32, (*s.shape(0, 2), height, s.pick(width, s.size())))
    shape = *x.shape[:-1], width // 2 + 1
    s.op(x, s.setting([height, width]), element=Element("c64"), shape=shape)


@generates("BITCAST", weight=2)
def bitcast(s: Sketch) -> None:
    source = s.element("f32 i32 u32 i16 u8")
    out = s.element("i32 u32 i16 u8 i8")
    shape, ratio = s.shape(0, 4), source.dtype.bits / out.dtype.bits
    x = s.input(source, (*shape, round(1 / ratio)) if ratio < 1 else shape)
    s.op(x, element=out, shape=(*shape, round(ratio)) if ratio > 1 else shape)


@generates("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def non_max_suppression(s: Sketch) -> None:
    count, kept, soft = s.between(2, 9), s.between(1, 4), s.op_type.endswith("V5")
    boxes, scores = s.input(F32, (count, 4), (0, 1)), s.input(F32, [count], (0, 1))
    limits = [s.setting(value, "f32") for value in (0.5, 0.1, s.pick(0.0, 0.5))[: 2 + soft]]
    results = [(I32, [kept]), *[(F32, [kept])] * soft, (I32, [])]
    s.declared_op([boxes, scores, s.setting(kept), *limits], results)


@generates("CUSTOM")
def detection_postprocess(s: Sketch) -> None:
    count, classes, kept = s.between(4, 9), s.between(1, 3), s.between(1, 4)
    boxes, scores = s.input(F32, (1, count, 4)), s.input(F32, (1, count, classes + 1), (0.1, 1))
    if s.chance(0.7):
        scores = s.op(scores, op_type="LOGISTIC")
    options = {"max_detections": kept, "max_classes_per_detection": 1, "num_classes": classes}
    limits = {"nms_score_threshold": 0.0, "nms_iou_threshold": 0.9}
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    s.declared_op(
        [boxes, scores, s.constant(F32, (count, 4), (0.1, 0.9))],
        [(F32, (1, kept, 4)), (F32, (1, kept)), (F32, (1, kept)), (F32, (1,))],
        code="TFLite_Detection_PostProcess",
        options=options | limits | scales,
    )
