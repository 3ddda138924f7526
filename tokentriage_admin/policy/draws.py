"""The draws made at one level of a plan. A value that the row recorded for the same node and scope is used again."""

from collections.abc import Sequence
from typing import NamedTuple

from tokentriage_admin.ledger.recorded import SEP
from tokentriage_admin.ledger.sql import Sql, case
from tokentriage_admin.policy.context import Context
from tokentriage_admin.policy.plan import Drawing


class Draw(NamedTuple):
    value: Sql
    by_trace: Sql
    key: Sql
    recorded: Sql


def define_draw(context: Context, at: Sql, nodes: Sequence[Drawing]) -> Draw:
    define = context.relation.define
    drawing = context.at_any(at, nodes)
    sticky = context.at_any(at, [node for node in nodes if node.sticky == "trace"])
    by_trace = f"({sticky} AND trace_id IS NOT NULL)"
    in_trace, in_request = (
        context.of_node(at, {node: f"{node.identity}{SEP}{scope}" for node in nodes}) for scope in ("trace", "request")
    )
    stored = [(f"{drawing} AND {by_trace}", f"rolls[{in_trace}]"), (drawing, f"rolls[{in_request}]")]
    recorded = define(f"{at}_recorded", case(stored))
    key = case([(by_trace, "trace_id")], "req_id")
    fresh = context.draw(context.of_node(at, {node: context.prefix(node.identity) for node in nodes}), key)
    value = define(f"{at}_draw", case([(f"{recorded} IS NULL AND {drawing}", fresh)], recorded))
    return Draw(value, by_trace, key, recorded)
