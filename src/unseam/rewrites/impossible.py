"""Why some ops that a target lacks have no rewrite. An op whose inputs are constant is folded."""

from functools import cache

from unseam.ir import opset
from unseam.rewrites import all_rewrites

_REASONS = {
    "UNIQUE WHERE": "The size of its output depends on the values of its input, and a delegate"
    " needs every size as it loads the model.",
    "RANGE": "Its length depends on the values of its bounds; `start + [0, 1, ...]` could stand for"
    " one whose end is a fixed distance from its start, but no rewrite recognises that.",
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5": "Each choice depends on the one before, so it"
    " would take a chain of ops for every box kept; it is cheaper left on the CPU, at the end.",
    "EMBEDDING_LOOKUP_SPARSE": "The shape of its output is one of its inputs, and its kernel sets"
    " that shape only as it runs.",
    "BROADCAST_ARGS": "It computes a shape, so it goes away when the shapes are pinned with"
    " `--allow static-shapes`, and cannot otherwise.",
    "MULTINOMIAL": "It draws new random numbers at every call, which no other op can do, and one"
    " stored draw would defeat its purpose.",
    "STABLEHLO_RNG_BIT_GENERATOR": "It scrambles 64-bit state with rotations and exclusive ors,"
    " which the targets that lack it cannot express.",
    "HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE": "It works on a table of strings"
    " that lives in the interpreter, which a delegate cannot reach.",
    "HASHTABLE_LOOKUP": "With numeric values it could be a comparison with every key and a GATHER,"
    " but that rewrite has not been written.",
    "SKIP_GRAM": "It reads and writes strings, which no accelerator has.",
    "LSH_PROJECTION": "It takes a 64-bit hash of the bytes of its input, which no other op can do.",
    "CALL CONCAT_EMBEDDINGS DELEGATE PLACEHOLDER_FOR_GREATER_OP_CODES": "The schema reserves this"
    " name, but LiteRT has no kernel for it, so it has no meaning to keep.",
    "DENSIFY": "It only unpacks stored weights, so it is folded and needs no rewrite of its own.",
    "RFFT2D": "Its output is complex, which no accelerator has; it is rewritten together with the"
    " op that makes real numbers of that.",
    "BITWISE_XOR": "It could be done one bit at a time with shifts and remainders, but that would"
    " take 32 times the memory, and that rewrite has not been written.",
    """BITCAST CAST EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_NOT LOGICAL_OR
    NOT_EQUAL REDUCE_ALL REDUCE_ANY RIGHT_SHIFT TOPK_V2""": "It reads or writes plain integers or"
    " booleans, and a target that lacks it has no other op that does.",
    "COS EXP LOG RSQRT SIN": "A target that lacks it has only sums and products, and no polynomial"
    " is accurate over the whole range of a float.",
    "DEQUANTIZE": "It is where a model turns from integers to floats, which no other op does.",
    "REDUCE_MAX SUM": "Over the height and width of an image it could be a pool or a MEAN, but that"
    " rewrite has not been written.",
    "TRANSPOSE": "A target that lacks it has no other op that reorders axes. It goes away where"
    " another cancels it, or a layer's weights can take it in.",
    "FLOOR_MOD SIGN STABLEHLO_CBRT STABLEHLO_REMAINDER": "For floats it could be written"
    " with other arithmetic, which would differ near its jumps or at zero; that rewrite has not"
    " been written.",
    "REDUCE_PROD": "It could be a tree of SLICE and MUL, but that rewrite has not been written.",
    "RESIZE_NEAREST_NEIGHBOR": "It could be copies joined by CONCATENATION, but LiteRT's own kernel"
    " is a plain copy already, so that rewrite has not been written.",
    """STABLEHLO_CONVOLUTION STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_REDUCE
    STABLEHLO_SORT""": "Its usual forms have builtin equivalents, but that rewrite has not been"
    " written; LiteRT's converter uses the builtins unless it is told to keep StableHLO.",
    "STABLEHLO_CUSTOM_CALL": "It calls code by name, and the file does not say what that does.",
}


@cache
def why_no_rewrite() -> dict[str, str]:
    """By op type. A reason lapses once the op has a rewrite, so adding one changes nothing here."""
    rewritten = {op for r in all_rewrites() if r.names("OP001") for op in r.op_types or ()}
    return {
        op: why for words, why in _REASONS.items() for op in sorted(opset.names(words) - rewritten)
    }
