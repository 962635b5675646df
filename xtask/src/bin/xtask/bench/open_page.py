"""Prints the seconds that a running browser takes to draw a run's cases: from a saved page, or from starting `testbay view`."""

import json
import shutil
import subprocess
import sys
import time

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
    start = time.perf_counter()
    server = None if sys.argv[1].startswith("file:") else subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE)
    try:
        page.goto(json.loads(server.stdout.readline())["url"] if server and server.stdout else sys.argv[1], wait_until="commit")
        page.wait_for_function("() => document.querySelector('.marks')")
        print(time.perf_counter() - start)
    finally:
        if server:
            server.kill()
