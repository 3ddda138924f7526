"""Write down the member names and types that TokenTriage's client requires of a record."""

import json
from typing import Any

from tokentriage.management import _models

from explain.record import SHAPES


def shapes() -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}

    def shape(spec: tuple[Any, ...]) -> Any:
        match spec:
            case ("opt", inner) | ("scalar", str(inner)):
                return inner if isinstance(inner, str) else shape(inner)
            case ("list" | "map" as container, inner):
                return [container, shape(inner)]
            case ("ref", name):
                if name not in found:
                    found[name] = {}
                    for field in getattr(_models, name)._FIELDS:
                        found[name][field.json + "!" * field.required] = shape(field.type)
                return name
            case ("ledger_cost" | "ledger_stage_cost",):
                return "cost"
            case ("any",):
                return "any"
        raise ValueError(spec)

    shape(("ref", "Record"))
    return found


if __name__ == "__main__":
    SHAPES.write_text(
        "{\n" + ",\n".join(f'"{name}": {json.dumps(shape)}' for name, shape in shapes().items()) + "\n}\n"
    )
