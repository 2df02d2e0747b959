// Which names are written on the disk, and where. The relatives of the chosen and of the centred
// point come first. Then come those near the centre, as far as there is room.

const NAME_HEIGHT = 14;
const NAME_WIDTH = 210;
const NAMES_TRIED = 300;
const NAMES_WRITTEN = 60; // besides relatives
const CHILDREN_TRIED = 150;
const LEVEL_CHILDREN = 24; // more than these on the rim are fanned out at once
const WAY_GUARDED = 4; // points
const LEADERS = { near: [0, 14, 30], far: [0, 14, 30, 50, 75, 105, 140] }; // lengths to try
// What it costs a tooltip to hide a name, or a dot of a relative: as much as so many pixels away.
const TIP_COSTS = { other: 40, way: 60, dot: 80, child: 1000, parent: 100_000 };
const FONT = "12px system-ui, sans-serif";
const STYLES = {
  parent: { font: `600 ${FONT}`, fillStyle: "#b4400a" },
  way: { font: FONT, fillStyle: "#b4400a" },
  child: { font: FONT, fillStyle: "#1c2330" },
  other: { font: FONT, fillStyle: "#474f61" },
};

class Names {
  constructor(disk) {
    this.disk = disk;
    this.measured = new Map();
    this.meanWeight = 1 + disk.data.edges.length / disk.count;
    this.written = []; // of { i, text, role, box, leader }
    this.guarded = []; // the boxes that no name may cover: relatives' dots, and lines
    this.kin = []; // the relatives' dots alone
    this.reserved = null; // for the chosen point's tooltip
    this.tip = null;
  }

  /** Lay out a view. The pointer has no say in this, so no name moves away as it comes near. */
  arrange() {
    const { disk } = this;
    Object.assign(this, { written: [], guarded: [], crowd: null });
    if (disk.data.names.length) this.crowd = new Crowd(disk);
    this.nameFamilies(disk.hubs);
    if (this.crowd) {
      const most = this.written.length + NAMES_WRITTEN * Math.min(1, disk.size / 700);
      for (const i of disk.wayUp(disk.subject)) this.nameOther(i, "way");
      for (const i of this.foremost()) if (this.written.length < most) this.nameOther(i, "other");
    }
    this.arranged = { written: this.written, guarded: this.guarded };
  }

  /** Make room for the tooltip, and for the relatives of a point under the pointer. */
  emphasise(i) {
    const { written, guarded } = this.arranged, own = this.nameOf(i);
    Object.assign(this, { written: [...written], guarded: [...guarded], tip: null });
    if (i < 0) return;
    if (!this.disk.hubs.includes(i)) {
      const rest = written.filter((name) => name.i !== i && !own?.box.touches(name.box));
      const yields = ({ role }) => role === "other" || role === "way";
      this.written = [...rest.filter((name) => !yields(name)), ...(own ? [own] : [])];
      this.guarded.push(this.dotBox(i, MOUSE_REACH));
      this.nameFamilies([i]);
      const stays = ({ i, box }) => !this.nameOf(i) && !this.obstaclesTo(box, 0).length;
      this.written.push(...rest.filter(yields).filter(stays));
    }
    this.tip = i === this.disk.chosen ? this.reserved : this.roomForTip(i);
    this.written = this.written.filter((name) => name.i === i || !name.box.touches(this.tip));
  }

  nameOf(i) { return this.written.find((name) => name.i === i); }

  /** The name nearest to a position, and how far away it is. */
  at(left, top) {
    const { written, tip, disk } = this, found = { i: -1, distance: Infinity };
    const tips = tip && disk.marked === disk.chosen ? [{ i: disk.marked, box: tip }] : [];
    for (const { i, box } of [...written, ...tips]) {
      const distance = box.distanceTo(left, top);
      if (distance < found.distance) Object.assign(found, { i, distance });
    }
    return found;
  }

  nameFamilies(hubs) {
    const { disk } = this, families = hubs.map((hub) => ({ hub, ...disk.relatives(hub) }));
    for (const { hub, parents, children } of families) {
      const dots = [...parents, ...children].map((i) => this.dotBox(i, 1));
      this.guarded.push(this.dotBox(hub, 4), ...dots);
    }
    this.kin = [...this.guarded];
    for (const { parents } of families) for (const i of parents) this.insist(i, "parent");
    for (const hub of hubs) {
      this.insist(hub, "child");
      if (hub === disk.chosen) this.guarded.push((this.reserved = this.roomForTip(hub)));
      this.guarded.push(...this.wayBoxes(hub));
    }
    for (const { hub, children } of families) this.nameChildren(hub, children);
  }

  /** Level names, if all find room. Otherwise those on the rim are fanned out. */
  nameChildren(hub, children) {
    const { disk } = this, inner = [], outer = [];
    for (const i of children.slice(0, CHILDREN_TRIED).filter((i) => this.lacksName(i))) {
      (Math.hypot(disk.x[i], disk.y[i]) > 1 - FAN_RING ? outer : inner).push(i);
    }
    for (const i of inner) this.insist(i, "child", LEADERS.near);
    const before = [this.written.length, this.guarded.length];
    const isLevel = (i) => this.place(i, "child", LEADERS.near, Infinity);
    if (outer.length <= LEVEL_CHILDREN && outer.every(isLevel)) return;
    const level = [this.written.splice(before[0]), this.guarded.splice(before[1])];
    const fan = fanOut(this, hub, outer);
    const [names, lines] = fan.length > level[0].length
      ? [fan, fan.flatMap(({ leader }) => [0, 4].map((k) => Box.line(leader[k], leader[k + 4], 1)))]
      : level;
    this.written.push(...names);
    this.guarded.push(...lines);
  }

