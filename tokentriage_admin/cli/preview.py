"""`tokentriage policy preview`."""

import json
import time
from pathlib import Path
from typing import NoReturn

import click

from tokentriage_admin.cli.options import (
    assume_option,
    baseline_option,
    config_option,
    example,
    log_option,
    prices_option,
    progress_bar,
    read_draft,
    warn,
)
from tokentriage_admin.errors import UserError
from tokentriage_admin.terminal import printable, printable_json

ROW_CAP = 5_000
GATE_FAILED = 3


@click.command(
    epilog=example(
        "policy preview --config draft.yaml --log decisions.jsonl",
        "policy preview --config draft.yaml --since 7d --format markdown --max-increase 5%",
    )
)
@config_option()
@log_option
@baseline_option
@prices_option
@click.option("--all", "uncapped", is_flag=True, help=f"Replay every row, not only the newest {ROW_CAP:,}.")
@click.option("--since", metavar="TIME", help="The window's start: RFC 3339, a date (UTC) or an age (24h, 7d).")
@click.option("--until", metavar="TIME", help="The window's end, which is outside it.")
@assume_option
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("--format", "form", type=click.Choice(["text", "json", "markdown"]), help="The default is text.")
@click.option(
    "--max-increase", metavar="USD|N%", help="Exit with 3 if the delta is larger, or cannot be judged. Implies --all."
)
def preview(
    config: Path,
    logs: tuple[Path],
    baseline: Path | None,
    prices: Path | None,
    uncapped: bool,
    since: str | None,
    until: str | None,
    assume: dict[str, str],
    as_json: bool,
    form: str | None,
    max_increase: str | None,
) -> None:
    """Replay a log under a draft, and show what would change and what it would cost."""
    from preview.output import text
    from preview.output.gate import Gate
    from preview.replay.blind_spots import blind_spots
    from preview.replay.rehearsal import rehearse
    from preview.replay.totals import Preview
    from preview.replay.unmatched import unmatched_rules
    from tokentriage_admin.ledger.memory import memory_ledger
    from tokentriage_admin.ledger.times import Window
    from tokentriage_admin.pricing.catalog import Catalog

    if as_json and form not in (None, "json"):
        raise click.UsageError(f"--json and --format {form} contradict each other")
    form = "json" if as_json else form
    try:
        window, gate = Window.parse(since, until), None if max_increase is None else Gate.parse(max_increase)
    except UserError as error:
        raise click.UsageError(printable(str(error))) from None
    catalog = Catalog(prices)
    draft = read_draft(config, catalog, baseline)
    with memory_ledger() as ledger:
        job = Preview(ledger, catalog, draft, assume)
        ledger.engine.narrow_to(lambda: rehearse(job, window, gated=gate is not None))
        try:
            with progress_bar("Reading") as show:
                # A gate that saw only the newest rows would pass a change to last night's batch job.
                most = None if uncapped or gate else ROW_CAP
                subset = ledger.read_logs(logs, window, most, lambda progress: show(progress.percent))
            result = job.run(window, subset=subset)
            if not result.total.rows:
                raise _empty_window(result.origin.through[2])
        except UserError as error:
            if gate is None:
                raise
            _fail_without_preview(error, form)
        result.origin.dropped, objections = ledger.dropped, []
        if gate:
            result.unmatched = unmatched_rules(job, subset)
            objections = gate.objections(result, blind_spots(job, subset))
    if form == "json":
        from preview.output.wire import replay_response

        click.echo(printable_json(replay_response(result, objections).model_dump_json(indent=2)))
    else:
        click.echo(text.as_markdown(result, objections) if form == "markdown" else text.as_text(result), nl=False)
    for caution in text.cautions(result):
        warn(caution, "note")
    for objection in objections:
        warn(objection, "--max-increase")
    if objections:
        raise SystemExit(GATE_FAILED)


def _empty_window(newest: int) -> UserError:
    from tokentriage_admin.ledger.times import format_instant

    future = ", which is in the future and does not count" if newest > time.time_ns() else ""
    return UserError(
        f"the log has no rows in that window; its newest is dated {format_instant(newest)}{future}. "
        "If the log is stale, use a newer copy; otherwise choose another window"
    )


def _fail_without_preview(error: UserError, form: str | None) -> NoReturn:
    """The log gave no figures at all. A job that posts the output as a comment still has the reason to post."""
    from preview.output.gate import cannot_judge
    from preview.output.text import markdown_verdict

    objection = cannot_judge(error)
    if form == "markdown":
        click.echo(f"### Routing preview: no result\n\n{markdown_verdict([objection])}", nl=False)
    elif form == "json":
        click.echo(json.dumps({"cautions": [f"--max-increase: {objection}"]}, indent=2))
    warn(objection, "--max-increase")
    raise SystemExit(GATE_FAILED)
