"""Builds LiteLLM configs, and the spend logs that they could have written."""

from unittest import mock

import yaml

from preview.replay.rehearsal import rehearse
from preview.replay.totals import Preview
from tests.rows import CASES, START
from tokentriage_admin.ledger.columns import COLUMNS
from tokentriage_admin.ledger.memory import memory_ledger
from tokentriage_admin.ledger.sql import ALL_ROWS, col, names_in
from tokentriage_admin.ledger.times import SECOND, Window, format_instant
from tokentriage_admin.policy.loading import load_draft
from tokentriage_admin.pricing.catalog import Catalog

PROXY = CASES / "litellm-proxy"
CATALOG = Catalog(PROXY / "prices.json").as_of(START)
BIG, SMALL, MINI = "openai/gpt-4.1", "openai/gpt-4.1-mini", "openai/gpt-4o-mini"
SONNET = "anthropic/claude-sonnet-4-5"
# Dollars for 1,000 input and 100 output tokens.
COSTS = {BIG: 0.0028, SMALL: 0.00056, MINI: 0.00021, SONNET: 0.0045}


def deployment(group, model, info=None, **params):
    return {"model_name": group, "litellm_params": {"model": model, **params}, "model_info": info}


def config(*deployments, settings=None, general=None, **router):
    sections = {"router_settings": router, "litellm_settings": settings, "general_settings": general}
    return yaml.safe_dump({"model_list": list(deployments), **sections}, sort_keys=False)


def calls(group, model, count=1, cost=None, **metadata):
    call = {"model_group": group, "model": model, "custom_llm_provider": model.split("/")[0], "metadata": metadata}
    return [call | {"spend": COSTS.get(model, 0) if cost is None else cost}] * count


def fell_back(asked, group, model):
    return calls(group, model, original_model_group=asked, attempted_fallbacks=1)


def log(*lists):
    """One call a second."""
    usage = {"call_type": "acompletion", "prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return [
        {"request_id": f"r{number}", "startTime": format_instant(START + number * SECOND), **usage, **call}
        for number, call in enumerate(call for each in lists for call in each)
    ]


def previewed(ledger, source, baseline=None):
    """The settled draft, the result, and each row's new model: "=" if it stays, or why it has none."""
    draft = load_draft(source, CATALOG, baseline=baseline)
    preview = Preview(ledger, CATALOG, draft)
    with mock.patch.object(ledger.engine, "query", wraps=ledger.engine.query) as query:
        result = preview.run(Window())
    # A command indexes only the columns that a rehearsal names, before it has seen any traffic.
    with memory_ledger() as empty:
        empty.engine.narrow_to(lambda: rehearse(Preview(empty, CATALOG, draft), Window(), gated=False))
        read = {name.text for call in query.call_args_list for name in names_in(call.args[0])}
        assert read & COLUMNS.keys() <= set(empty.engine.layout.columns)
    # A saved preview is replayed from its text, and is not settled again.
    replay = Preview(ledger, CATALOG, load_draft(preview.draft.normalised, CATALOG)).replay(ALL_ROWS)
    records = ledger.engine.query(replay.relation.select([col.leaf, col.changed, col.new_model], order_by=[col.ts]))
    fates = [replay.plan.leaf(leaf).reason or (model if changed else "=") for leaf, changed, model in records]
    return preview.draft, result, fates
