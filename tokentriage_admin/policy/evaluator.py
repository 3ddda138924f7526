"""The one evaluator: a draft compiled to columns that decide every row of a relation.

A row starts at the plan's root. Each level is one flat CASE that moves it to a child, until it rests on a leaf.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.sql import Sql, any_of, case, coalesce
from tokentriage_admin.policy.assumptions import Assumption
from tokentriage_admin.policy.cascades import Attempts, define_attempts
from tokentriage_admin.policy.context import Context
from tokentriage_admin.policy.draft import Draft
from tokentriage_admin.policy.draws import Draw, define_draw
from tokentriage_admin.policy.plan import NO_TARGET, Drawing, Ending, Leaf, Node, Plan, RuleList, Select, Split
from tokentriage_admin.policy.selects import Selection, Selects
from tokentriage_admin.policy.syntax import Scalar
from tokentriage_admin.pricing.catalog import Catalog
from tokentriage_admin.pricing.cost import PriceList, define_tokens, logged_models


@dataclass
class Level:
    nodes: list[Node]
    # The columns with the row's node before and after this level.
    at: Sql
    then: Sql
    draw: Draw | None
    selection: Selection | None


class Evaluator:
    """Defines these columns:

    `leaf`      the number of the plan's leaf that the row ends on
    `ending`    that leaf's Ending, or ROUTE where a header overrides it
    `target`    where its last call goes; for a stop in a select, the candidate that lacked the input
    `header`    the target that a header override names, if it applies
    `reused`    whether it used a recorded draw
    """

    def __init__(
        self, ledger: Ledger, where: Sql, draft: Draft, catalog: Catalog, assumptions: Iterable[Assumption] = ()
    ) -> None:
        self.relation, self.plan = ledger.relation(where), Plan(draft, catalog)
        assumed = {gap: assumption.value for assumption in assumptions for gap in assumption.gaps}
        self.context = Context(self.relation, self.plan, assumed)
        self.passes = any(isinstance(node, Leaf) and node.ending is Ending.PASSTHROUGH for node in self.plan.nodes)
        self.models = logged_models(ledger, where, catalog, draft.provider_of, asked_too=self.passes)
        self.prices = PriceList(self.relation.dialect, [target.listing.price for target in self.plan.targets])
        define_tokens(self.relation, self.models)
        self.selects = Selects(self.context)
        self.levels: list[Level] = []
        self.attempts: Attempts | None = None
        at = self.relation.define("at_0", str(self.plan.root.number))
        for nodes in self.plan.levels():
            self.levels.append(self._level(nodes, at))
            at = self.levels[-1].then
        self.walked = at
        self._finish(at)

    def by_leaf(self, leaf: Sql, value: Callable[[Leaf], Scalar], otherwise: Scalar) -> Sql:
        return self.context.by_node(leaf, {n: value(n) for n in self.plan.nodes if isinstance(n, Leaf)}, otherwise)

    def _level(self, nodes: Sequence[Node], at: Sql) -> Level:
        selects = [node for node in nodes if isinstance(node, Select)]
        drawing: list[Drawing] = [n for n in nodes if isinstance(n, Split) or (isinstance(n, Select) and n.draws)]
        draw = define_draw(self.context, at, drawing) if drawing else None
        value = draw.value if draw else "NULL"
        selection = self.selects.define(at, selects, value) if selects else None
        steps = list(selection.steps) if selection else []
        for node in nodes:
            if isinstance(node, RuleList):
                steps.append((f"{at} = {node.number}", self._first_match(node)))
            elif isinstance(node, Split):
                arms = [
                    (f"{value} < {self.relation.dialect.literal(share)}", child.number) for _, share, child in node.arms
                ]
                steps.append((f"{at} = {node.number}", case(arms, 0)))
        then = self.relation.define(f"at_{len(self.levels) + 1}", self.relation.dialect.cast(case(steps, at), "int64"))
        return Level(list(nodes), at, then, draw, selection)

    def _first_match(self, node: RuleList) -> Sql:
        formulas, branches = self.context.formulas, []
        checked: set[str] = set()

        def code(rule: str, lacking: str) -> int:
            return self.plan.stop(node, lacking, rule).number

        for rule, child in node.branches:
            if stop := formulas.stop(rule.when, partial(code, rule.id), checked):
                branches.append((f"{stop} IS NOT NULL", stop))
            branches.append((formulas.holds(rule.when), str(child.number)))
        return case(branches, node.otherwise.number)

    def _finish(self, walked: Sql) -> None:
        dialect, define = self.relation.dialect, self.relation.define
        ending = self.by_leaf(walked, lambda leaf: leaf.ending.value, Ending.ROUTE.value)
        named = dialect.place("COALESCE(header_tier, '')", list(self.plan.tiers))
        applies = f"by_header AND {ending} NOT IN ({Ending.REFUSE}, {Ending.STOP}, {Ending.AS_LOGGED})"
        header = define("header", case([(applies, named)], NO_TARGET))
        picks = [level.selection.target for level in self.levels if level.selection]
        targets = [(f"{header} > 0", header)]
        leaf = walked
        if len(self.plan.stages) > 1:
            self.attempts = define_attempts(
                self.context, define("unless_overridden", case([(f"{header} = 0", walked)], 0))
            )
            targets.append((f"{self.attempts.tried} > 0", self.attempts.target))
            leaf = case([(f"{self.attempts.stop} > 0", self.attempts.stop)], walked)
        define("leaf", leaf)
        routed = self.by_leaf(walked, lambda leaf: leaf.target, NO_TARGET)
        define("target", dialect.cast(case(targets, coalesce([*picks, routed])), "int64"))
        final_ending = self.by_leaf("leaf", lambda leaf: leaf.ending.value, Ending.ROUTE.value)
        define("ending", case([(f"{header} > 0", Ending.ROUTE.value)], final_ending))
        define("reused", any_of(f"{level.draw.recorded} IS NOT NULL" for level in self.levels if level.draw))
