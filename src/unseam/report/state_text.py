"""What an app must add to run a model whose state `fix` made explicit."""

from unseam.optimise.result import ExplicitState

_CODE = """\
state = {{}}  # at the start of each stream
def invoke(interpreter):  # in place of interpreter.invoke()
    for x in interpreter.get_input_details()[{inputs}:]:
        zeros = np.zeros(x["shape"], x["dtype"])
        interpreter.set_tensor(x["index"], state.get(x["name"].removesuffix("_in"), zeros))
    interpreter.invoke()
    for y in interpreter.get_output_details()[{outputs}:]:
        state[y["name"].removesuffix("_out")] = interpreter.get_tensor(y["index"])"""


def state_lines(state: ExplicitState) -> list[str]:
    code = _CODE.format(inputs=state.first_input, outputs=state.first_output)
    return [
        "The app now holds the state. Each NAME_in takes zeros, and then the last NAME_out:",
        *(f"  {line}" for line in code.splitlines()),
    ]
