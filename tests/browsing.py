"""A reader of ``hm.plot.interactive``'s pages in Chromium. Places are complex disk coordinates."""

import io

import numpy as np
from PIL import Image


class Reader:
    def __init__(self, tab, frame=None):
        self.tab, self.frame = tab, frame or tab
        self.wait()

    def wait(self):
        self.frame.wait_for_function("disk.size && !disk.pending")

    def measure(self):
        """The centre on the screen, and the radius. The rim lies 14 pixels inside the canvas."""
        box = self.frame.locator("canvas").bounding_box()
        half = box["width"] / 2
        return complex(box["x"] + half, box["y"] + half), half - 14

    def pixel(self, z):
        centre, radius = self.measure()
        at = centre + radius * np.conj(z)
        return at.real, at.imag

    def places(self):
        self.wait()
        return np.array([1, 1j]) @ self.frame.evaluate("[[...disk.x], [...disk.y]]")

    def drag(self, start, *stops):
        self.tab.mouse.move(*self.pixel(start))
        self.tab.mouse.down()
        for stop in stops:
            self.tab.mouse.move(*self.pixel(stop))
        self.tab.mouse.up()

    def search(self, text):
        self.frame.get_by_role("combobox").fill(text)
        self.frame.get_by_role("combobox").press("Enter")

    def tip(self):
        """The name and the label that are shown, if any."""
        self.wait()
        return self.texts("#tip:not([hidden]) > *")

    def texts(self, selector):
        """As code points, since a lone surrogate would not survive the way from the browser."""
        codes = "all => all.map(one => [...one.textContent].map(c => c.codePointAt(0)))"
        return [
            "".join(map(chr, text)) for text in self.frame.eval_on_selector_all(selector, codes)
        ]

    def screen(self):
        """The colour of each pixel in a screenshot, and the place that it shows."""
        self.wait()
        colors = np.array(Image.open(io.BytesIO(self.tab.screenshot())).convert("RGB"))
        rows, columns = (np.indices(colors.shape[:2]) + 0.5) / self.tab.evaluate("devicePixelRatio")
        centre, radius = self.measure()
        return colors, np.conj(columns + 1j * rows - centre) / radius

    def seen(self, *rgbas):
        """The middle of the pixels in the disk that have each colour, or NaN if there are none."""
        colors, z = self.screen()
        inside = abs(z) < 1.02
        colors, z = colors[inside], z[inside]
        found = (z[(colors == np.round(255 * rgba[:3])).all(-1)] for rgba in rgbas)
        return np.array([pixels.mean() if len(pixels) else np.nan for pixels in found])
