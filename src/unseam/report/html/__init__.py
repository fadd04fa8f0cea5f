"""A result as one offline HTML page. Importing this is cheap; drawing a page loads the rest."""

from importlib import import_module

from unseam.display import Displayable
from unseam.ir.collector import rare_collections

_PAGES = {
    "BenchResult": "bench_page",
    "CheckResult": "check_page",
    "FixResult": "fix_page",
    "VerifyResult": "verify_page",
}


def page(result: Displayable) -> str:
    name = _PAGES[type(result).__name__]
    with rare_collections():
        text: str = getattr(import_module(f"{__name__}.{name}"), name)(result)
    return text
