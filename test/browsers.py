"""Firefox through Mozilla's own driver, with as much of a Playwright page as the report's tests use.

Playwright needs a newer Firefox than the distributions' long-term release.
"""

from marionette_driver import Wait


class FirefoxPage:
    def __init__(self, driver, url):
        self._driver, self.mouse = driver, self
        driver.navigate(url)
        Wait(driver, timeout=60).until(lambda _: self.evaluate("() => !!document.querySelector('.drawn')"))

    def evaluate(self, function, argument=None):
        return self._driver.execute_script(f"return ({function})(arguments[0])", [argument], sandbox=None)

    def _pointer(self):
        return self._driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})

    def move(self, x, y):
        self._pointer().pointer_move(round(x), round(y)).perform()

    def down(self):
        self._pointer().pointer_down().perform()

    def up(self):
        self._pointer().pointer_up().perform()
