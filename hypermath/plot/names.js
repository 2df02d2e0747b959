// The names that are written on the disk: those near the centre, as far as there is room.

const NAME_FONT = "12px system-ui, sans-serif";
const NAME_HEIGHT = 14;
const NAME_LETTERS = 32;
const NAMES_TRIED = 300;
const NAMES_WRITTEN = 60;
const DOTS_COVERED = 3; // a name that would hide more small dots, or one large one, is left out
const CELL = 6; // of the grid that counts dots, in CSS pixels

class Names {
  constructor(disk) {
    this.disk = disk;
    this.measured = new Map();
    // A point with many edges stands for its branch, so its name shows farther out and in a crowd.
    this.weights = new Float64Array(disk.count).fill(1);
    for (const end of disk.data.edges) this.weights[end]++;
    this.meanWeight = 1 + disk.data.edges.length / disk.count;
  }

  write(context) {
    const { disk } = this, taken = [];
    if (!disk.data.names.length) return;
    Object.assign(context, { font: NAME_FONT, textBaseline: "middle", lineJoin: "round" });
    Object.assign(context, { lineWidth: 3, strokeStyle: "#ffffffd9", fillStyle: INK });
    this.countDots();
    const most = NAMES_WRITTEN * Math.min(1, disk.size / 700);
    for (const i of this.foremost()) {
      const { text, width } = this.measure(context, i);
      const allowed = DOTS_COVERED * Math.max(1, this.weights[i] / this.meanWeight);
      const box = this.sides(i, width).find((side) => this.isFree(side, taken, allowed));
      if (!box) continue;
      if (i !== disk.marked) { // which has the tooltip
        context.strokeText(text, box.left, box.top + NAME_HEIGHT / 2);
        context.fillText(text, box.left, box.top + NAME_HEIGHT / 2);
      }
      this.dots[this.cellOf(i)] = 0xffff; // no later name may hide a named dot
      if (taken.push(box) >= most) break;
    }
  }

  /** The named points that matter most in this view, in order. */
  foremost() {
    const { disk, weights } = this, { gap, data } = disk;
    const best = (some) => some.sort((i, j) => gap[j] * weights[j] - gap[i] * weights[i]);
    const found = [];
    for (let i = 0, least = 0; i < disk.count; i++) {
      if (gap[i] * weights[i] <= least || !data.names[i] || !disk.shows(i)) continue;
      if (found.push(i) < 2 * NAMES_TRIED) continue;
      best(found).length = NAMES_TRIED;
      least = gap[found.at(-1)] * weights[found.at(-1)];
    }
    return best(found).slice(0, NAMES_TRIED);
  }

  measure(context, i) {
    if (!this.measured.has(i)) {
      const letters = [...this.disk.data.names[i].slice(0, 2 * NAME_LETTERS + 1)];
      if (letters.length > NAME_LETTERS) letters.splice(NAME_LETTERS - 1, Infinity, "…");
      const text = letters.join("");
      this.measured.set(i, { text, width: context.measureText(text).width });
    }
    return this.measured.get(i);
  }

  /** The boxes above, below and on either side of a dot. */
  sides(i, width) {
    const { disk } = this, x = disk.left(i), y = disk.top(i), clear = disk.dotSize(i) + 3;
    return [
      { left: x - width / 2, top: y - clear - NAME_HEIGHT + 1, width },
      { left: x - width / 2, top: y + clear, width },
      { left: x + clear, top: y - NAME_HEIGHT / 2, width },
      { left: x - clear - width, top: y - NAME_HEIGHT / 2, width },
    ];
  }

  countDots() {
    const { disk } = this, columns = (this.columns = Math.ceil(disk.size / CELL));
    const dots = (this.dots = new Uint32Array(columns * columns));
    for (let i = 0; i < disk.count; i++) {
      if (disk.shows(i)) dots[this.cellOf(i)] += disk.dotSize(i) > CELL / 2 ? DOTS_COVERED + 1 : 1;
    }
  }

  cellOf(i) {
    return ((this.disk.top(i) / CELL) | 0) * this.columns + ((this.disk.left(i) / CELL) | 0);
  }

  isFree({ left, top, width }, taken, allowed) {
    const right = left + width, bottom = top + NAME_HEIGHT;
    if (Math.min(left, top) < 0 || Math.max(right, bottom) > this.disk.size) return false;
    let covered = 0;
    for (let j = Math.round(top / CELL); j < Math.round(bottom / CELL); j++) {
      for (let i = Math.round(left / CELL); i < Math.round(right / CELL); i++) {
        covered += this.dots[j * this.columns + i];
      }
    }
    const touches = (box) => Math.abs(box.top - top) < NAME_HEIGHT + 2
      && box.left < right + CELL && left < box.left + box.width + CELL;
    return covered <= allowed && !taken.some(touches);
  }
}
