"""Large drafts, most just inside a limit. Each sends only a row with prompt_bytes of 4000 to cheap."""

from tests.rows import PREVIEWS

HIT = "request.prompt_bytes == 4000"


def _rules(make, count=1999):
    return {"rules": [*({"id": f"r{n}", **make(n)} for n in range(count)), {"id": "last", "when": HIT, "to": "cheap"}]}


def _miss(number):
    return f"request.prompt_bytes == {10_000 + number}"


def _nested(wrap, levels):
    action = {"rules": [{"id": "last", "when": HIT, "to": "cheap"}]}
    for level in range(levels):
        action = wrap(level, action)
    return {"default": action}


def _deep_condition():
    condition = HIT
    for level in range(16):
        other = f"signal.s{level} > 0 or" if level % 2 else f"signal.s{level} < 1 and"
        condition = f"{other} ({condition})"
    return condition


def _when(condition):
    return {"rules": [{"id": "last", "when": condition, "to": "cheap"}]}


def _select(number):
    where = f"candidate.healthy and candidate.rank != {number % 4} and request.prompt_bytes > {number}"
    return {"where": where, "selector": ("cheapest_meeting", "weighted", "first_eligible")[number % 3]}


def _cascade(number):
    return {"stages": [{"id": f"try{number}", "to": "mid"}, {"id": f"end{number}", "to": "sonnet"}]}


SIGNALS = {f"s{level}": 0 for level in range(16)}
TIERS = [
    *PREVIEWS["draft"]["tiers"],
    *(
        {"name": f"t{n}", "upstream": "azure", "model": f"m{n}", "price": {"input": 1 + n, "output": 9}}
        for n in range(196)
    ),
]
LARGE = {
    "rules": lambda: _rules(lambda n: {"when": _miss(n), "to": "mid"}),
    "rules with lists": lambda: _rules(lambda n: {"when": f'dims.user in ["a{n}", "b{n}", "c{n}"]', "to": "mid"}),
    "rules with rich selects": lambda: _rules(lambda n: {"when": _miss(n), "select": _select(n)}, 100),
    "rules with bare selects": lambda: _rules(
        lambda n: {"when": _miss(n), "select": {"where": f"candidate.rank < {n}"}}, 100
    ),
    "rules with splits": lambda: _rules(
        lambda n: {
            "when": _miss(n),
            "split": {"arms": [{"id": a, "weight": 1 + n, "to": a} for a in ("mid", "sonnet")]},
        },
        500,
    ),
    "rules with cascades": lambda: _rules(lambda n: {"when": _miss(n), "cascade": _cascade(n)}, 500),
    "tiers": lambda: {"rules": [{"id": "last", "when": HIT, "select": {"selector": "cheapest_meeting"}}]},
    "nested rules": lambda: _nested(
        lambda n, action: {"rules": [{"id": f"r{n}", "when": "signal.s0 < 1", **action}]}, 14
    ),
    "nested splits": lambda: _nested(lambda n, action: {"split": {"arms": [{"id": "all", "weight": 1, **action}]}}, 14),
    "nested selects": lambda: _nested(
        lambda n, action: {"select": {"where": "candidate.rank < 0", "selector": "weighted", "on_empty": action}}, 14
    ),
    "nested condition": lambda: _when(_deep_condition()),
    "comparisons": lambda: _when(" or ".join([*map(_miss, range(2998)), HIT])),
    "comparisons of many inputs": lambda: _when(
        " and ".join([HIT, *(f"signal.s{n % 16} < {n + 1}" for n in range(2998))])
    ),
    "distinct inputs": lambda: _when(f"{HIT} or false and " + " and ".join(f"signal.x{n} < 1" for n in range(100))),
    "long list": lambda: _when(f"request.prompt_bytes in {[4000, *range(10_000, 29_999)]}"),
    "stars": lambda: _when(f'glob(dims.user, "{"*a?" * 40}*b") or {HIT}'),
}
