"""Frame times of ``hm.plot.interactive`` while it is dragged. Needs Playwright and Chromium."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from hypermath.benchmarks.report import Row, report

import hypermath as hm

if TYPE_CHECKING:
    from playwright.sync_api import Browser

LORENTZ = hm.Lorentz(store_time=False)
SCREENS = {
    "1280 by 800": (1280, 800, 1),
    "The same at double density": (1280, 800, 2),
    "390 by 844 at triple density": (390, 844, 3),
}
# Playwright waits for a frame after each move, which a real mouse does not. So the page makes them.
CIRCLE = """async (moves) => {
    const box = canvas.getBoundingClientRect(), stamps = [];
    for (let k = 1; k <= moves; k++) {
        const angle = 2 * Math.PI * k / moves;
        const clientX = box.x + box.width * (0.5 + Math.cos(angle) / 4);
        const clientY = box.y + box.height * (0.5 + Math.sin(angle) / 4);
        const event = { clientX, clientY, pointerId: press.pointer };
        canvas.dispatchEvent(new PointerEvent("pointermove", event));
        if (!disk.stale) throw new Error("the disk did not move");
        await new Promise(requestAnimationFrame);
        stamps.push(performance.now());
    }
    return stamps;
}"""


@contextmanager
def chromium() -> Iterator["Browser"]:
    """The ``chromium`` on the path, without a window or a graphics card."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser
        browser.close()


def pages(count: int) -> Iterator[tuple[str, hm.plot.Page]]:
    """Ten named clusters that fill the disk: alone, with short edges, and with random ones."""
    rng = np.random.default_rng(0)
    labels, names = rng.integers(10, size=count), [f"point {i}" for i in range(count)]
    centres = np.exp(2j * np.pi * labels / 10) * (1 + labels % 2)
    vectors = np.column_stack([centres.real, centres.imag]) + rng.normal(0, 0.3, (count, 2))
    x = LORENTZ.from_euclidean(torch.from_numpy(vectors))
    _, nearest = hm.neighbors.knn(x, x, LORENTZ, 10)
    kinds = {
        "None": None,
        "Between near neighbours": np.column_stack([np.arange(count), nearest[:, -1].numpy()]),
        "Between random points": rng.integers(count, size=(count, 2)),
    }
    for kind, edges in kinds.items():
        yield kind, hm.plot.interactive(x, LORENTZ, labels, names, edges)


def drag(browser: "Browser", path: Path, screen: tuple[int, int, int], moves: int) -> str:
    """Drag in a circle. The thread's own clock leaves out what other programs take from it."""
    width, height, density = screen
    tab = browser.new_page(viewport={"width": width, "height": height}, device_scale_factor=density)
    tab.goto(path.as_uri(), timeout=0)
    tab.wait_for_function("disk.size && !disk.pending", timeout=0)
    box = tab.evaluate("canvas.getBoundingClientRect().toJSON()")
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy_seconds() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    tab.mouse.move(box["x"] + 0.75 * box["width"], box["y"] + 0.5 * box["height"])
    tab.mouse.down()
    tab.evaluate(CIRCLE, 20)  # lets the script be compiled
    start = busy_seconds()
    stamps = tab.evaluate(CIRCLE, moves)
    busy = busy_seconds() - start
    tab.close()
    return f"{np.median(np.diff(stamps)):.1f} ({1000 * busy / len(stamps):.0f})"


def rows(browser: "Browser", path: Path, args: argparse.Namespace) -> Iterator[Row]:
    for kind, page in pages(args.points):
        page.save(path)
        times = {name: drag(browser, path, screen, args.moves) for name, screen in SCREENS.items()}
        yield {"Edges": kind, **times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=20_000, help="and as many edges")
    parser.add_argument("--moves", type=int, default=200, help="of the pointer, in each drag")
    args = parser.parse_args()
    if not shutil.which("chromium"):
        parser.error("chromium must be on the path")
    with chromium() as browser, tempfile.TemporaryDirectory() as folder:
        print("ms from one frame to the next, and in brackets the page's processor time for one")
        frames = rows(browser, Path(folder) / "disk.html", args)
        report("page", frames, beside=f"Chromium {browser.version}")


if __name__ == "__main__":
    main()
