"""Run by the interpreter that has Vela, which need not have Unseam. Arguments: a chip, folders.

It compiles `model.tflite` in each folder, and leaves there Vela's output and log, then `done`.
Starting Vela costs far more than compiling a small model, so one process serves many.
"""

import faulthandler
import os
import sys
from importlib import import_module
from pathlib import Path

_SECONDS = 10
_SECONDS_PER_BYTE = 60 / 2**20


def main(chip: str, *folders: str) -> None:
    vela = import_module("ethosu.vela.vela")
    for folder in map(Path, folders):
        with (folder / "log.txt").open("wb") as log:
            # Vela's core is native code, and prints to the descriptors.
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        (folder / "version").write_text(vela.__version__)
        model = folder / "model.tflite"
        # Some models send the core into an endless loop, which no Python thread could end.
        limit = _SECONDS + _SECONDS_PER_BYTE * model.stat().st_size
        faulthandler.dump_traceback_later(limit, exit=True)
        options = ["--accelerator-config", chip, "--output-dir", str(folder)]
        try:
            vela.main([str(model), *options])
        except Exception as error:
            print(f"Error: {error}")
        sys.stdout.flush()
        (folder / "done").touch()


if __name__ == "__main__":
    main(*sys.argv[1:])
