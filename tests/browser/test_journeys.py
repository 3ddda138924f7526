"""The product in Chromium, as each kind of user goes through it."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.rows import lines, row, write_log
from tests.servers import running
from tests.sites import PASSWORD
from tokentriage_admin.demo.examples import example_source

expect.set_options(timeout=30_000)


def run_example(page, label):
    page.goto("/preview/")
    page.get_by_role("link", name=label).click()
    page.get_by_role("button", name="Run preview").click()
    expect(page.locator("#by-rule")).to_be_visible()


def test_an_operator_investigates(open_page, demo):
    page = open_page(demo, permissions=["clipboard-read", "clipboard-write"])
    page.goto("/")
    expect(page.locator(".zone")).to_contain_text("America/Los_Angeles")
    page.get_by_text("More filters").click()
    page.get_by_label("cascade").check()
    page.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile(r"/requests/\?flag=cascade$"))
    requests, title = page.locator("a[data-request]"), page.locator("#drawer-title")
    ids = requests.all_text_contents()
    requests.first.click()
    expect(page.locator(".drawer .story")).to_contain_text("a cascade")
    for key, req_id in (("j", ids[1]), ("j", ids[2]), ("k", ids[1])):
        page.keyboard.press(key)
        expect(title).to_have_text(req_id)
    expect(page).to_have_url(f"/requests/{ids[1]}?flag=cascade")
    page.get_by_role("button", name="Copy as text").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()").startswith(f"req_id:     {ids[1]}")
    page.keyboard.press("Escape")
    expect(title).to_have_count(0)
    expect(requests.nth(1)).to_be_focused()
    expect(page).to_have_url("/requests/?flag=cascade")
    page.go_back()
    expect(title).to_have_text(ids[1])
    page.goto("/requests/?tier=nothing")
    page.keyboard.press("/")
    page.keyboard.type(f"{ids[5]}\n")
    expect(title).to_have_text(ids[5])
    page.goto("/requests/")
    bar = page.locator(".chart a").nth(20)
    count = re.search(r": ([\d,]+) requests", bar.get_attribute("aria-label"))[1]
    bar.click()
    expect(page.locator(".figures dd").first).to_have_text(count)


def test_a_product_manager_goes_from_the_dollar_to_the_reason(open_page, demo):
    page = open_page(demo)
    run_example(page, "The current policy")
    expect(page.locator(".summary .story")).to_contain_text("changed none")
    run_example(page, "A draft that saves money")
    expect(page.locator(".summary .story")).to_contain_text(re.compile(r"saved \$\d"))
    page.locator("#by-team").click()
    expect(page.locator("#breakdown")).to_contain_text("customer-care")
    page.locator("a[data-request]").first.click()
    expect(page.locator(".drawer")).to_contain_text("Under the draft")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"/previews/\w+/\?by=team$"))
    page.get_by_role("row", name="easy-tool-loops").get_by_role("link").last.click()
    page.locator("a[data-request]").first.click()
    expect(page.locator(".differs")).to_contain_text(["rules[pin-tool-loops]", "rules[easy-tool-loops]"])


def test_a_team_uploads_mends_runs_and_compares_a_draft(open_page, demo, tmp_path):
    page, good = open_page(demo), example_source("costs-more")
    (tmp_path / "draft.yaml").write_text(good.replace("default_tier: mid", "default_tier: midd"), "utf-16")
    page.goto("/preview/")
    expect(page.locator(".zone")).to_contain_text("America/Los_Angeles")
    page.locator("input[type=file]").set_input_files(tmp_path / "draft.yaml")
    expect(page.locator("#problems")).to_contain_text('did you mean "mid"?')
    expect(page.locator(".gutter .error")).to_have_text("12")
    page.get_by_role("link", name="Error at line 12").click()
    page.keyboard.type("mid")
    expect(page.locator("#problems")).to_contain_text("Valid")
    page.get_by_label("Title").fill("Enterprise")
    page.get_by_role("button", name="Run preview").click()
    expect(page.get_by_role("row", name="enterprise")).to_contain_text("increase")
    page.get_by_text("Assume values and run again").click()
    page.get_by_label("candidate[cheap].latency.p95_ms").fill("900")
    page.get_by_role("button", name="Run again").click()
    expect(page.locator("#cautions")).to_contain_text(re.compile(r"p95_ms = 900 filled \d+"))
    page.get_by_role("link", name="Edit and run again").click()
    editor = page.get_by_label("Draft YAML")
    editor.fill(editor.input_value().replace("300000", "600000"))
    page.get_by_role("button", name="Run preview").click()
    page.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 20_001
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("checkbox").nth(1).check()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".diff .added")).to_contain_text("600000")


def test_a_dropped_file_fills_the_editor(open_page, demo):
    page = open_page(demo, timezone_id="UTC")
    page.goto("/preview/")
    files = page.evaluate_handle(
        "text => { const t = new DataTransfer(); t.items.add(new File([text], 'd.yaml')); return t }",
        example_source("saves"),
    )
    page.dispatch_event("#draft-text", "drop", {"dataTransfer": files})
    expect(page.get_by_label("Draft YAML")).to_have_value(example_source("saves"))


def test_it_works_without_javascript(open_page, demo, tmp_path):
    page = open_page(demo, java_script_enabled=False)
    page.goto("/")
    page.locator("a[data-request]").first.click()
    page.get_by_role("link", name="Close").click()
    (tmp_path / "draft.yaml").write_text(example_source("saves"))
    page.goto("/preview/")
    page.locator("input[type=file]").set_input_files(tmp_path / "draft.yaml")
    page.get_by_role("button", name="Run preview").click()
    expect(page.locator("#by-rule")).to_contain_text("saving")


def faults(page):
    """Accessibility violations, and anything that makes the page scroll sideways."""
    found = [(each["id"], each["nodes"][0]["html"][:160]) for each in Axe().run(page).response["violations"]]
    too_wide = page.evaluate(
        "[document.documentElement, document.querySelector('.drawer')].some(e => e?.scrollWidth > e?.clientWidth)"
    )
    return [(page.url, fault) for fault in found + ["too wide"] * too_wide]


LOOKS = pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 390), ("dark", 390)])


@LOOKS
def test_the_pages_are_accessible_and_fit(scheme, width, open_page, demo):
    page, found = open_page(demo, color_scheme=scheme, viewport={"width": width, "height": 800}, timezone_id="UTC"), []
    saved = []
    for label in ("A draft that saves money", "A draft that costs more"):
        run_example(page, label)
        saved.append(page.url.split("/")[-2])
    for url in (
        f"/previews/{saved[1]}/",
        "/previews/",
        "/previews/compare?id={}&id={}".format(*saved),
        "/status/",
        "/preview/?start",
    ):
        page.goto(url)
        found += faults(page)
    page.get_by_label("Draft YAML").fill("tiers: 3\nother: 1")
    expect(page.locator("h2.bad")).to_be_visible()
    found += faults(page)
    for url in (
        "/requests/?flag=fail-safe",
        "/requests/?rule=support-canary",
        f"/previews/{saved[0]}/requests/?changed=1",
    ):
        page.goto(url)
        page.locator("a[data-request]").first.click()
        expect(page.locator(".drawer")).to_be_visible()
        found += faults(page)
    assert found == []


@LOOKS
def test_a_first_admin_signs_in_and_sees_rows_arrive(scheme, width, open_page, tmp_path):
    log, found = tmp_path / "decisions.jsonl", []
    with running(tmp_path, "--log", log) as server:
        page = open_page(server, color_scheme=scheme, viewport={"width": width, "height": 800}, timezone_id="UTC")
        for url in ("/login/", server.setup_link()):
            page.goto(url)
            found += faults(page)
        for field, value in (("username", "ops"), ("password1", PASSWORD), ("password2", PASSWORD)):
            page.locator(f"[name={field}]").fill(value)
        page.get_by_role("button", name="Create and sign in").click()
        expect(page.get_by_text("There is no log yet")).to_be_visible()
        write_log(log, [row(1)])
        expect(page.locator("a[data-request]")).to_have_text(["r1"])
        with log.open("ab") as file:
            file.write(lines([row(2)]))
        offer = page.get_by_role("link", name="Show 1 new request")
        expect(offer).to_be_visible()
        expect(page.locator("a[data-request]")).to_have_text(["r1"])
        found += faults(page)
        offer.click()
        expect(page.locator("a[data-request]")).to_have_text(["r2", "r1"])
        for url, field in (("/users/", "username"), ("/tokens/", "name")):
            page.goto(url)
            page.locator(f"[name={field}]").fill("reader")
            page.keyboard.press("Enter")
            expect(page.locator("#secret")).to_be_visible()
            found += faults(page)
        page.close()
    assert found == []
