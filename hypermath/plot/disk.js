// The picture: what is shown, and how a frame of it is drawn. Lengths are in CSS pixels.

const INK = "#1c2330";
const WHITE = packed("#ffffff");
const PAPER_COLOR = packed("#f6f7f9"); // the background of the page
const RIM_COLOR = packed("#b4bcc9");
const EDGE_COLOR = packed("#76839a");
const MARGIN = 14;
const RIM_DOT = { least: 0.8, most: 1.6 }; // radii
const LARGEST_DOT = 5.5;
const DOTS_SHARE = 0.05; // of the disk's area, where there are many
const EDGE_PIXELS_A_FRAME = 400_000; // edges beyond these are added once the disk rests
const MARKED_EDGES = 300;
const LARGEST_SIDE = 1800; // in device pixels; beyond it a HiDPI screen gains little and pays much
const FLIGHT_MS = 600;

class Disk {
  constructor(canvas, data, onFrame) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false });
    this.data = data;
    this.onFrame = onFrame;
    this.count = data.u.length;
    this.points = { u: Float64Array.from(data.u), h: Float64Array.from(data.h) };
    this.x = new Float64Array(this.count);
    this.y = new Float64Array(this.count);
    this.gap = new Float64Array(this.count);
    this.colors = Int32Array.from(data.colors, packed);
    this.hidden = new Uint8Array(data.colors.length);
    this.names = new Names(this);
    this.view = HOME;
    this.flight = null;
    this.marked = -1;
    this.size = this.radius = 0;
    this.stale = true;
    this.pending = false;
  }

  shows(i) { return !this.hidden[this.data.codes[i]]; }
  left(i) { return this.size / 2 + this.radius * this.x[i]; }
  top(i) { return this.size / 2 - this.radius * this.y[i]; }
  placeOf(i) { return new View(this.points.u[i], 0, this.points.h[i]); }
  dotSize(i) { return this.rimDot + this.growth * Math.sqrt(this.gap[i]); }

  /** The dot within reach of a position, or -1. In a crowd on the rim, nearer points come first. */
  dotAt(left, top, reach) {
    let found = -1, least = Infinity;
    for (let i = 0; i < this.count; i++) {
      const square = (this.left(i) - left) ** 2 + (this.top(i) - top) ** 2;
      if (square > reach * reach || !this.shows(i)) continue;
      const cost = Math.sqrt(square) - 0.3 * Math.log(this.gap[i]);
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
      this.edgesDrawn = 0;
    }
    this.drawEdges();
    this.drawDots();
    this.context.putImageData(this.raster.image, 0, 0);
    this.names.write(this.context);
    this.stale = false;
    if (this.flight || 2 * this.edgesDrawn < this.data.edges.length) this.requestFrame();
    this.onFrame();
  }

  fly() {
    const { start, end, since } = this.flight, t = (performance.now() - since) / FLIGHT_MS;
    this.view = t < 1 ? start.towards(end, t * t * (3 - 2 * t)) : end;
    this.stale = true;
    if (t >= 1) this.flight = null;
  }

  /** Dots and edges are bold in a sparse view, and fine in a crowded one. */
  chooseSizes() {
    const { x, y, gap, data: { edges } } = this;
    let crowd = 0, length = 0;
    for (let i = 0; i < this.count; i++) if (this.shows(i)) crowd += gap[i];
    const fitting = (count) => this.radius * Math.sqrt(DOTS_SHARE / count);
    this.rimDot = Math.max(RIM_DOT.least, Math.min(RIM_DOT.most, fitting(this.count / 4)));
    this.growth = Math.max(0, Math.min(LARGEST_DOT, fitting(crowd)) - this.rimDot);
    for (let k = 0; k < edges.length; k += 2) {
      const a = edges[k], b = edges[k + 1];
      length += Math.sqrt((x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2);
    }
    const ink = (0.3 + 0.4 * this.scale) / (1 + length / (0.5 * this.radius)) ** 0.75;
    this.edgeOpacity = Math.max(0.02, Math.min(1, ink)); // any fainter would round to nothing
  }

  /** Add a frame's worth of edges to their layer, and lay that under the dots. */
  drawEdges() {
    const { x, y, edgeLayer, edgeOpacity, data: { edges } } = this;
    if (!edges.length) return this.raster.pixels.set(this.backdrop.pixels);
    if (this.stale) edgeLayer.pixels.set(this.backdrop.pixels);
    let k = 2 * this.edgesDrawn;
    for (let pixels = 0; k < edges.length && pixels < EDGE_PIXELS_A_FRAME; k += 2) {
      const a = edges[k], b = edges[k + 1];
      if (!this.shows(a) || !this.shows(b)) continue;
      pixels += edgeLayer.geodesic(x[a], y[a], x[b], y[b], EDGE_COLOR, edgeOpacity);
    }
    this.edgesDrawn = k / 2;
    this.raster.pixels.set(edgeLayer.pixels);
  }

  drawDots() {
    const { x, y, raster, scale, colors, marked, data: { codes, edges } } = this;
    for (let k = 0, drawn = 0; marked >= 0 && k < edges.length && drawn < MARKED_EDGES; k++) {
      const other = edges[k ^ 1];
      if (edges[k] !== marked || !this.shows(other)) continue;
      raster.geodesic(x[marked], y[marked], x[other], y[other], packed(INK), 0.7 * scale);
      drawn++;
    }
    for (let i = 0; i < this.count; i++) {
      if (this.shows(i)) raster.dot(x[i], y[i], scale * this.dotSize(i), colors[codes[i]]);
    }
    if (marked < 0) return;
    const rings = [[4.5, packed(INK)], [3, WHITE], [1, colors[codes[marked]]]];
    for (const [more, color] of rings) {
      raster.dot(x[marked], y[marked], scale * (this.dotSize(marked) + more), color);
    }
  }
}
