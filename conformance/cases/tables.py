"""Hash tables, hashing and text."""

from conformance.cases.sketch import F32, I32, I64, STRING, Element, Sketch, Value, generates

_WORDS = ["text", "one two three", "other"]


def _strings(words: list[str]) -> Value:
    return Value(f"const({STRING.text([len(words)])}, {words})", STRING, (len(words),))


@generates("HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE")
def hash_table(s: Sketch) -> None:
    keys, values = s.rng.sample([_strings(_WORDS), s.setting([1, 0, 7], "i64", 1)], 2)

    def handle() -> Value:
        result = [(Element("resource"), [1])]
        types = {"key_dtype": keys.element, "value_dtype": values.element}
        return s.declared_op([], result, "HASHTABLE", table_id=1, **types)[0]

    with s.subgraph("fill") as (fill, _):
        s.declared_op([handle(), keys, values], [], "HASHTABLE_IMPORT")
    s.declared_op([], [], "CALL_ONCE", init_subgraph_index=fill)
    if s.op_type == "HASHTABLE_SIZE":
        found = s.declared_op([handle()], [(I64, [1])])[0]
    else:
        wanted = s.input(keys.element, s.shape(1, 3))
        missing = _strings(["none"]) if values.element == STRING else s.setting([-1], "i64", 1)
        result = [(values.element, wanted.shape)]
        found = s.declared_op([handle(), wanted, missing], result, "HASHTABLE_FIND")[0]
    if found.element == I64 and s.chance(0.6):
        s.op(s.op(found, op_type="CAST", element=F32), op_type="TANH")


@generates("HASHTABLE_LOOKUP")
def hashtable_lookup(s: Sketch) -> None:
    wanted, depth = s.input(I32, [s.size()], (0, 5)), s.size()
    operands = wanted, s.setting([0, 2, 3, 5]), s.operand(F32, (4, depth), constant=0.8)
    s.declared_op(operands, [(F32, (*wanted.shape, depth)), (Element("u8"), wanted.shape)])


@generates("LSH_PROJECTION")
def lsh_projection(s: Sketch) -> None:
    hashes, x = s.constant(F32, (s.size(), s.size())), s.input(I32, s.shape(1, 2))
    dense = s.chance(0.5)
    weights = [s.input(F32, x.shape[:1])] if dense else []
    size = hashes.shape[0] * (hashes.shape[1] if dense else 1)
    s.declared_op([hashes, x, *weights], [(I32, [size])], type="DENSE" if dense else "SPARSE")


@generates("SKIP_GRAM")
def skip_gram(s: Sketch) -> None:
    sentence = s.input(STRING, [1]) if s.chance(0.5) else _strings(_WORDS[1:2])
    sizes = {"ngram_size": s.between(1, 2), "max_skip_size": s.between(0, 2)}
    s.declared_op([sentence], [(STRING, [-1])], None, include_all_ngrams=True, **sizes)
