import pytest

from tests.policy.test_draft import CATALOG, HEAD, load, refused
from tokentriage_admin.policy.loading import load_draft

MIB = 2**20


def when(condition):
    return f"{HEAD}  rules:\n    - id: a\n      to: mid\n      when: {condition}\n"


def of_bytes(count):
    return HEAD + "#" * (count - len(HEAD))


def of_nodes(count):
    # HEAD has 33 nodes, and the key and its list are two more.
    return f"{HEAD}x: [{'0,' * (count - 35)}]"


def of_rules(count):
    return f"{HEAD}  rules:\n" + "".join(f"    - {{id: r{n}, when: signal.x > {n}, to: mid}}\n" for n in range(count))


def of_tiers(count):
    more = "".join(f"  - {{name: t{n}, upstream: openai, model: gpt-4o}}\n" for n in range(count - 3))
    return HEAD.replace("policy:", f"{more}policy:")


def of_nested_rules(depth):
    return f"{HEAD}  rules: {''.join(f'[{{id: r{n}, rules: ' for n in range(depth - 1))}[{{id: z, to: mid}}]" + (
        "}]" * (depth - 1)
    )


def of_nested_splits(depth):
    return f"{HEAD}  default: {{{'split: {arms: [{id: a, weight: 1, ' * (depth - 1)}to: mid{'}]}' * (depth - 1)}}}"


def of_nested_condition(depth):
    return when("".join(f"request.stream {('and', 'or')[n % 2]} (" for n in range(depth)) + "true" + ")" * depth)


def of_comparisons(count):
    return when(" or ".join(f"signal.x == {n}" for n in range(count)))


def of_comparisons_two_levels_down(count):
    return when(f"not ({' or '.join(f'signal.x == {n}' for n in range(count))})")


def of_tests(test):
    return lambda count: when(" or ".join(map(test.format, range(count))))


def of_actions(action):
    return lambda count: f"{HEAD}  rules:\n" + "".join(f"    - {{id: r{n}, {action}}}\n" for n in range(count))


def of_list_items(count):
    return when(f"signal.x in [{'1,' * count}]")


LIMITS = [
    (of_bytes, MIB, "larger than 1 MiB"),
    (of_nodes, 100_000, "more than 100,000 nodes"),
    (of_rules, 2_000, "more than 2,000 rules"),
    (of_tiers, 200, "more than 200 tiers"),
    (of_nested_rules, 16, "more than 16 levels"),
    (of_nested_splits, 16, "more than 16 levels"),
    (of_nested_condition, 16, "more than 16 levels"),
    (of_comparisons, 3_000, "more than 3,000 comparisons"),
    (of_comparisons_two_levels_down, 1_500, "more than 3,000 comparisons"),
    (of_tests("signal.x{} > 0"), 100, "more than 100 different signals"),
    (of_tests('dims.tags.a == "{}"'), 500, "more than 500 comparisons of tags"),
    (of_tests('glob(dims.user, "{}*")'), 500, "more than 500 globs"),
    (lambda length: when(f'glob(dims.user, "{"?" * length}")'), 200, "longer than 200 characters"),
    (of_actions("select: {}"), 100, "more than 100 selects"),
    (of_actions("cascade: {stages: [{id: a, to: mid}]}"), 500, "more than 500 splits and cascades"),
    (of_list_items, 20_000, "more than 20,000 items"),
]


@pytest.mark.parametrize(("build", "limit", "message"), LIMITS)
def test_a_draft_at_a_limit_loads_and_one_past_it_is_refused(build, limit, message):
    assert load(build(limit)).contents.policy.default_tier == "mid"
    [problem] = refused(build(limit + 1)).problems
    assert message in problem.message


def test_a_saved_draft_opens_though_it_is_past_a_limit():
    assert load_draft(of_tests("signal.x{} > 0")(4_000), CATALOG, check_size=False).contents.policy.rules


def multiplied(first, step):
    return f"a0: &a0 {first}\n" + "".join(f"a{n}: &a{n} {step % (f'*a{n - 1},' * 9)}\n" for n in range(1, 30)) + HEAD


BOMBS = {
    "aliases": (multiplied("[x]", "[%s]"), "100,000 nodes"),
    "merge keys": (multiplied("{x: y}", "{<<: [%s]}"), "100,000 nodes"),
    "aliased text": (multiplied("x" * 500_000, "[%s]"), "4 MiB of text"),
    "a cycle": (HEAD + "  default: &a {rules: [*a]}", "names no anchor that is complete"),
    "brackets": ("[" * MIB, "nest"),
    "parentheses": (when("(" * (MIB - 500)), "16 levels"),
    "negations": (when("not " * 250_000 + "true"), "16 levels"),
    "comparisons": (when("a or " * 200_000 + "a"), "3,000 comparisons"),
    "dashes": ("-" * (MIB - 10) + "\n]: [", "not valid YAML"),
    "keys on one line": ("a: b: " + "when:" * 200_000, "not valid YAML"),
    "digits": (f"{HEAD}  params: {{a: {'1' * 1_000_000}x}}\n  seed: x", "a whole number"),
    "long broken conditions": (
        f"x: &x {'a or ' * 9_000}\n{HEAD}  rules: [{'{id: a, when: *x, to: mid},' * 80}]",
        "3,000 comparisons",
    ),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused(name):
    source, message = BOMBS[name]
    [problem] = refused(source).problems
    assert message in problem.message


MANY_ERRORS = {
    "keys": (HEAD + "".join(f"  key{n}: 1\n" for n in range(20_000)), 20_000),
    "inputs": (of_comparisons(3_000).replace("signal.", "sgnal."), 3_000),
    "tiers": (of_rules(2_000).replace("to: mid", "to: mdi").replace(" > ", " = "), 4_000),
}


@pytest.mark.parametrize("name", MANY_ERRORS)
def test_thousands_of_errors_each_have_their_own_place(name):
    source, count = MANY_ERRORS[name]
    assert len({(problem.line, problem.column) for problem in refused(source).problems}) == count
