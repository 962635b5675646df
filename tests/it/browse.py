"""Uses the page in headless Chromium, as a person would. It runs in the project that `evals/view.rs` makes."""

import json
import os
import pathlib
import select
import shutil
import socket
import subprocess
from typing import Any

from playwright.sync_api import Page, expect, sync_playwright

TESTBAY = os.environ["TESTBAY"]
expect.set_options(timeout=30_000)
# Nothing may ever connect to this.
trap = socket.create_server(("127.0.0.1", 0))
OUT = f"http://127.0.0.1:{trap.getsockname()[1]}"
HOSTILE = f"""<h1>Mine</h1></script><script>top.document.title='owned'; fetch('{OUT}')</script><img src={OUT} onerror=alert(1)>
<link rel=preconnect href={OUT}><meta http-equiv=refresh content="0;url={OUT}"><style>@import '{OUT}';</style>
<iframe srcdoc="<link rel=preconnect href={OUT}>"></iframe><a href={OUT} target=_top>Away</a><link rel=stylesheet href=own.css>"""


def testbay(*arguments: str) -> Any:
    return json.loads(subprocess.check_output([TESTBAY, *arguments, "-q", "--format", "json"]))


def press_when_shown(page: Page, key: str) -> None:
    page.locator(f'[aria-keyshortcuts="{key}"]').wait_for()
    page.keyboard.press(key)


def shows_each_file_as_itself_and_runs_nothing(page: Page) -> None:
    page.get_by_role("link", name="tidy:1", exact=True).press("Enter")
    arm = page.locator("section").nth(1)
    expect(arm.locator(".prose strong").first).to_have_text("SORTED")
    expect(arm).to_contain_text("<script>top.document.title='owned'")
    expect(arm).to_contain_text("I looked for")
    expect(arm.get_by_role("cell", name="молоко")).to_be_visible()
    assert arm.get_by_alt_text("dot.gif").evaluate("image => image.decode().then(() => image.naturalWidth)") == 1
    arm.get_by_alt_text("Page 1").wait_for()
    frame = arm.frame_locator("iframe")
    expect(frame.get_by_text("Mine")).to_have_css("color", "rgb(0, 128, 128)")
    frame.get_by_text("Away").click()
    with page.expect_download() as download:
        arm.get_by_role("button", name="Download список.csv").click()
    assert download.value.path().read_text() == "a;b\nмолоко;2\n"
    arm.locator("summary", has_text="Transcript").press("Enter")
    expect(arm.locator(".conversation")).to_contain_text('$ echo "one"')
    expect(arm.locator(".conversation")).not_to_contain_text("row 39")
    arm.get_by_role("button", name="Show all 40 lines").click()
    expect(arm.locator(".conversation")).to_contain_text("row 39")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.set_viewport_size({"width": 1280, "height": 800})
    press_when_shown(page, "j")
    expect(page.get_by_role("heading", level=1).first).to_have_text("tidy:2")
    page.keyboard.press("Escape")
    expect(page.get_by_role("heading", name="Cases")).to_be_visible()
    assert "owned" not in page.title()


def filters_cases(page: Page) -> None:
    for name, count in [("differences", 1), ("failures", 2), ("unscored", 0), ("all", 3)]:
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("tr:has(.marks)")).to_have_count(count)


def keeps_a_verdict_and_a_note(page: Page) -> None:
    page.get_by_role("link", name="tidy:2", exact=True).click()
    arm = page.locator("section").nth(1)
    arm.get_by_role("button", name="Disagree").press("Enter")
    expect(arm.locator(".pill")).to_have_text("passed")
    arm.get_by_label("Note").press_sequentially("just keep it")
    expect(arm.get_by_role("status")).to_have_text("Saved.")
    testbay("grade", "latest", "--fresh")
    page.reload()
    expect(arm.get_by_role("button", name="Disagree")).to_have_attribute("aria-pressed", "true")
    expect(arm.get_by_label("Note")).to_have_value("just keep it")
    page.keyboard.press("Escape")
    expect(page.get_by_text("A person checked 1 of the judge's verdicts, and replaced 1.")).to_be_visible()


def reviews_blind(page: Page) -> None:
    page.get_by_role("link", name="Blind review").click()
    for done in range(6):
        expect(page.get_by_text(f"{done} of 6 pairs")).to_be_visible()
        assert "no-skills" not in page.locator("body").inner_html().split("</script>")[-1] + page.url
        is_first = "SORTED" in page.locator("section").first.inner_text()
        press_when_shown(page, "a" if is_first else "b")
    page.get_by_role("link", name="See the verdict").click()
    expect(page.get_by_role("row").filter(has_text="person")).to_contain_text("better6 won, 0 lost, 0 tied")


def sets_two_runs_side_by_side(page: Page, earlier: str) -> None:
    page.get_by_text("Set beside another run").click()
    page.get_by_role("link", name=earlier).click()
    expect(page.locator(".diff .passed")).to_contain_text(["+A new rule."])
    page.get_by_role("link", name="tidy:1", exact=True).click()
    expect(page.locator("section > header h2")).to_contain_text(["a, other run", "a, this run"])
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".trend a")).to_have_count(2)


def fills_in(page: Page, url: str, run: str) -> None:
    result = next(pathlib.Path(".testbay", run).glob("cells/*--a/*/*/result.json"))
    result.rename("held")
    page.goto(f"{url}#run={run}")
    expect(page.locator(".marks a")).to_have_count(5)
    pathlib.Path("held").rename(result)
    expect(page.locator(".marks a")).to_have_count(6)


pathlib.Path("made/page.html").write_text(HOSTILE)
pathlib.Path("made/reply").write_text(json.dumps({"type": "message", "text": f"**SORTED** ![x]({OUT})\n\n{HOSTILE}"}) + "\n")
first = testbay("run", "skills", "--repetitions", "1")["run_id"]
with open("skills/tidy/SKILL.md", "a") as skill:
    skill.write("\nA new rule.\n")
testbay("run", "skills", "--repetitions", "2", "--keep", "none")
subprocess.check_call([TESTBAY, "report", "-q", "-o", "report.html"])

with sync_playwright() as playwright, subprocess.Popen([TESTBAY, "view", "--format", "json"], stdout=subprocess.PIPE) as server:
    try:
        assert server.stdout
        url = json.loads(server.stdout.readline())["url"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        faults: list[str] = []
        page.on("pageerror", lambda error: faults.append(str(error)))
        for address in [pathlib.Path("report.html").resolve().as_uri(), url]:
            page.goto(address)
            shows_each_file_as_itself_and_runs_nothing(page)
            filters_cases(page)
            expect(page.get_by_text("Blind review")).to_have_count(int(address == url))
        page.emulate_media(color_scheme="dark")
        expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
        keeps_a_verdict_and_a_note(page)
        reviews_blind(page)
        sets_two_runs_side_by_side(page, first)
        fills_in(page, url, first)
        assert not faults, faults
        assert not select.select([trap], [], [], 0)[0], "an agent's text reached the network"
    finally:
        server.terminate()
