"""Rewrites the JSON Schema that ships with the package. Run it after changing tokentriage_admin/policy/schema.py."""

from pathlib import Path

from tokentriage_admin.policy import draft

Path(draft.__file__).with_name("draft.schema.json").write_text(draft.json_schema())
