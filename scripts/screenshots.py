"""Makes the manual's screenshots from the demo: make screenshots"""

import tempfile
from pathlib import Path

from tests.servers import ROOT, chromium, running

IMAGES = ROOT / "docs/images"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, running(Path(folder), "--demo") as server, chromium() as browser:
        page = browser.new_page(base_url=server.url, viewport={"width": 1280, "height": 800}, timezone_id="UTC")

        def open_first_request(image: str) -> None:
            page.locator("a[data-request]").first.click()
            page.wait_for_selector(".drawer")
            page.screenshot(path=IMAGES / image)

        page.goto("/requests/?rule=default&tier=mid")
        open_first_request("drawer.png")
        page.goto("/preview/?example=saves")
        page.get_by_role("button", name="Run preview").click()
        page.wait_for_selector("#by-rule")
        page.screenshot(path=IMAGES / "preview.png")
        page.get_by_role("row", name="easy-tool-loops").get_by_role("link").last.click()
        open_first_request("side-by-side.png")


if __name__ == "__main__":
    main()
