"""Builds rows and drafts from the base ones in cases/preview.yaml."""

import json
from pathlib import Path

import yaml

from tokentriage_admin.ledger.times import SECOND, format_instant, parse_instant

CASES = Path(__file__).parent / "cases"
PRICES = CASES / "prices.json"
PREVIEWS = yaml.safe_load((CASES / "preview.yaml").read_text())
START = parse_instant("2026-07-14T09:00:00Z")


def merged(base, changes):
    both = {key for key in changes if isinstance(changes[key], dict) and isinstance(base.get(key), dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def row(number, **changes):
    """Request r<number>, served by frontier for $0.0035."""
    return merged({"req_id": f"r{number}", "ts": format_instant(START + number * SECOND), **PREVIEWS["row"]}, changes)


def rows(*changes):
    return [row(number, **change) for number, change in enumerate(changes, 1)]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def write_log(path, records):
    path.write_bytes(lines(records))
    return path


def draft(policy, **sections):
    return yaml.safe_dump(PREVIEWS["draft"] | {"policy": policy} | sections, sort_keys=False)
