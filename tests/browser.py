"""Headless Chromium, and what the tests of pages ask of it."""

import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import Chrome, ChromeOptions, ChromeService
from selenium.webdriver.common.by import By

from harness import eventually

PHONE, DESKTOP = 360, 1280
AXE = Path(sys.prefix) / "node_modules/axe-core/axe.min.js"
CUT_OFF = """
const width = document.documentElement.clientWidth;
const isCut = (it) => it.getBoundingClientRect().right > width || it.scrollWidth > it.clientWidth + 1;
const places = [...document.querySelectorAll("html, td, .figure")];
return places.filter((it) => it.checkVisibility() && isCut(it)).map((it) => it.innerText);
"""


@contextmanager
def chromium(home):
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and chromedriver")
    options = ChromeOptions()
    options.binary_location = program
    # Chromium's sandbox does not start as root or in most containers, and it opens our own pages only.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", "--lang=en-US"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with Chrome(options, ChromeService(driver, env={"PATH": os.environ["PATH"], "HOME": str(home)})) as running:
        running.set_script_timeout(120)
        yield running


class Page:
    """A tab of its own, with nothing kept from another test."""

    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script
        self._first_tab = driver.current_window_handle
        driver.switch_to.new_window("tab")
        driver.get_log("browser")
        self.resize(DESKTOP)

    def close(self):
        self.driver.close()
        self.driver.switch_to.window(self._first_tab)

    def open(self, url):
        self.driver.get("about:blank")
        self.driver.get(url)

    def find(self, selector):
        return eventually(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector))[0]

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def shows(self, selector, *words):
        try:
            eventually(lambda: all(word in self.text(selector) for word in words))
        except AssertionError:
            pytest.fail(f"{selector} lacks one of {words}:\n{self.text(selector) or self.text('body')}")

    def follow(self, text, within="body"):
        """Clicks the link or button with this text."""

        def click():
            try:
                found = self.driver.find_element(By.CSS_SELECTOR, within)
                found.find_element(By.XPATH, f".//*[self::a or self::button][contains(., '{text}')]").click()
                return True
            except WebDriverException:  # it is not there yet, or has just moved
                return False

        eventually(click)

    def sign_in(self, key):
        self.find("#key").send_keys(key + "\n")

    def errors(self):
        return self.driver.get_log("browser")

    def resize(self, width):
        metrics = {"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def use_scheme(self, scheme):
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def use_time_zone(self, zone):
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})

    def cut_off(self):
        """The text of whatever does not fit its place, or the screen."""
        return self.run(CUT_OFF)

    def serious_faults(self):
        """What axe-core finds."""
        if not AXE.exists():
            pytest.skip("needs axe-core, which scripts/test installs with npm")
        if not self.run("return Boolean(window.axe)"):
            self.run(AXE.read_text())
        faults = self.driver.execute_async_script("axe.run().then((found) => arguments[0](found.violations))")
        serious = [fault for fault in faults if fault["impact"] in ("serious", "critical")]
        return [(fault["id"], node["html"], node["failureSummary"]) for fault in serious for node in fault["nodes"]]
