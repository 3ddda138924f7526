"""A draft's explanation of a row, in the shape that a router stores.

Nothing is decided here. The evaluator's own expressions give every comparison's result, draw and verdict, and this
module only writes down the way that they led.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tokentriage_admin.ledger import row as parts
from tokentriage_admin.ledger.engine import Engine
from tokentriage_admin.ledger.sql import Sql, case
from tokentriage_admin.policy import selects, syntax
from tokentriage_admin.policy.evaluator import Evaluator, Level
from tokentriage_admin.policy.formulas import Formulas
from tokentriage_admin.policy.inputs import CANDIDATE_FACTS, CANDIDATE_INPUTS
from tokentriage_admin.policy.plan import Drawing, Ending, Leaf, Node, RuleList, Select, Split
from tokentriage_admin.policy.syntax import Condition, Test


@dataclass
class Explained:
    decision: parts.Decision
    # The input that stopped evaluation, if one did.
    lacking: str | None
    # The targets called, in order.
    calls: list[int]
    values: Mapping[Sql, Any]


@dataclass
class _Walk:
    values: Mapping[Sql, Any]
    path: list[str] = field(default_factory=lambda: ["root"])
    trace: list[parts.Step] = field(default_factory=list)
    rolls: list[parts.Roll] = field(default_factory=list)


class Explainer:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._plan, self._dialect = evaluator, evaluator.plan, evaluator.relation.dialect
        self._columns: dict[Any, Sql] = {name: name for name in ("leaf", "target", "header", "request_model")}
        self._columns.update(served_by="upstream", attempts=evaluator.attempts.count if evaluator.attempts else "0")
        self._places: dict[Test, int] = {}
        for level in evaluator.levels:
            self._add_columns(level)

    def explain(self, engine: Engine, also: Sequence[Sql] = (), clauses: Sql = "") -> Iterator[Explained]:
        """Each row of the evaluator's relation. The values of `also` come back in `Explained.values`."""
        columns = self._columns | {sql: sql for sql in also}
        outputs = (f"{sql} AS _{number}" for number, sql in enumerate(columns.values()))
        for records in engine.stream(self._evaluator.relation.select(outputs, clauses)):
            for record in records:
                yield self._explain(dict(zip(columns, record, strict=True)))

    def _add_columns(self, level: Level) -> None:
        columns, dialect, context = self._columns, self._dialect, self._evaluator.context
        columns[level.then] = level.then
        if level.draw:
            columns[level.at, "draw"], columns[level.at, "key"] = level.draw.value, level.draw.key
            columns[level.at, "by_trace"] = level.draw.by_trace
        rules = {n: [rule.when for rule, _ in n.branches] for n in level.nodes if isinstance(n, RuleList)}
        columns[level.at, "rule results"] = self._results(level, rules, context.formulas)  # type: ignore[arg-type]
        if level.selection is None:
            return
        chooser, pool = self._evaluator.selects, level.selection.pool
        wheres = {node: [node.spec.where] for node in level.nodes if isinstance(node, Select)}
        each = {"where results": self._results(level, wheres, chooser.formulas)}  # type: ignore[arg-type]
        each["input_cost"], each["output_cost"] = chooser.costs()
        each |= {name: chooser.formulas.value_of(name).sql for name in CANDIDATE_INPUTS}
        columns |= {(level.at, name): dialect.transform(pool, selects.EACH, sql) for name, sql in each.items()}
        columns[level.at, "verdicts"], columns[level.at, "target"] = level.selection.verdicts, level.selection.target

    def _results(self, level: Level, conditions: Mapping[Node, list[Condition | None]], formulas: Formulas) -> Sql:
        """The list of the results of all comparisons at the node that the row is on."""
        lists = []
        for node, listed in conditions.items():
            tests = [test for condition in listed if condition for test, _ in syntax.tests(condition)]
            self._places |= {test: place for place, test in enumerate(tests)}
            for name in (name for test in tests for name in test.names):
                if not name.startswith(("params.", "candidate.")):
                    self._columns[name] = formulas.value_of(name).sql
            lists.append((f"{level.at} = {node.number}", f"[{', '.join(['FALSE', *map(formulas.truth, tests)])}]"))
        return case(lists, "[FALSE]")

    def _explain(self, values: Mapping[Any, Any]) -> Explained:
        walk, node = _Walk(values), self._plan.root
        for level in self._evaluator.levels:
            if isinstance(node, Leaf):
                break
            then = self._plan.nodes[values[level.then]]
            if isinstance(node, RuleList):
                self._rules(walk, level, node, then)
            elif isinstance(node, Split):
                arm = next(f"arm:{arm}" for arm, _, child in node.arms if child is then)
                walk.path += ["split", arm]
                walk.trace.append(parts.Step("split", "split", arm))
                self._roll(walk, level, node, arm)
            elif isinstance(node, Select):
                self._select(walk, level, node, then)
            node = then
        assert isinstance(node, Leaf)
        return self._conclude(walk, node)

    def _read(self, condition: Condition | None, results: Sequence[Any], names: list[str]) -> bool:
        """Adds the names that evaluation read, in order, given each comparison's result."""
        if condition is None:
            return True
        if isinstance(condition, Test):
            names += condition.names
            return bool(results[self._places[condition] + 1])
        outcomes = (self._read(part, results, names) for part in condition.parts)
        return {"and": all, "or": any, "not": lambda each: not any(each)}[condition.operator](outcomes)  # type: ignore[no-any-return, operator]

    def _value(self, walk: _Walk, name: str) -> Any:
        return _plain(self._plan.policy.params[name[7:]] if name.startswith("params.") else walk.values[name])

    def _rules(self, walk: _Walk, level: Level, node: RuleList, then: Node) -> None:
        for rule, child in node.branches:
            names: list[str] = []
            self._read(rule.when, walk.values[level.at, "rule results"], names)  # type: ignore[index]
            step = parts.Step(f"rules[{rule.id}]", "skipped", "when=false")
            walk.trace.append(step)
            if isinstance(then, Leaf) and then.undecided == rule.id:
                names = names[: names.index(then.reason)]
                step.event, step.why = "unavailable", then.reason
            elif child is then:
                walk.path.append(f"rules[{rule.id}]")
                step.event, step.why = "matched", None
            step.read = {name: value for name in names if (value := self._value(walk, name)) is not None} or None
            if step.event != "skipped":
                return

    def _roll(self, walk: _Walk, level: Level, node: Drawing, outcome: str) -> None:
        value, key, by_trace = (walk.values[level.at, name] for name in ("draw", "key", "by_trace"))  # type: ignore[index]
        key_sha7 = hashlib.sha256(key.encode()).hexdigest()[:7]
        walk.rolls.append(parts.Roll(node.identity, "trace" if by_trace else "request", key_sha7, value, outcome))

    def _select(self, walk: _Walk, level: Level, node: Select, then: Node) -> None:
        values: Mapping[Any, Any] = walk.values
        step = parts.Step(f"select[{node.spec.pool}]", "selected" if then is node.picked else "empty")
        step.selector = node.spec.selector
        walk.path.append(f"select[{node.spec.pool}]")
        walk.trace.append(step)
        winner = self._plan.targets[values[level.at, "target"] or 0].tier
        if then not in node.children():
            step.event, step.why = "unavailable", f"{self._plan.leaf(then.number).reason} of {winner}"
            return
        filtered, scored, budgets = [], [], {}
        for place, verdict in enumerate(values[level.at, "verdicts"]):
            own = {name: _plain(values[level.at, name][place]) for name in CANDIDATE_INPUTS}
            names: list[str] = []
            self._read(node.spec.where, values[level.at, "where results"][place], names)
            names += [selects.QUALITY] if verdict and node.spec.min_quality is not None else []
            read = {n: own[n] if n in own else self._value(walk, n) for n in names if not n.startswith("params.")}
            budgets |= {name: value for name, value in read.items() if name.startswith("budget.") and value is not None}
            if verdict == 0:
                why = ", ".join(f"{name}={_reason(value)}" for name, value in read.items())
                filtered.append(parts.Filtered(own["candidate.tier"], why))
                continue
            costs = {term: values[level.at, term][place] / parts.PICO_PER_USD for term in ("input_cost", "output_cost")}
            score = _score(node, own, verdict, costs)
            score.facts = {name: value for name, value in read.items() if name in CANDIDATE_FACTS} or None
            scored.append((verdict < 0, score.score if node.spec.selector == "cheapest_meeting" else 0, place, score))
        step.read, step.filtered, step.scores = (
            budgets or None,
            filtered or None,
            [each[-1] for each in sorted(scored)] or None,
        )
        if node.draws and then is node.picked:
            rate = node.spec.explore
            how = "pick" if rate is None else "explore" if values[level.at, "draw"] < rate else "exploit"
            self._roll(walk, level, node, f"{how}:{winner}")

    def _conclude(self, walk: _Walk, walked: Leaf) -> Explained:
        values, plan = walk.values, self._plan
        leaf, target = plan.leaf(values["leaf"]), plan.targets[values["target"]]
        block = parts.Explanation(walk.path, walk.trace, "", walk.rolls or None)
        decision = parts.Decision(
            mode=leaf.mode, rule=leaf.rule, tier="", upstream="", policy_rev=plan.draft.rev, explain=block
        )
        stages = [plan.stages[number] for number in walked.stages]
        walk.path += ["cascade"] if stages else []
        if values["header"]:
            picks = (values.get((level.at, "target")) for level in self._evaluator.levels)  # type: ignore[call-overload]
            before = plan.targets[stages[0].target if stages else next(filter(None, picks), walked.target)]
            decision.override = True
            block.overridden = parts.Overridden("x-tt-tier", before.tier, target.tier, bool(stages))
        elif stages:
            walk.trace += [parts.Step(f"cascade[{s.id}]", "stage", f"to:{plan.targets[s.target].tier}") for s in stages]
        tried = stages[: values["attempts"]]
        if leaf.ending is Ending.STOP:
            return Explained(decision, leaf.reason, [], values)
        if leaf.ending is Ending.REFUSE:
            decision.refused_by_policy = leaf.reason
            return Explained(decision, None, [], values)
        if leaf.reason:
            decision.fail_safe, block.fail_safe_why = True, leaf.reason
        decision.tier, decision.upstream = target.tier, target.upstream or values["served_by"]
        if target.model and target.model != values["request_model"]:
            decision.model_rewrite = parts.Rewrite(values["request_model"] or "", target.model)
        if tried:
            attempts = [parts.Stage(s.id, *plan.targets[s.target][:3], accepted=s is tried[-1]) for s in tried]
            decision.cascade = parts.Cascade(len(tried), target.tier, stages=attempts)
        return Explained(decision, None, [stage.target for stage in tried] or [values["target"]], values)


def _score(node: Select, candidate: Mapping[str, Any], verdict: int, costs: dict[str, float]) -> parts.Score:
    terms: dict[str, float] = {"rank": candidate["candidate.rank"]}
    if verdict < 0:
        terms = {
            name: 1
            for name, flag in (("unpriced", selects.UNPRICED), ("excluded", selects.EXCLUDED))
            if -verdict & flag
        }
    elif node.spec.selector == "cheapest_meeting":
        terms = costs
    elif node.spec.selector == "weighted":
        terms = {"weight": candidate["candidate.pool_weight"]}
    tier, upstream, model = (candidate[f"candidate.{name}"] for name in ("tier", "upstream", "model"))
    return parts.Score(tier, 0 if verdict < 0 else round(sum(terms.values()), 12), upstream, model, terms)


def _plain(value: Any) -> Any:
    return syntax.number(repr(value)) if isinstance(value, float) else value


def _reason(value: Any) -> str:
    return "absent" if value is None else value if isinstance(value, str) else syntax.write_value(value)
