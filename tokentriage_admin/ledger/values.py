"""How a stored value is written for a reader, the same in the text and in the drawer."""

import json
import math
from decimal import Decimal
from typing import Any

BLANK = "—"


def json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def figure(value: Any, digits: int = 6) -> str:
    """A number at up to this many significant digits, with no exponent. Anything else as JSON."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        return json_text(value)
    text = f"{Decimal(f'{Decimal(value):.{digits}g}'):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def terms_text(terms: dict[str, Any] | None) -> str:
    return ", ".join(f"{name}={figure(value)}" for name, value in (terms or {}).items())
