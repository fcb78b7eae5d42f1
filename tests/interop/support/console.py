"""Drives the web console in Chromium."""

import re
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from harness import wait_until

PATIENCE_MS = 30_000
# Chromium logs these by itself, for any reply but a success.
FAILED_LOAD = re.compile(r"Failed to load resource: (?:the server responded with a status of (\d+)|(net)::)")
PIXELS_IN_COLOUR = """(canvases, name) => {
  const wanted = getComputedStyle(document.documentElement).getPropertyValue(name).slice(1).match(/../g);
  const [r, g, b] = wanted.map((pair) => parseInt(pair, 16));
  let count = 0;
  for (const canvas of canvases.filter(({ width, height }) => width && height)) {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    for (let i = 0; i < data.length; i += 4) count += data[i] == r && data[i + 1] == g && data[i + 2] == b;
  }
  return count;
}"""


class Console:
    """One tab. `allowed` holds the statuses that the test provokes, and "net" if it stops the broker."""

    def __init__(self, page):
        self.page = page
        self.address = None
        self.allowed = set()
        self.errors = []
        page.on("console", self._logged)
        page.on("pageerror", lambda error: self.errors.append(f"uncaught: {error}"))
        page.on("request", self._requested)

    def _logged(self, message):
        failed = FAILED_LOAD.match(message.text)
        if message.type == "error" and not (failed and (failed[2] or int(failed[1])) in self.allowed):
            self.errors.append(f"{message.text} ({message.location['url']})")

    def _requested(self, request):
        if not request.url.startswith((self.address, "data:")):
            self.errors.append(f"an outside request: {request.url}")

    def at(self, broker):
        listener = broker.settings["http.listener"]
        self.address = f"{listener}/" if "://" in listener else f"http://{listener}/"
        return self

    def open(self, page, /, **query):
        self.page.goto(f"{self.address}#/{page}?{urlencode(query)}")

    def role(self, role, name):
        return self.page.get_by_role(role, name=name, exact=True)

    def press(self, name):
        self.role("button", name).click()

    def follow(self, name):
        self.page.get_by_role("link", name=re.compile(rf"^{re.escape(name)}( [\d,]+)?$")).last.click()

    def fill(self, fields):
        """In the dialog, if one is open."""
        dialog = self.page.get_by_role("dialog")
        within = dialog if dialog.count() else self.page
        for label, value in fields.items():
            choice = within.get_by_role("combobox", name=label, exact=True).and_(self.page.locator("select"))
            field = choice.or_(within.get_by_label(label, exact=True))
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def sees(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def stat(self, label):
        return self.page.locator(f".stats dt:text-is('{label}') + dd")

    def column(self, table, number):
        """Counts from 1. Only the rows near the view exist."""
        return self.role("table", table).locator(f"tbody td:nth-child({number})")

    def values(self):
        return self.column("Records", 5)

    def all_values(self):
        """Scrolls through the records."""
        table, seen = self.role("table", "Records"), {}
        total = int(table.get_attribute("aria-rowcount")) - 1
        while len(seen) < total:
            table.evaluate("(table, row) => table.parentElement.scrollTo(0, 38 * row)", len(seen))
            table.locator(f"[aria-rowindex='{len(seen) + 2}']").wait_for()
            rows = "rows => rows.map((row) => [row.ariaRowIndex, row.cells[4].textContent])"
            seen |= dict(table.locator("[aria-rowindex]").evaluate_all(rows))
        return [seen[str(row + 2)] for row in range(total)]

    def pixels(self, within, colour):
        """How many of the canvases' pixels have the colour of that CSS variable."""
        return within.locator("canvas").evaluate_all(PIXELS_IN_COLOUR, colour)

    def wait_for_paint(self, within, colour):
        wait_until(lambda: self.pixels(within, colour), colour, interval=0.3)

    def log_in(self, user, password):
        self.fill({"User": user, "Password": password})
        self.press("Log in")


@contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "the console's tests need chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def new_tab(browser, **options):
    """It takes any certificate, since Chromium cannot be handed a test's authority."""
    usual = {"viewport": {"width": 1360, "height": 820}, "locale": "en-US", "timezone_id": "UTC"}
    with browser.new_context(**usual | options, ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        yield Console(context.new_page())
