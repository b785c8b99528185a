"""Driving the web app in Chromium, as a person would."""

import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from radiofix.demo.scene import floor_plan
from radiofix.service import Database
from radiofix.service.access.users import start_setup
from support.servers import PASSWORD, eventually, in_thread

SCREENS = {
    "desktop": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "phone": {"viewport": {"width": 390, "height": 800}, "color_scheme": "dark", "is_mobile": True, "has_touch": True},
}
# The headless shell takes half the time of the whole browser.
CHROMIUM = next(filter(None, map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))), None)
DEADLINE_MS = 120_000  # a first run compiles kernels
_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")

# Marks the page while it waits for the server. One request may lead to the next, so the mark goes a moment late.
_MARK_WAITING = """{
  let open = 0;
  const count = (more) => document.documentElement.toggleAttribute("data-waiting", (open += more) > 0);
  const counted = (work) => function (...values) {
    count(1);
    return work.apply(this, values).finally(() => setTimeout(count, 0, -1));
  };
  window.fetch = counted(fetch);
  Response.prototype.json = counted(Response.prototype.json);
}"""
_FRONT = "html:not([data-waiting]) :is(body:not(:has(dialog)), dialog[open])"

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
        self.context.add_init_script(_MARK_WAITING)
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
        expect(self.front).to_be_visible()
        expect(self.page.locator("main .loading:visible")).to_have_count(0)
        faults = self.page.evaluate(_FAULTS)
        assert not faults, f"{self.page.url}: {faults}"

    @property
    def front(self):
        """The open dialog, or else the page, once the server has answered all that it was asked."""
        return self.page.locator(_FRONT).last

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
        expect(self.front).to_be_visible()
        if self.page.locator("#menu").is_visible():
            self.press("Menu")
        self.page.get_by_role("navigation", name="Main").get_by_text(name, exact=True).click()

    def fill(self, **fields):
        for label, value in fields.items():
            self.front.get_by_label(re.compile(f"^{label.replace('_', ' ')}")).first.fill(str(value))

    def drop(self, name, data):
        expect(self.front).to_be_visible()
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
        plan = self.front.locator("#stage img.plan").last
        expect(plan).to_have_js_property("complete", True)
        return plan.bounding_box()

    def tap(self, across, up, hint):
        """On the plan, by shares of its width and height, once the map asks for it."""
        expect(self.page.locator(".hint")).to_contain_text(hint)
        box = self.plan_box()
        self.page.mouse.click(box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"])

    def measure_plan(self):
        """Two spots that are half its width apart. It ends at the dialog that asks how far that is."""
        self.press("Set scale")
        self.tap(0.25, 0.3, "one end")
        self.tap(0.75, 0.3, "other end")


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


@contextmanager
def newcomer(browser, screen, folder, site):
    """Gives nina and her server, once she has made her account and a site, and scaled its plan to 48 m."""
    with Database(location := str(folder / "new.db")) as database:
        token = start_setup(database)
    with in_thread(location) as server, visiting(browser, server.url, screen) as me:
        me.open(f"/setup#{token}")
        me.fill(Name="nina", Password=PASSWORD)
        me.press("Create account")
        me.sees("Welcome to radiofix")
        me.settled()
        me.press("Create your first site")
        me.answer("Create site", Name=site)
        me.page.get_by_role("link", name="Add a floor plan").click()
        me.sees("Start with a floor plan")
        me.settled()
        me.drop("ground.png", floor_plan("0"))
        me.answer("Add plan")
        me.measure_plan()
        me.answer("Set scale", Length=24)
        yield me, server


@pytest.fixture(params=SCREENS)
def screen(request):
    return request.param


@pytest.fixture
def visitor(browser, sqlite_server, screen):
    with visiting(browser, sqlite_server.url, screen) as someone:
        yield someone
