"""Driving the web app in Chromium, as a person would."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from support.servers import eventually

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "phone": {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark", "is_mobile": True, "has_touch": True},
}
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DEADLINE_MS = 120_000  # a first run compiles kernels
_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")

# What is wrong with the page as it stands.
_FAULTS = """() => {
  const named = (e) => e.ariaLabel || e.textContent.trim() && !e.matches("select") || e.labels?.[0]?.textContent.trim();
  const controls = [...document.querySelectorAll("button, a, input, select, textarea")]
    .filter((e) => e.checkVisibility());
  const boxes = [...document.querySelectorAll("html, .scroll, .panel, dialog")];
  return [
    ...controls.filter((e) => !named(e)).map((e) => `no label: ${e.outerHTML}`),
    ...boxes.filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => `too wide: ${e.tagName} ${e.className}`),
    ...(document.body.innerText.match(/undefined|\\bnull\\b|\\bNaN\\b|\\[object/g) ?? []),
  ];
}"""


@contextmanager
def chromium():
    assert CHROMIUM, "these tests need Chromium on the PATH"
    expect.set_options(timeout=DEADLINE_MS)
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{each}" for each in _QUIET)]
        yield (browser := playwright.chromium.launch(executable_path=CHROMIUM, args=flags))
        browser.close()


class Visitor:
    """One browser profile. `errors` gathers what reaches the console, and every request to another host."""

    def __init__(self, browser, url, screen):
        self.url, self.errors = url, []
        self.context = browser.new_context(base_url=url, reduced_motion="reduce", **SCREENS[screen])
        self.context.set_default_timeout(DEADLINE_MS)
        self.page = page = self.context.new_page()
        page.on("console", lambda line: line.type in ("error", "warning") and self.errors.append(line.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda sent: sent.url.startswith((url, "data:")) or self.errors.append(sent.url))

    def sign_in(self, name, password, path="/"):
        self.page.goto(path)
        self.fill(Name=name, Password=password)
        self.page.keyboard.press("Enter")
        self.page.locator(".app").wait_for()

    def open(self, path):
        self.page.goto(path)
        self.settled()

    def settled(self):
        expect(self.page.locator("main .loading:visible")).to_have_count(0)
        faults = self.page.evaluate(_FAULTS)
        assert not faults, f"{self.page.url}: {faults}"

    @property
    def front(self):
        """The open dialog, or else the page."""
        return self.page.locator("body:not(:has(dialog[open])), dialog[open]").last

    def press(self, name, role="button"):
        self.front.get_by_role(role, name=name, exact=True).first.click()

    def answer(self, verb, **fields):
        """Fill in the dialog, and see it accepted."""
        dialog = self.page.locator("dialog[open]")
        title = dialog.get_attribute("aria-label")
        self.fill(**fields)
        self.settled()
        self.press(verb)
        expect(self.page.get_by_role("dialog", name=title, exact=True)).to_have_count(0)

    def go(self, name):
        """By the menu, which a phone keeps folded."""
        if self.page.locator("#menu").is_visible():
            self.press("Menu")
        self.page.get_by_role("navigation", name="Main").get_by_text(name, exact=True).click()

    def fill(self, **fields):
        for label, value in fields.items():
            self.front.get_by_label(re.compile(f"^{label.replace('_', ' ')}")).first.fill(str(value))

    def drop(self, name, data):
        self.front.locator("input[type=file]").set_input_files({"name": name, "mimeType": "", "buffer": data})

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def refused(self, status, text):
        """The browser itself logs each refusal."""

        def logged():
            self.page.wait_for_timeout(10)  # the console's messages arrive only while the page is being asked
            return next((each for each in self.errors if f"status of {status}" in each), None)

        self.errors.remove(eventually(logged))
        self.sees(text)

    def plan_box(self):
        """Of the topmost plan, once it is drawn."""
        plan = self.page.locator("#stage img.plan").last
        expect(plan).to_have_js_property("complete", True)
        return plan.bounding_box()

    def tap(self, across, up, hint):
        """On the plan, by shares of its width and height, once the map asks for it."""
        expect(self.page.locator(".hint")).to_contain_text(hint)
        box = self.plan_box()
        self.page.mouse.click(box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@contextmanager
def visiting(browser, url, screen):
    visitor = Visitor(browser, url, screen)
    try:
        yield visitor
    finally:
        errors = list(visitor.errors)
        visitor.context.close()
        assert errors == []


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def visitor(browser, sqlite_server, screen):
    with visiting(browser, sqlite_server.url, screen) as someone:
        yield someone
