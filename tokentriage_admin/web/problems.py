"""Every error's answer: an RFC 9457 problem document for the API, and a page or a fragment for a browser."""

import secrets
import sys
from collections.abc import Callable, Sequence
from http import HTTPStatus

from django.conf import settings
from django.contrib.sessions.exceptions import SessionInterrupted
from django.core.exceptions import DisallowedHost
from django.db import DatabaseError, IntegrityError
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.http.response import HttpResponseBase
from django.shortcuts import render

from tokentriage_admin.errors import Busy, Unavailable, UserError
from tokentriage_admin.policy.problems import DraftError
from tokentriage_admin.pricing.wire import Wire

CODES = {
    400: "bad_request",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    413: "payload_too_large",
    422: "validation_failed",
    429: "rate_limited",
    500: "internal",
    503: "data_unavailable",
}
CONTENT_TYPE = "application/problem+json"
_HEADINGS = {403: "Not allowed", 404: "Not found", 422: "That cannot be done", 429: "Please wait", 503: "Not ready yet"}


class FieldError(Wire):
    pointer: str
    issue: str


class Problem(Wire):
    type: str
    title: str
    status: int
    code: str
    request_id: str
    detail: str
    errors: list[FieldError]


def is_api(request: HttpRequest) -> bool:
    return request.path.startswith("/tt/api/")


def request_id(request: HttpRequest) -> str:
    return str(request.META.setdefault("tokentriage.request_id", secrets.token_hex(8)))


def sentence(text: object) -> str:
    """A message from the lower layers, which write for a terminal, as a page shows it."""
    message = str(text)
    first = message.partition(" ")[0]
    return (message[:1].upper() + message[1:] if first.isalpha() else message).rstrip(".") + "."


def status_of(error: UserError) -> int:
    return 503 if isinstance(error, Unavailable) else 429 if isinstance(error, Busy) else 422


def problem(request: HttpRequest, status: int, detail: str, errors: Sequence[FieldError] = ()) -> HttpResponse:
    title = HTTPStatus(status).phrase
    if is_api(request):
        code = CODES[status]
        members = {"type": f"/tt/api/problems/{code}", "title": title, "status": status, "code": code, "detail": detail}
        document = Problem.model_validate(members | {"request_id": request_id(request), "errors": errors})
        response = HttpResponse(document.model_dump_json(), CONTENT_TYPE, status)
    else:
        fragment = "HX-Request" in request.headers
        shown = {"status": status, "heading": _HEADINGS.get(status, title.capitalize()), "detail": sentence(detail)}
        # A busy server's page has no menus: their forms' CSRF tokens would be most of the cost of a refusal.
        visit = None if status == 429 else request
        response = render(visit, "web/problem.html#fragment" if fragment else "web/problem.html", shown, status=status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        response["Retry-After"] = "2"
    return response


class ProblemMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self._get_response(request)
        if response.status_code == 405 and not is_api(request):
            allowed = response["Allow"]
            cure = "Use the button on its page" if "GET" not in allowed else "Open it as a page"
            response = problem(request, 405, f"This address takes {allowed}, not {request.method}. {cure}.")
            response["Allow"] = allowed
        response["TT-Request-Id"] = request_id(request)
        return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, DraftError):
            errors = [FieldError(pointer=found.pointer, issue=str(found)) for found in error.problems]
            return problem(request, 422, f"the draft has {len(errors)} error(s); the first: {errors[0].issue}", errors)
        if isinstance(error, UserError):
            return problem(request, status_of(error), str(error))
        if isinstance(error, UnreadablePostError):
            return problem(request, 400, "The request stopped before its end. Send it again.")
        return None


def too_large(request: HttpRequest, public: bool) -> HttpResponse | None:
    """The answer to a body past the limit, given before it is read. A `public` view is one that needs no sign-in."""
    given = request.META.get("CONTENT_LENGTH", "")
    length = int(given) if given.isdecimal() else 0
    # A body is held in memory. With the usual limit, strangers on all of the server's threads could fill 2 GiB.
    if public and length > 64 * 2**10:
        return problem(request, 413, "The request is larger than 64 KiB, which is the most that this form takes.")
    if length > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
        return problem(request, 413, "The request is larger than 8 MiB. A draft may be 1 MiB.")
    return None


def database_failure(error: Exception) -> str:
    if settings.CONFIG.database_url:
        return "the accounts database cannot be used; check that PostgreSQL is up and that DATABASE_URL is right"
    if getattr(error.__cause__, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        cure = "stop the server and restore a backup, or move the file away to start with no accounts"
    else:
        cure = "check that the server's user may write to it and to the data folder, and that the disk is not full"
    return f"the accounts database, {settings.CONFIG.database.name}, cannot be used ({error}); {cure}"


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, SessionInterrupted):
        return problem(request, 400, "Your session could not be saved. Sign in again; the database may be read-only.")
    if isinstance(exception, DisallowedHost):
        return problem(request, 400, "This host name is unknown here. Set TOKENTRIAGE_BASE_URL to the public address.")
    return problem(request, 400, "The request is malformed.")


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return problem(request, 403, str(exception) or "You may not do this.")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return problem(request, 403, "The CSRF check failed. Reload the page and try again, or send a bearer token.")


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    said = exception.args[0] if exception.args and isinstance(exception.args[0], str) else ""
    return problem(request, 404, said or "There is nothing at this address.")


def internal(request: HttpRequest) -> HttpResponse:
    # This is here and not in the middleware, whose hook is not told of a failure while the session is being read.
    if isinstance(error := sys.exception(), DatabaseError) and not isinstance(error, IntegrityError):
        return problem(request, 503, database_failure(error))
    return problem(request, 500, "Something went wrong on the server. Its log has the details.")
