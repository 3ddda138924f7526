"""Fixtures for the site in this process."""

import html
import re

import pytest
from django.test import Client

from tests.rows import PRICES, draft
from tokentriage_admin.pricing.catalog import Catalog

TOKEN = "an-operator-token-for-tests"
PASSWORD = "a long enough password"
TO_CHEAP = draft({"default_tier": "cheap"})


def text_of(response):
    """What a page says, without its markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def links(response, holding=""):
    return [href for href in map(html.unescape, re.findall(r' href="([^"]*)"', response.text)) if holding in href]


def listed(response):
    return [html.unescape(req_id) for req_id in re.findall(r'data-request="([^"]*)"', response.text)]


@pytest.fixture
def serve(db, ledger_of, monkeypatch):
    """A function that puts rows behind the site, and returns an operator's client."""
    from tokentriage_admin.web import runtime

    def start(rows):
        monkeypatch.setattr(runtime, "_ledger", ledger_of(rows))
        monkeypatch.setattr(runtime, "catalog", lambda catalog=Catalog(PRICES): catalog)  # noqa: B008
        return Client(headers={"Authorization": f"Bearer {TOKEN}"})

    return start


@pytest.fixture
def sign_in(db):
    """A function from a role to the client of a new user who has it."""
    from tokentriage_admin.web.models import Role, User

    def as_role(role, name=None, **options):
        client = Client(**options)
        client.user = User.objects.create_user(name or role, password=PASSWORD, role=Role[role.upper()])
        client.force_login(client.user, "django.contrib.auth.backends.ModelBackend")
        return client

    return as_role


def run_preview(client, text=TO_CHEAP, **fields):
    """The URL of the saved preview."""
    response = client.post("/preview/", {"draft_text": text, **fields})
    assert response.status_code == 302, text_of(response)
    return response.url
