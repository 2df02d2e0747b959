// The picture: what is shown, and how a frame of it is drawn. Lengths are in CSS pixels.

const INK = "#1c2330";
const WHITE = packed("#ffffff");
const PAPER_COLOR = packed("#f6f7f9"); // the background of the page
const RIM_COLOR = packed("#b4bcc9");
const EDGE_COLOR = packed("#76839a");
const WAY_COLOR = packed("#e0631f");
const MARGIN = 14;
const RIM_DOT = { least: 0.8, most: 1.6 }; // radii
const LARGEST_DOT = 5.5;
const DOTS_SHARE = 0.05; // of the disk's area, where there are many
const EDGE_PIXELS_A_FRAME = 400_000; // edges beyond these are added once the disk rests
const MARKED_EDGES = 300;
const SEEN_EDGE = 20; // a longer edge leads the eye to its end
const CENTRED = { rooted: 0.9, other: 0.999 }; // the least gap of a point that counts as centred
const MOUSE_REACH = 8;
const FINGER_REACH = 22;
const LARGEST_SIDE = 1800; // in device pixels; beyond it a HiDPI screen gains little and pays much
const FLIGHT_MS = 600;

class Disk {
  /** `tipSize` gives the width and height of a point's tooltip. */
  constructor(canvas, data, family, tipSize, onFrame) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false });
    this.data = data;
    this.family = family;
    this.tipSize = tipSize;
    this.onFrame = onFrame;
    this.count = data.u.length;
    this.points = { u: Float64Array.from(data.u), h: Float64Array.from(data.h) };
    this.x = new Float64Array(this.count);
    this.y = new Float64Array(this.count);
    this.gap = new Float64Array(this.count);
    this.queue = new Int32Array(data.edges.length / 2);
    this.edgesQueued = this.edgesDrawn = 0;
    this.endsEdge = new Uint8Array(this.count);
    this.kinship = new Uint8Array(this.count); // 2 for the subject's parents, 1 for other kin
    this.colors = Int32Array.from(data.colors, packed);
    this.hidden = new Uint8Array(data.colors.length);
    this.names = new Names(this);
    this.view = HOME;
    this.flight = null;
    this.chosen = -1; // by a click, a search or a key
    this.marked = -1; // the point under the pointer, or else the chosen one
    this.nearest = 0; // to the centre
    this.centred = -1;
    this.hubs = []; // the chosen and the centred point, whose relatives come first
    this.size = this.radius = 0;
    this.stale = this.staleNames = true;
    this.pending = false;
  }

  shows(i) { return !this.hidden[this.data.codes[i]]; }
  left(i) { return this.size / 2 + this.radius * this.x[i]; }
  top(i) { return this.size / 2 - this.radius * this.y[i]; }
  placeOf(i) { return new View(this.points.u[i], 0, this.points.h[i]); }
  dotSize(i) { return this.rimDot + this.growth * Math.sqrt(this.gap[i]); }

  /** The point whose way to the root is shown. */
  get subject() { return this.chosen >= 0 ? this.chosen : this.centred; }

  wayUp(i) { return this.family.wayUp(i, MARKED_EDGES); }

  pixelOf(place) {
    const [x, y] = this.view.spotOf(place);
    return [this.size / 2 + this.radius * x, this.size / 2 - this.radius * y];
  }

  relatives(i) {
    const { parents, children } = this.family.of(i);
    const shown = (some) => some.slice(0, MARKED_EDGES).filter((j) => this.shows(j));
    return { parents: shown(parents), children: shown(children) };
  }

  /** The point whose name or dot is at a position, or -1. */
  pick(left, top, reach) {
    const name = this.names.at(left, top);
    if (name.distance < 0.01) return name.i;
    const i = this.dotAt(left, top, reach);
    const away = i < 0 ? reach : Math.hypot(this.left(i) - left, this.top(i) - top);
    return name.distance < away - reach / 2 ? name.i : i;
  }

  /** In a crowd, relatives and a large dot that is hit come first, and then the nearer points. */
  dotAt(left, top, reach) {
    let found = -1, least = Infinity;
    for (let i = 0; i < this.count; i++) {
      const square = (this.left(i) - left) ** 2 + (this.top(i) - top) ** 2;
      if (square > reach * reach || !this.shows(i)) continue;
      const away = Math.sqrt(square), size = this.dotSize(i), kinship = this.kinship[i];
      const isFirst = kinship || (size > NAMED_DOT && away < size);
      const cost = away - (isFirst ? reach / 2 + 1.5 * kinship : 0.3 * Math.log(this.gap[i]));
      if (cost <= least) [found, least] = [i, cost];
    }
    return found;
  }

  show(view) {
    if (view.distanceTo(HOME) > FARTHEST) return;
    this.view = view;
    this.flight = null;
    this.redraw();
  }

  flyTo(end) {
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return this.show(end);
    this.flight = { start: this.view, end, since: performance.now() };
    this.redraw();
  }

  choose(i) {
    this.staleNames ||= i !== this.chosen;
    this.chosen = this.marked = i;
    this.requestFrame();
  }

  mark(i) {
    if (i !== this.marked) this.requestFrame();
    this.marked = i;
  }

  redraw() {
    this.stale = true;
    this.requestFrame();
  }

  requestFrame() {
    if (!this.pending) requestAnimationFrame(() => this.frame());
    this.pending = true;
  }

  resize(size) {
    const { canvas, context } = this;
    if (size <= 2 * MARGIN) return; // as in a notebook's folded cell
    const side = Math.round(Math.min(size * devicePixelRatio, Math.max(size, LARGEST_SIDE)));
    Object.assign(this, { size, radius: size / 2 - MARGIN, scale: side / size });
    canvas.width = canvas.height = side;
    canvas.style.width = canvas.style.height = `${size}px`;
    context.scale(this.scale, this.scale);
    const { scale } = this, radius = this.radius * scale;
    this.backdrop = new Raster(side, radius);
    this.backdrop.pixels.fill(0xff000000 | PAPER_COLOR);
    this.backdrop.dot(0, 0, radius + scale / 2, RIM_COLOR);
    this.backdrop.dot(0, 0, radius - scale / 2, WHITE);
    this.edgeLayer = new Raster(side, radius);
    this.raster = new Raster(side, radius);
    this.stale = true;
    this.frame();
  }

  frame() {
    this.pending = false;
    if (!this.size) return;
    if (this.flight) this.fly();
    if (this.stale) {
      this.view.project(this.points, this.x, this.y, this.gap);
      this.chooseSizes();
    }
    if (this.stale || this.staleNames) {
      this.findRelatives();
      this.names.arrange();
    }
    this.names.emphasise(this.marked);
    this.drawEdges();
    this.drawMarkedEdges();
    this.drawDots();
    this.context.putImageData(this.raster.image, 0, 0);
    paintNames(this);
    this.stale = this.staleNames = false;
    if (this.flight || this.edgesDrawn < this.edgesQueued) this.requestFrame();
    this.onFrame();
  }

  fly() {
    const { start, end, since } = this.flight, t = (performance.now() - since) / FLIGHT_MS;
    this.view = t < 1 ? start.towards(end, t * t * (3 - 2 * t)) : end;
    this.stale = true;
    if (t >= 1) this.flight = null;
  }

  findRelatives() {
    const { gap, family, kinship, nearest } = this;
    const isCentred = gap[nearest] > CENTRED[family.rooted ? "rooted" : "other"];
    this.centred = isCentred && family.edges.length && this.shows(nearest) ? nearest : -1;
    this.hubs = [...new Set([this.chosen, this.centred])].filter((i) => i >= 0);
    kinship.fill(0);
    for (const hub of this.hubs) {
      for (const some of [[hub], family.of(hub).parents, family.of(hub).children]) {
        for (const i of some) kinship[i] = 1;
      }
    }
    if (this.subject >= 0) for (const i of family.of(this.subject).parents) kinship[i] = 2;
  }

  /** Dots and edges are bold in a sparse view, and fine in a crowded one. */
  chooseSizes() {
    const { gap } = this, length = this.queueEdges();
    let crowd = 0;
    for (let i = 0, most = 0; i < this.count; i++) {
      if (!this.shows(i)) continue;
      crowd += gap[i];
      if (gap[i] > most) most = gap[(this.nearest = i)];
    }
    const fitting = (count) => this.radius * Math.sqrt(DOTS_SHARE / count);
    this.rimDot = Math.max(RIM_DOT.least, Math.min(RIM_DOT.most, fitting(this.count / 4)));
    this.growth = Math.max(0, Math.min(LARGEST_DOT, fitting(crowd)) - this.rimDot);
    const ink = (0.3 + 0.4 * this.scale) / (1 + length / (0.5 * this.radius)) ** 0.75;
    this.edgeOpacity = Math.max(0.02, Math.min(1, ink)); // any fainter would round to nothing
  }

  /** Queue the edges that are long enough to show, and return the length of all, in radii. */
  queueEdges() {
    const { x, y, endsEdge, queue, data: { edges, rooted } } = this;
    const least = 1 / (this.radius * this.scale);
    const seen = rooted ? SEEN_EDGE / this.radius : Infinity;
    let length = 0, queued = 0;
    endsEdge.fill(0);
    for (let k = 0; k < edges.length; k += 2) {
      const a = edges[k], b = edges[k + 1], dx = x[a] - x[b], dy = y[a] - y[b];
      const chord = Math.sqrt(dx * dx + dy * dy);
      length += chord;
      if (chord < least || !this.shows(a) || !this.shows(b)) continue;
      queue[queued++] = k;
      if (chord > seen) endsEdge[a] = endsEdge[b] = 1;
    }
    Object.assign(this, { edgesQueued: queued, edgesDrawn: 0 });
    return length;
  }

  /** Add a frame's worth of edges to their layer, and lay that under the dots. */
  drawEdges() {
    const { x, y, edgeLayer, edgeOpacity, data: { edges } } = this;
    if (!edges.length) return this.raster.pixels.set(this.backdrop.pixels);
    if (this.stale) edgeLayer.pixels.set(this.backdrop.pixels);
    for (let pixels = 0; this.edgesDrawn < this.edgesQueued && pixels < EDGE_PIXELS_A_FRAME; ) {
      const k = this.queue[this.edgesDrawn++], a = edges[k], b = edges[k + 1];
      pixels += edgeLayer.geodesic(x[a], y[a], x[b], y[b], EDGE_COLOR, edgeOpacity);
    }
    this.raster.pixels.set(edgeLayer.pixels);
  }

  /** The marked point's edges, and the way to the root. */
  drawMarkedEdges() {
    const { x, y, raster, scale, marked } = this;
    if (marked >= 0) {
      const { parents, children } = this.relatives(marked);
      const ink = scale * Math.max(0.15, Math.min(0.7, 6 / children.length));
      for (const i of [...parents, ...children]) {
        raster.geodesic(x[marked], y[marked], x[i], y[i], packed(INK), ink);
      }
    }
    const way = this.wayUp(marked >= 0 ? marked : this.centred);
    for (let k = 1; k < way.length; k++) {
      const a = way[k - 1], b = way[k];
      if (!this.shows(a) || !this.shows(b)) continue;
      raster.geodesic(x[a], y[a], x[b], y[b], WAY_COLOR, 1, Math.round(2 * scale));
    }
  }

  drawDots() {
    const { x, y, raster, scale, colors, chosen, marked, data: { codes } } = this;
    for (let i = 0; i < this.count; i++) {
      if (this.shows(i)) raster.dot(x[i], y[i], scale * this.dotSize(i), colors[codes[i]]);
    }
    for (const i of [chosen, marked].filter((i) => i >= 0)) {
      for (const [more, color] of [[4.5, packed(INK)], [3, WHITE], [1, colors[codes[i]]]]) {
        raster.dot(x[i], y[i], scale * (this.dotSize(i) + more), color);
      }
    }
  }
}
