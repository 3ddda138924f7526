"""Prints the tables of docs/performance.md."""

import tempfile
from pathlib import Path

import click

from benchmarks import pages, peers, scale
from benchmarks.data import log_of, uncached
from benchmarks.harness import dashboard, table

SECTIONS = ("pages", "peers", "scale", "load", "clickhouse")
SMALL = 5_000


def _side_by_side(title: str, columns: dict[str, dict[str, object]]) -> None:
    if columns:
        names = next(iter(columns.values()))
        table([title, *columns], ([name, *(column[name] for column in columns.values())] for name in names))


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--rows", default=1_000_000, help="The usual size.")
@click.option("--large", default=10_000_000, help="The size for scale and load. It takes 2.2 kB of disk a row.")
@click.option("--seconds", type=click.IntRange(1, 600), default=120, help="How long the load lasts.")
def main(sections: tuple[str, ...], rows: int, large: int, seconds: int) -> None:
    wanted = set(sections or SECTIONS)
    plain, drafted, growth = {}, {}, {}
    for size in [SMALL] * ("pages" in wanted) + [rows] * bool(wanted - {"load"}):
        with dashboard(uncached(log_of(size))) as server:
            if size == rows:
                growth[f"DuckDB, {size:,}"] = scale.figures(server, size)
            if "pages" in wanted:
                plain[f"{size:,} rows"] = pages.plain(server, size)
                drafted |= {f"{size:,} rows, {n} rules": pages.with_draft(server, size, n) for n in pages.RULE_COUNTS}
            if size == rows:
                _side_by_side("Page", plain)
                _side_by_side("With a draft", drafted)
                print(f"\nThe server's peak memory through those: {server.peak_memory / 1e9:.2f} GB.")
                if "peers" in wanted:
                    peers.run(server, size)
    if wanted & {"scale", "load"}:
        with (
            tempfile.TemporaryDirectory() as folder,
            dashboard(uncached(log_of(large)), live := Path(folder, "live.jsonl")) as server,
        ):
            growth[f"DuckDB, {large:,}"] = scale.figures(server, large)
            if "load" in wanted:
                print("", scale.under_load(server, large, live, seconds), sep="\n", flush=True)
    for size in [rows, *[large] * ("scale" in wanted)] if "clickhouse" in wanted else ():
        with dashboard(uncached(log_of(size)), clickhouse=True) as server:
            growth[f"ClickHouse, {size:,}"] = found = scale.figures(server, size)
            assert found["delta of one draft"] == growth[f"DuckDB, {size:,}"]["delta of one draft"]
    for found in growth.values():
        del found["delta of one draft"]
    _side_by_side("Rows", growth)


if __name__ == "__main__":
    main()
