"""Opens a report in headless Chromium, uses it by keyboard, and prints what it saw as JSON."""

import json
import pathlib
import shutil
import sys

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    requests: list[str] = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(pathlib.Path(sys.argv[1]).resolve().as_uri())

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    opened = page.locator(":popover-open").inner_text()
    page.keyboard.press("Escape")

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    seen = {
        "title": page.title(),
        "requests": len(requests),
        "foreign_elements": page.locator("script, img").count(),
        "opened": opened,
        "focus_after_closing": page.locator(":focus").get_attribute("aria-label"),
        "backgrounds": [light, page.evaluate(background)],
    }
    print(json.dumps(seen))
