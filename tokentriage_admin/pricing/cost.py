"""The only expression for the cost of a call, and for how a row's tokens are to be read."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.recorded import SEP
from tokentriage_admin.ledger.sql import Derived, ScalarDialect, Sql, case
from tokentriage_admin.pricing.catalog import Catalog, Listing
from tokentriage_admin.pricing.price import Price, Rates


class Tokens(NamedTuple):
    """A row's tokens of each kind that has a rate. No token is in two kinds."""

    input: Sql = "uncached_tokens"
    cache_read: Sql = "cache_read_tokens"
    cache_write: Sql = "short_write_tokens"
    cache_write_1h: Sql = "long_write_tokens"
    output: Sql = "answer_tokens"
    reasoning: Sql = "reasoning_tokens"


class PriceList:
    """Prices as SQL, addressed by a card: a price's place in the list, from 0."""

    def __init__(self, dialect: ScalarDialect, prices: Sequence[Price | None]) -> None:
        self._dialect = dialect
        self.rates = [Rates(0, 0, 0, 0, 0, 0)]  # By band. Band 0 stands for unpriced.
        self._first_band, self._limits = [], []
        for price in prices:
            self._first_band.append(len(self.rates) if price else 0)
            self._limits.append([band.above for band in price.bands[1:]] if price else [])
            self.rates += [band.rates for band in price.bands] if price else []

    def band(self, card: Sql, prompt: Sql = "prompt_tokens") -> Sql:
        """Which rates apply to a prompt of this length."""
        band = self._dialect.lookup(card, self._first_band)
        for step in range(max(map(len, self._limits))):
            limit = self._dialect.lookup(
                card, [limits[step] if step < len(limits) else 2**62 for limits in self._limits]
            )
            band += " + " + case([(f"{prompt} > {limit}", 1)], 0)
        return f"({band})"

    def cost(self, band: Sql, tokens: Tokens = Tokens()) -> Sql:  # noqa: B008
        """Pico-dollars in 128 bits, or NULL where unpriced."""
        # Kinds that share their rates, as output and reasoning mostly do, share one multiplication.
        by_rate: dict[Sql, list[Sql]] = {}
        for count, rates in zip(tokens, zip(*self.rates, strict=True), strict=True):
            by_rate.setdefault(self._dialect.lookup(band, rates), []).append(count)
        terms = (f"{self._dialect.cast(' + '.join(counts), 'int128')} * {rate}" for rate, counts in by_rate.items())
        return case([(f"{band} > 0", " + ".join(terms))])


class LoggedModels:
    """The catalog's listings for the models that rows name. Card 0 is any model that it does not list."""

    def __init__(
        self, dialect: ScalarDialect, catalog: Catalog, keys: Iterable[str], provider_of: Callable[[str], str]
    ) -> None:
        self._dialect = dialect
        self._keys, self.listings = [], [Listing()]
        for key in sorted(set(keys)):
            provider, upstream, model = key.split(SEP, 2)
            if (listing := catalog.find(provider or provider_of(upstream), model)) != Listing():
                self._keys.append(key)
                self.listings.append(listing)
        self.prices = PriceList(dialect, [listing.price for listing in self.listings])

    def card(self, key: Sql) -> Sql:
        return self._dialect.place(key, self._keys)


def logged_models(
    ledger: Ledger, where: Sql, catalog: Catalog, provider_of: Callable[[str], str] = str, asked_too: bool = False
) -> LoggedModels:
    """The models that served these rows, and perhaps those that they asked for."""
    dialect = ledger.engine.dialect
    distinct = ledger.engine.query(
        f"SELECT DISTINCT served_key{', asked_key' * asked_too} FROM {dialect.some_rows(where)}"
    )
    return LoggedModels(dialect, catalog, (key for keys in distinct for key in keys), provider_of)


def define_tokens(relation: Derived, models: LoggedModels) -> None:
    """Adds the columns of `Tokens`, `prompt_tokens`, and `served_band`: the served model's rates for this row.

    Providers disagree on whether input includes cached tokens, and output reasoning. What the total leaves over tells.
    """
    define, prices = relation.define, models.prices
    cached = "(cache_read_tokens + cache_write_tokens)"
    gap = define("token_gap", case([("total_tokens > 0", "total_tokens - input_tokens - output_tokens")], -1))
    reasoning_apart = (
        f"reasoning_tokens > output_tokens OR {gap} = {cached} + reasoning_tokens "
        f"OR (reasoning_tokens <> {cached} AND {gap} = reasoning_tokens)"
    )
    define("answer_tokens", case([(reasoning_apart, "output_tokens")], "output_tokens - reasoning_tokens"))
    long_writes = case([("hour_write_tokens < cache_write_tokens", "hour_write_tokens")], "cache_write_tokens")
    define("long_write_tokens", long_writes)
    define("short_write_tokens", f"cache_write_tokens - {long_writes}")
    card = define("served_card", models.card("served_key"))

    plainly_apart = f"{cached} = 0 OR {cached} > input_tokens OR {gap} IN ({cached}, {cached} + reasoning_tokens)"
    inside = f"input_tokens - {cached}"

    def error_if(reading: str, uncached: Sql) -> Sql:
        band = define(f"band_if_{reading}", prices.band(card, f"{uncached} + {cached}"))
        return f"abs({prices.cost(band, Tokens(input=uncached))} - cost)"

    nearer_inside = f"{error_if('inside', inside)} < {error_if('apart', 'input_tokens')}"
    readings = [
        (plainly_apart, "input_tokens"),
        ("dialect = 'anthropic'", case([(nearer_inside, inside)], "input_tokens")),
    ]
    define("uncached_tokens", case(readings, inside))
    define("prompt_tokens", f"uncached_tokens + {cached}")
    define("served_band", prices.band(card))
