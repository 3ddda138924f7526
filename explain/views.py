"""The request list and its drawer."""

import contextlib
import functools
import re
from dataclasses import replace
from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from explain import listing
from explain.drawer import drawer
from explain.overview import Overview, overview
from tokentriage_admin.errors import Unavailable, UserError
from tokentriage_admin.ledger.engines import slots
from tokentriage_admin.ledger.entries import Decided
from tokentriage_admin.ledger.sql import TRUE, all_of, col
from tokentriage_admin.ledger.times import LATEST
from tokentriage_admin.ledger.totals import DIMENSIONS, totals_by
from tokentriage_admin.ledger.values import pasted_id
from tokentriage_admin.web import problems, runtime
from tokentriage_admin.web.access import Request, allow, wants_fragment
from tokentriage_admin.web.display.contents import contents
from tokentriage_admin.web.display.filters import id_path
from tokentriage_admin.web.display.queries import changed
from tokentriage_admin.web.display.search import Matches, Search
from tokentriage_admin.web.display.search_form import same_for_everyone
from tokentriage_admin.web.models import Role

# The list has a column for the first few of these that the log can fill.
_COLUMNS = ("tier", "rule", "group", "model", "team", "key", "upstream")
_MOST_COLUMNS = 4
# The chart is divided by the first of these that the log can fill.
_CHARTED = ("tier", "group", "model")
_MOST_SUGGESTIONS = 100
# One word with a digit, "-" or "_" in it. A condition that is one word has a dot.
_ID_LIKE = re.compile(r"(?=.*[\d_-])[\w:+/-]+=*")


def _matches(search: Search) -> Matches:
    return search.matches(runtime.ledger(), runtime.catalog())


def _as_of_now(matches: Matches) -> Matches:
    """The table and its totals are two queries, and a row that arrives between them must be in neither.

    Only a ledger with a single follower has one time up to which all its rows have arrived.
    """
    if matches.ledger.shared or matches.ledger.follower is None:
        return matches
    return replace(matches, test=all_of([matches.test, t"{col.arrived} <= {matches.ledger.progress().updated}"]))


def _overview(request: Request, search: Search, matches: Matches) -> Overview:
    filled = contents(matches.ledger)
    by = DIMENSIONS[next((name for name in _CHARTED if name in filled), "model")]
    link = functools.partial(Search.link, path=reverse("requests"), sort=request.GET.get("sort"))
    with matches.ledger.whole():
        return overview(search, matches, by, link)


@slots.LISTS.take()
def _rows(request: Request) -> dict[str, Any]:
    """The list's table and totals, or nothing if the log has no rows at all."""
    search, filled = Search.parse(request.GET), contents(runtime.ledger())
    matches = _as_of_now(_matches(search))
    columns = [DIMENSIONS[name] for name in _COLUMNS if name in filled][:_MOST_COLUMNS]
    page = listing.page_of(matches, request.GET, columns)
    if not page.rows and not matches.ledger.engine.query(matches.ledger.relation().select([1], limit=1)):
        return {}
    shown = {
        "search": search,
        "page": page,
        "columns": columns,
        "sorts": listing.sorts(request.GET, "latency" in filled),
    }
    # Totals take longer than a page does, so later pages fetch them afterwards. So does one whose files just changed.
    if page.rows and not page.has_previous:
        with contextlib.suppress(Unavailable):
            shown["overview"] = _overview(request, search, matches)
    return shown


def _list(request: Request, opened: dict[str, Any] | None = None, status: int = 200) -> HttpResponse:
    progress = runtime.ledger().progress()
    shown = {"progress": progress, "base": reverse("requests"), "kept": changed(request.GET, ["id"]), **(opened or {})}
    try:
        shown |= _rows(request) if progress.whole else {}
    except UserError as error:
        shown["error"], status = error, 400 if problems.status_of(error) == 422 else problems.status_of(error)
        if status == 400 and _ID_LIKE.fullmatch(pasted_id(request.GET.get("q", ""))):
            shown["error"], status = "no request has this id", 404
    return render(request, "explain/list.html", shown, status=status)


@allow(Role.VIEWER)
@require_safe
@same_for_everyone
@slots.LISTS.take()
def requests(request: Request) -> HttpResponse:
    ledger, text = runtime.ledger(), request.GET.get("q", "").strip()
    if ledger.progress().whole:
        for any_id in filter(None, dict.fromkeys([text, pasted_id(text)])):
            # Looking for a response id takes a scan, which a condition, with its spaces, is spared.
            if ledger.find(any_id) if " " in any_id else ledger.look_up(any_id, most=1):
                return redirect(reverse("requests") + id_path(any_id, changed(request.GET, ["q"])))
    return _list(request)


def _opened(found: list[Decided]) -> dict[str, Any]:
    if len(found) == 1:
        return {"req_id": found[0].row.req_id, **drawer(runtime.ledger(), runtime.catalog(), found[0])}
    return {"several": found}


@allow(Role.VIEWER)
@require_safe
@same_for_everyone
def request_drawer(request: Request, req_id: str) -> HttpResponse:
    """Opens a request by its own id or by the provider's response id, which several requests may share."""
    req_id, kept, base = request.GET.get("id", req_id), changed(request.GET, ["id"]), reverse("requests")
    try:
        found = runtime.ledger().look_up(req_id)
    except Unavailable:
        if wants_fragment(request) or runtime.ledger().progress().whole:
            raise
        return _list(request, {"awaited": True}, 503)
    shown = {"req_id": req_id, "base": base, "kept": kept, "close": f"{base}?{kept}" if kept else base} | _opened(found)
    status = 200 if found else 404
    if wants_fragment(request):
        return render(request, "explain/drawer.html", shown, status=status)
    return _list(request, shown, status)


@allow(Role.VIEWER)
@require_safe
@slots.LISTS.take()
def totals(request: Request) -> HttpResponse:
    search = Search.parse(request.GET)
    return render(request, "explain/list.html#overview", {"overview": _overview(request, search, _matches(search))})


@allow(Role.VIEWER)
@require_safe
def arrivals(request: Request) -> HttpResponse:
    """Offers the rows that were indexed after a page was drawn, without moving that page."""
    progress, seen = runtime.ledger().progress(), request.GET.get("seen", "")
    if not progress.whole or not re.fullmatch(r"[0-9]{1,19}", seen) or progress.updated <= int(seen):
        return HttpResponse(status=204)
    search = Search.parse(request.GET)
    with slots.LISTS.take():
        [(count,)] = _matches(search).query([t"count(*)"], also=t"{col.arrived} > {min(int(seen), LATEST)}")
    first_page = search.link(reverse("requests"), sort=request.GET.get("sort"))
    return render(request, "explain/list.html#arrivals", {"count": count, "first_page": first_page})


@allow(Role.VIEWER)
@require_safe
@slots.LISTS.take()
def suggestions(request: Request) -> HttpResponse:
    """The commonest values for each of the filter's fields. Trace ids are too many to be worth suggesting."""
    ledger = runtime.ledger()
    values = {
        name: list(totals_by(ledger.engine, ledger.relation(), TRUE, DIMENSIONS[name], _MOST_SUGGESTIONS))
        for name in DIMENSIONS.keys() & contents(ledger) - {"trace"}
    }
    return render(request, "parts/search_form.html#suggestions", {"values": values})
