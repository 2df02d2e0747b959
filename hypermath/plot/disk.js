// The picture: what is shown, and how a frame of it is drawn. Lengths are in CSS pixels.

const INK = "#1c2330";
const EDGE_COLOR = packed("#6b778c");
const MARGIN = 14;
const SMALLEST_DOT = 1.2;
const LARGEST_DOT = 5.5;
const DOTS_SHARE = 0.2; // of the disk's area, at most
const EDGE_PIXELS_A_FRAME = 500_000; // edges beyond these are added once the disk rests
const MARKED_EDGES = 300;
const LARGEST_SIDE = 1800; // in device pixels; beyond it a HiDPI screen gains little and pays much
const FLIGHT_MS = 600;

class Disk {
  constructor(canvas, data, onFrame) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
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
    this.view = new View();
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
  dotSize(i) { return SMALLEST_DOT + this.growth * Math.sqrt(this.gap[i]); }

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
    context.fillStyle = getComputedStyle(document.body).backgroundColor;
    context.fillRect(0, 0, size, size);
    context.arc(size / 2, size / 2, this.radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: "#fff", strokeStyle: "#b4bcc9" });
    context.fill();
    context.stroke();
    this.backdrop = new Int32Array(context.getImageData(0, 0, side, side).data.buffer);
    this.raster = new Raster(side, this.radius * this.scale);
    this.edgeLayer = new Raster(side, this.radius * this.scale);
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
    const size = Math.min(LARGEST_DOT, this.radius * Math.sqrt(DOTS_SHARE / 4 / (crowd || 1)));
    this.growth = Math.max(0, size - SMALLEST_DOT);
    for (let k = 0; k < edges.length; k += 2) {
      const a = edges[k], b = edges[k + 1];
      length += Math.sqrt((x[a] - x[b]) ** 2 + (y[a] - y[b]) ** 2);
    }
    this.edgeOpacity = Math.max(0.04, 0.6 / Math.sqrt(1 + length / (0.3 * this.radius)));
  }

  /** Add a frame's worth of edges to their layer, and lay that under the dots. */
  drawEdges() {
    const { x, y, edgeLayer, edgeOpacity, scale, data: { edges } } = this;
    if (!edges.length) return this.raster.pixels.set(this.backdrop);
    if (this.stale) edgeLayer.pixels.set(this.backdrop);
    let k = 2 * this.edgesDrawn;
    for (let pixels = 0; k < edges.length && pixels < EDGE_PIXELS_A_FRAME; k += 2) {
      const a = edges[k], b = edges[k + 1];
      if (!this.shows(a) || !this.shows(b)) continue;
      pixels += edgeLayer.geodesic(x[a], y[a], x[b], y[b], (1 + scale) / 2, EDGE_COLOR, edgeOpacity);
    }
    this.edgesDrawn = k / 2;
    this.raster.pixels.set(edgeLayer.pixels);
  }

  drawDots() {
    const { x, y, raster, scale, colors, marked, data: { codes, edges } } = this;
    for (let k = 0, drawn = 0; marked >= 0 && k < edges.length && drawn < MARKED_EDGES; k++) {
      const other = edges[k ^ 1];
      if (edges[k] !== marked || !this.shows(other)) continue;
      raster.geodesic(x[marked], y[marked], x[other], y[other], 1.2 * scale, packed(INK), 0.6);
      drawn++;
    }
    for (let i = 0; i < this.count; i++) {
      if (this.shows(i)) raster.dot(x[i], y[i], scale * this.dotSize(i), colors[codes[i]], 1);
    }
    if (marked < 0) return;
    const rings = [[4.5, packed(INK)], [3, packed("#ffffff")], [1, colors[codes[marked]]]];
    for (const [more, color] of rings) {
      raster.dot(x[marked], y[marked], scale * (this.dotSize(marked) + more), color, 1);
    }
  }
}