  /** A relative keeps clear of strangers' dots if it can, and covers them if it must. */
  insist(i, role, leaders = LEADERS.far) {
    if (!this.lacksName(i)) return;
    if (!this.place(i, role, LEADERS.near, 1)) this.place(i, role, leaders, null);
  }

  /** Any other point is named only where it cannot be taken for the end of another's edge. */
  nameOther(i, role) {
    if (!this.lacksName(i) || this.crowd.hides(i)) return;
    const dot = this.dotBox(i, 0), isNear = (box) => box.touches(dot, role === "way" ? 0 : 10);
    if (this.written.some(({ box }) => box.touches(dot)) || this.kin.some(isNear)) return;
    const weight = Math.max(1, this.disk.family.weights[i] / this.meanWeight);
    if (this.place(i, role, [0], weight)) this.guarded.push(this.dotBox(i, -1));
  }

  lacksName(i) { return this.disk.data.names[i] && this.disk.shows(i) && !this.nameOf(i); }

  /** Write a name on the first free side of its dot. Without a weight it may cover any stranger. */
  place(i, role, leaders, weight) {
    const { disk } = this, dot = [disk.left(i), disk.top(i)];
    const clear = disk.dotSize(i) + (disk.hubs.includes(i) ? 7 : 4); // a hub may wear a ring
    const { text, width } = this.measure(i, role, role === "parent" ? disk.size - 8 : NAME_WIDTH);
    for (const length of leaders) {
      for (let box of Box.around(...dot, width, NAME_HEIGHT, clear + length)) {
        if (weight === null) box = box.inside(disk.size);
        else if (!this.crowd.admits(i, box, weight)) continue;
        if (this.guarded.some((other) => other.touches(box, 1))) continue;
        const wider = new Box(box.x, box.y, width + 2 * CELL, NAME_HEIGHT + 2);
        if (this.written.some((name) => name.box.touches(wider))) continue;
        const isAskew = Math.abs(box.x - dot[0]) > 1 && Math.abs(box.y - dot[1]) > 1;
        const leader = length || isAskew ? [dot, box.nearest(...dot)] : null;
        const line = leader && Box.line(...leader, 1);
        if (line && this.written.some((name) => name.box.touches(line))) continue;
        if (line) this.guarded.push(line);
        return this.written.push({ i, text, role, box, leader });
      }
    }
  }

  /** The tooltip takes the place of the point's own name, or the nearest that hides the least. */
  roomForTip(i) {
    const { disk } = this, x = disk.left(i), y = disk.top(i), own = this.nameOf(i);
    const [width, height] = disk.tipSize(i);
    const others = this.written.filter((name) => name !== own || own.fanned);
    const { parents, children } = disk.relatives(i);
    const dots = [...parents, ...children].map((j) => this.dotBox(j, 1)), way = this.wayBoxes(i);
    const boxes = own && !own.fanned ? [new Box(own.box.x, own.box.y, width, height)] : [];
    for (let away = 14; away < disk.size / 2; away += 8 + away / 6) {
      boxes.push(...Box.around(x, y, width, height, away));
    }
    let least = Infinity, best;
    for (const box of boxes.map((box) => box.inside(disk.size))) {
      let cost = box.distanceTo(x, y);
      if (cost >= least) continue;
      if (cost < 10) cost += 10 * TIP_COSTS.parent;
      for (const name of others) if (name.box.touches(box, 2)) cost += TIP_COSTS[name.role];
      if (dots.some((dot) => dot.touches(box))) cost += TIP_COSTS.dot;
      if (way.some((line) => line.touches(box))) cost += TIP_COSTS.way;
      if (cost < least) [least, best] = [cost, box];
    }
    return best;
  }

  obstaclesTo(box, gap) {
    const touching = this.guarded.filter((other) => other.touches(box, gap));
    for (const name of this.written) if (name.box.touches(box, gap)) touching.push(name.box);
    return touching;
  }

  dotBox(i, more) {
    return new Box(this.disk.left(i), this.disk.top(i), 2 * (this.disk.dotSize(i) + more));
  }

  /** The start of the way to the root. It would seem to end at any name that it met. */
  wayBoxes(i) {
    const { disk } = this, way = disk.family.wayUp(i, WAY_GUARDED).map((j) => disk.placeOf(j));
    return way.slice(1).flatMap((end, k) => {
      const step = Math.min(1, 6 / way[k].distanceTo(end)) / 8; // the rest is lost in the rim
      const stops = Array.from({ length: 9 }, (_, n) => way[k].towards(end, n * step));
      const pixels = [...stops, end].map((place) => disk.pixelOf(place));
      return pixels.slice(1).map((pixel, n) => Box.line(pixels[n], pixel, 1));
    });
  }

  /** The named points that matter most in this view, in order. */
  foremost() {
    const { disk } = this, { gap, data, family: { weights } } = disk;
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

  /** A name, cut short if it is wider than `most`, and its width. */
  measure(i, role, most) {
    const { context, data } = this.disk, key = `${i} ${role} ${most}`;
    if (this.measured.has(key)) return this.measured.get(key);
    context.font = STYLES[role].font;
    let text = data.names[i].slice(0, 200), { width } = context.measureText(text);
    for (const letters = [...text]; width > most && letters.length; ) {
      letters.length = Math.min(letters.length - 1, Math.ceil((letters.length * most) / width));
      text = `${letters.join("").trimEnd()}…`;
      ({ width } = context.measureText(text));
    }
    this.measured.set(key, { text, width });
    return { text, width };
  }
}
