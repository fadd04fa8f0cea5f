"""The README's picture: `python benchmarks/readme_picture.py`.

It builds the model of `unseam demo`, fixes and verifies it, and photographs the top of the report.
"""

import tempfile
from pathlib import Path

from browser import chromium, watched

import unseam
from unseam.example import write_example

PICTURE = Path(__file__).parents[1] / "docs/images/before-and-after.png"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        result = unseam.fix(write_example(Path(folder)), "gpu")
        if not result.verification.passed:
            raise SystemExit("the fixed model failed verification")
        report = Path(folder) / "report.html"
        report.write_text(result.to_html(), encoding="utf-8")
        window = {"width": 1080, "height": 800}
        with watched(browser, report, viewport=window, device_scale_factor=1.5) as page:
            page.locator(".comparison").screenshot(path=PICTURE)
    print(PICTURE)


if __name__ == "__main__":
    main()
