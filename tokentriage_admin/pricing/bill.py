"""One row's cost, term by term, at the catalog's rates."""

from dataclasses import dataclass
from typing import NamedTuple

from tokentriage_admin.ledger.columns import to_columns
from tokentriage_admin.ledger.ledger import Ledger
from tokentriage_admin.ledger.lines import Decided
from tokentriage_admin.ledger.sql import Relation
from tokentriage_admin.pricing.catalog import Catalog
from tokentriage_admin.pricing.cost import LoggedModels, Tokens, define_tokens
from tokentriage_admin.pricing.money import NOTICEABLE, Money


class Term(NamedTuple):
    kind: str
    tokens: int
    rate: Money
    cost: Money


@dataclass(frozen=True)
class Bill:
    logged: Money
    listed: Money
    terms: list[Term]
    stamp: str

    @property
    def differs(self) -> bool:
        logged, listed = self.logged.pico, self.listed.pico
        return logged is not None and listed is not None and abs(logged - listed) > NOTICEABLE


def bill(ledger: Ledger, catalog: Catalog, entry: Decided) -> Bill:
    dialect, columns = ledger.engine.dialect, to_columns(entry, only=())
    models = LoggedModels(dialect, catalog, [columns.served_key], str)
    relation = Relation.of_row(dialect, columns)
    define_tokens(relation, models)
    [(band, *counts)] = ledger.engine.query(relation.select(["served_band", *Tokens()]))
    terms = [
        Term(kind, tokens, Money(rate if band else None), Money(tokens * rate if band else None))
        for kind, tokens, rate in zip(Tokens._fields, counts, models.prices.rates[band], strict=True)
        if tokens
    ]
    listed = sum(term.cost.pico or 0 for term in terms) if band and not columns.usage_damaged else None
    return Bill(Money(columns.cost, columns.estimated), Money(listed), terms, catalog.stamp)
