"""Cut the bundled price catalog from a litellm wheel.

pip download --no-deps litellm && python scripts/refresh_prices.py litellm-*.whl
"""

import datetime
import hashlib
import json
import sys
import zipfile
from typing import Any

from tokentriage_admin.pricing.catalog import BUNDLED, STAMP_MEMBER
from tokentriage_admin.pricing.price import RATE_MEMBER

SOURCE = "litellm/model_prices_and_context_window_backup.json"
KEPT = {"litellm_provider", "mode", "alias_of", "max_input_tokens", "supports_function_calling", "range"}


def cut(entry: dict[str, Any]) -> dict[str, Any]:
    kept = {member: value for member, value in entry.items() if member in KEPT or RATE_MEMBER.fullmatch(member)}
    if "tiered_pricing" in entry:
        kept["tiered_pricing"] = [cut(tier) for tier in entry["tiered_pricing"]]
    return kept


def main(wheel_path: str) -> None:
    with zipfile.ZipFile(wheel_path) as wheel:
        source = wheel.read(SOURCE)
        notice = wheel.read(next(name for name in wheel.namelist() if name.endswith("dist-info/licenses/LICENSE")))
    # An entry without rates stays, so that its name is unpriced rather than priced as another provider's.
    entries = {name: cut(entry) for name, entry in sorted(json.loads(source).items()) if name != "sample_spec"}
    stamp = f"litellm@{datetime.date.today()}#{hashlib.sha256(source).hexdigest()[:7]}"
    members = {STAMP_MEMBER: stamp, **entries}
    lines = (f"{json.dumps(name)}:{json.dumps(entry, separators=(',', ':'))}" for name, entry in members.items())
    BUNDLED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    BUNDLED.with_name("LICENSE.litellm").write_bytes(notice)
    print(f"{stamp}: {len(entries)} models")


if __name__ == "__main__":
    main(sys.argv[1])
