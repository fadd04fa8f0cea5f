"""Results as JSON, for scripts. Fields may be added; those of a schema number never change."""

import json
import math
from typing import Any

SCHEMA = 1


def as_json(**content: Any) -> str:
    return json.dumps({"schema": SCHEMA, **content}, default=plain_fields, allow_nan=False)


def plain_fields(result: Any) -> dict[str, Any]:
    """A result's fields. JSON has no infinity, so an unbounded error becomes null."""
    values = ((name, getattr(result, name)) for name in result.__dataclass_fields__)
    return {name: None if value == math.inf else value for name, value in values}
