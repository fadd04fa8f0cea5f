import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def tiny_delegate(tmp_path_factory):
    """The name of a back end whose library is compiled from `tiny_delegate.c`."""
    compiler = next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)
    if compiler is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no C compiler")
    library = tmp_path_factory.mktemp("delegate") / "tiny.delegate"
    source = Path(__file__).with_name("tiny_delegate.c")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source], check=True)
    return f"delegate:{library}"
