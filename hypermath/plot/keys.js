// The keys of the disk. Arrows move it, and with Shift they follow the edges.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

class Keys {
  /** `page` has the actions: choose, visit, reset and announce. */
  constructor(disk, page) {
    Object.assign(this, { disk, page, path: [] }); // the way by which the keys came down
    disk.canvas.addEventListener("keydown", (event) => {
      if (event.altKey || event.metaKey || event.ctrlKey) return;
      if (this.press(event) !== false) event.preventDefault();
    });
  }

  press({ key, shiftKey }) {
    const { disk, page } = this;
    if (key === "Home") return page.reset();
    if (key === "Escape") return page.choose(-1);
    if (key === "Enter") return page.visit(disk.chosen >= 0 ? disk.chosen : disk.nearest);
    if (!(key in ARROWS)) return false;
    const [x, y] = ARROWS[key];
    if (!shiftKey) return disk.show(disk.view.centredOn(disk.view.placeAt(x / 10, y / 10)));
    if (disk.subject < 0) return page.choose(disk.nearest);
    if (this.path.at(-1) !== disk.subject) this.path = disk.family.wayUp(disk.subject).reverse();
    return x ? this.aside(x) : y > 0 ? this.up() : this.down();
  }

  up() {
    const { path, page } = this;
    if (path.length < 2) return page.announce("Nothing lies above it.");
    path.pop();
    page.visit(path.at(-1));
  }

  /** The parent stays at the centre, where its children can be told apart. */
  down() {
    const { path, page, disk } = this, hub = path.at(-1), [first] = disk.family.listed(hub);
    if (first === undefined) return page.announce("Nothing lies under it.");
    path.push(first);
    page.visit(hub);
    page.choose(first, hub);
  }

  aside(step) {
    const { path, page, disk } = this, hub = path.at(-2) ?? -1;
    const row = hub < 0 ? disk.family.tops : disk.family.listed(hub);
    const i = row.at((row.indexOf(path.pop()) + step) % row.length);
    path.push(i);
    page.visit(hub < 0 ? i : hub);
    page.choose(i, hub);
  }
}
