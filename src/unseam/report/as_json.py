"""Results as JSON, for scripts. Fields may be added; those of a schema number never change."""

import json
import math
from typing import Any

SCHEMA = 1


def as_json(**content: Any) -> str:
    return json.dumps({"schema": SCHEMA, **content}, default=plain_fields, check_circular=False)


def plain_fields(result: Any) -> dict[str, Any]:
    """A result's fields. JSON has no infinity, so an unbounded error becomes null."""
    fields: dict[str, Any] = vars(result)
    return fields | {"error": None} if fields.get("error") == math.inf else fields
