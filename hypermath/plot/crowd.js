// Where the dots of a view lie, on a coarse grid, so that a name can keep clear of them.

const CELL = 6; // in CSS pixels
const DOTS_COVERED = 3; // a name may hide so many small dots, and no large one

class Crowd {
  constructor(disk) {
    const columns = Math.ceil(disk.size / CELL) + 1;
    Object.assign(this, { disk, columns, bold: [] }); // the large dots at which edges end
    const dots = (this.dots = new Uint32Array(columns * columns));
    const ends = (this.ends = new Int32Array(columns * columns).fill(-1)); // a cell's nearest
    for (let i = 0; i < disk.count; i++) {
      if (!disk.shows(i)) continue;
      const cell = this.cellOf(i);
      dots[cell] += disk.dotSize(i) > CELL / 2 ? DOTS_COVERED + 1 : 1;
      if (!disk.endsEdge[i]) continue;
      if (ends[cell] < 0 || disk.gap[i] > disk.gap[ends[cell]]) ends[cell] = i;
      if (disk.dotSize(i) > CELL / 2) this.bold.push(i);
    }
  }

  cellOf(i) {
    return ((this.disk.top(i) / CELL) | 0) * this.columns + ((this.disk.left(i) / CELL) | 0);
  }

  /** Whether an edge that seems to end at this dot would in truth end at a nearer one. */
  hides(i) {
    const { ends, columns, disk: { gap } } = this, cell = this.cellOf(i);
    return [[0, 0], ...SIDES].some(([right, down]) => {
      const end = ends[cell + down * columns + right];
      return end >= 0 && gap[end] > gap[i];
    });
  }

  /** Whether point i's name in an upright box covers few dots, and no end of another's edge. */
  admits(i, box, weight) {
    const { x, y, across, down } = box;
    const { dots, ends, columns, disk } = this, own = this.cellOf(i);
    if (x < across || y < down || Math.max(x + across, y + down) > disk.size) return false;
    let covered = 0;
    for (let row = Math.round((y - down) / CELL); row < Math.round((y + down) / CELL); row++) {
      const last = row * columns + Math.round((x + across) / CELL);
      for (let cell = row * columns + Math.round((x - across) / CELL); cell < last; cell++) {
        if (ends[cell] >= 0 && cell !== own) return false;
        covered += dots[cell];
      }
    }
    const isBeside = (j) => Math.abs(disk.top(j) - y) < down + 1.5 * CELL
      && Math.abs(disk.left(j) - x) < across + 1.5 * CELL && disk.gap[j] > disk.gap[i] / 2;
    return covered <= DOTS_COVERED * weight && !this.bold.some((j) => j !== i && isBeside(j));
  }
}
