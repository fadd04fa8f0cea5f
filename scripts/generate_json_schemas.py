"""Write the JSON Schema of each command's output to docs/schemas."""

import json
from pathlib import Path

from unseam.report.json_schema import RESULTS, json_schema

FOLDER = Path(__file__).parents[1] / "docs" / "schemas"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for command in RESULTS:
        text = json.dumps(json_schema(command), indent=2) + "\n"
        (FOLDER / f"{command}.json").write_bytes(text.encode())


if __name__ == "__main__":
    main()
