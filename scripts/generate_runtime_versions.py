"""Write `src/unseam/ir/runtime_versions.json`: the runtime that first had each version of each op.

Give the path of `tflite/converter/tools/versioning/runtime_version.cc` in a checkout of LiteRT.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

DESTINATION = Path(__file__).parents[1] / "src/unseam/ir/runtime_versions.json"
ENTRY = re.compile(r'BuiltinOperator_(\w+),\s*(\d+)\},\s*"([\d.]+)"')


def main(source: str) -> None:
    table: dict[str, dict[int, str]] = defaultdict(dict)
    for op_type, version, runtime in ENTRY.findall(Path(source).read_text()):
        table[op_type][int(version)] = runtime
    if not table:
        raise SystemExit(f"{source} has no table of versions")
    rows = (
        f'"{op_type}": {json.dumps([known.get(n + 1, "") for n in range(max(known))])}'
        for op_type, known in sorted(table.items())
    )
    DESTINATION.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(sys.argv[1])
