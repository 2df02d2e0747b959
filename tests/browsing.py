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
        return self.texts("#tip:not([hidden]) > *")

    def names(self):
        """The middle on the screen of each written name, by its text."""
        self.wait()
        return self.frame.evaluate("""() => {
            const { x, y } = canvas.getBoundingClientRect();
            const entry = ({ text, box }) => [text, [x + box.x, y + box.y]];
            return Object.fromEntries(disk.names.written.map(entry));
        }""")

    def centred(self):
        """The row of the point that lies exactly at the centre, or -1."""
        self.wait()
        return self.frame.evaluate("disk.x.findIndex((x, i) => !x && !disk.y[i])")

    def swipe(self, *pixels):
        session = self.tab.context.new_cdp_session(self.tab)
        for kind, fingers in [
            ("Start", pixels[:1]),
            *(("Move", [p]) for p in pixels[1:]),
            ("End", []),
        ]:
            touches = [dict(zip("xy", pixel)) for pixel in fingers]
            event = {"type": f"touch{kind}", "touchPoints": touches}
            session.send("Input.dispatchTouchEvent", event)

    def texts(self, selector):
        """As code points, since a lone surrogate would not survive the way from the browser."""
        self.wait()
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


def leaves_that_stray(reader, names, edges, every=1, targets=("name", "dot")):
    """Centre each leaf, and double-click its parent's name, then its dot. Yield those that fail."""
    centre = """async (i) => {
        visit(i);
        while (disk.pending) await new Promise(requestAnimationFrame);
        const { x, y } = canvas.getBoundingClientRect(), parent = family.parentOf(i);
        const { text, box } = disk.names.nameOf(parent) ?? { box: {} };
        return [text, [x + box.x, y + box.y], [x + disk.left(parent), y + disk.top(parent)]];
    }"""
    arrived = "(i) => disk.view.distanceTo(disk.placeOf(i)) === 0"
    for leaf, parent in edges[~np.isin(edges[:, 0], edges[:, 1])][::every].tolist():
        for target in targets:
            text, *pixels = reader.frame.evaluate(centre, leaf)
            if text == names[parent]:
                reader.tab.mouse.dblclick(*pixels[target == "dot"])
            if not reader.frame.evaluate(arrived, parent):
                yield names[leaf], target, text
