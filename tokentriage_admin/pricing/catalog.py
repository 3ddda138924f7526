"""A price catalog in LiteLLM's format. A model is found by its exact name, never by a likeness."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tokentriage_admin.errors import UserError
from tokentriage_admin.pricing.price import Price, catalog_price

BUNDLED = Path(__file__).with_name("data") / "catalog.json"
STAMP_MEMBER = "_stamp"


class Listing(NamedTuple):
    price: Price | None = None
    context_window: int | None = None
    # None where the catalog does not list the model at all.
    calls_tools: bool | None = None


class Catalog:
    def __init__(self, path: Path | None = None) -> None:
        try:
            data = (path or BUNDLED).read_bytes()
            # Entries stay undecoded until asked for: a draft needs a few out of thousands.
            self._entries = msgspec.json.decode(data.decode(json.detect_encoding(data)), type=dict[str, msgspec.Raw])
        except OSError as error:
            raise UserError(f"the price file {path} cannot be read: {error.strerror}") from None
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise UserError(f"the price file {path} is not a JSON object of models: {error}") from None
        self.stamp: str = (
            f"{path.stem}#{hashlib.sha256(data).hexdigest()[:7]}"
            if path
            else msgspec.json.decode(self._entries[STAMP_MEMBER])
        )

    def find(self, provider: str, model: str) -> Listing:
        entry = self._entry(f"{provider}/{model}") or self._entry(model)
        if not entry:
            prefix, _, name = model.partition("/")
            entry = self._entry(name)
            if not name or entry.get("litellm_provider") != prefix:
                return Listing()
        window = entry.get("max_input_tokens")
        return Listing(
            catalog_price(entry),
            window if type(window) is int and 0 < window < 2**53 else None,
            entry.get("supports_function_calling") is True,
        )

    def _entry(self, name: str) -> dict[str, Any]:
        """An alias's own members outrank those of the entry that it names."""
        merged: dict[str, Any] = {}
        seen = set()
        while name in self._entries and name not in seen:
            seen.add(name)
            entry = json.loads(bytes(self._entries[name]))
            if not isinstance(entry, dict):
                break
            merged = entry | merged
            if isinstance(entry.get("alias_of"), str):
                name = entry["alias_of"]
        return merged
