// The page: its legend, its tooltip, and what the pointer and the keys do.

const LEGEND_ENTRIES = 200;
const MOUSE_REACH = 8; // in CSS pixels, as are the next two
const FINGER_REACH = 22;
const TAP_SLIP = { mouse: 2, other: 6 }; // a press that moves farther is a drag
const LAST_RADIUS = 0.998; // the rim is infinitely far, so a pointer beyond this counts as here
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("canvas"), stage = byId("stage"), tip = byId("tip");
const names = data.u.map((_, i) => data.names[i] || `row ${i}`);
const disk = new Disk(canvas, data, describe);
const search = new Search(byId("search"), byId("matches"), names, visit);
const legendButtons = new Map();
let chosen = -1; // the point that stays marked when the pointer leaves it
let press = null;

function choose(i) {
  chosen = i;
  disk.mark(i);
}

function visit(i) {
  showClass(data.codes[i], true);
  choose(i);
  disk.flyTo(disk.view.centredOn(disk.placeOf(i)));
}

function reset() {
  for (const code of legendButtons.keys()) showClass(code, true);
  search.clear();
  choose(-1);
  disk.flyTo(HOME);
}

/** Bring the texts up to date with the frame that was just drawn. */
function describe() {
  const i = disk.marked, distance = disk.view.distanceTo(HOME) * data.unit;
  const rounded = distance.toLocaleString("en", { maximumSignificantDigits: 3 });
  byId("position").textContent = `Centre: ${distance ? `${rounded} from` : "at"} the origin`;
  tip.hidden = i < 0;
  if (i < 0) return;
  tip.firstChild.textContent = names[i];
  tip.lastChild.textContent = data.classes[data.codes[i]] ?? "";
  const left = canvas.offsetLeft + disk.left(i) - tip.offsetWidth / 2;
  const top = canvas.offsetTop + disk.top(i), above = top - 16 - tip.offsetHeight;
  tip.style.left = `${Math.max(0, Math.min(left, stage.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${above < 0 ? top + 16 : above}px`;
}

function showClass(code, shown) {
  disk.hidden[code] = !shown;
  legendButtons.get(code)?.setAttribute("aria-pressed", shown);
  if (!shown && data.codes[chosen] === code) choose(-1);
  disk.redraw();
}

/** List the largest classes, in the order of their labels. */
function buildLegend() {
  const counts = data.classes.map(() => 0), legend = byId("legend");
  if (!counts.length) return;
  for (const code of data.codes) counts[code]++;
  const largest = [...counts.keys()].sort((a, b) => counts[b] - counts[a]).slice(0, LEGEND_ENTRIES);
  for (const code of largest.sort((a, b) => a - b)) {
    const button = element("button"), swatch = element("i"), label = data.classes[code];
    swatch.style.color = data.colors[code];
    button.title = label;
    button.append(swatch, element("span", label), element("small", numeral(counts[code])));
    button.setAttribute("aria-pressed", true);
    button.addEventListener("click", () => showClass(code, Boolean(disk.hidden[code])));
    legendButtons.set(code, legend.appendChild(button));
  }
  const more = counts.length - largest.length;
  if (more) legend.append(element("p", `and ${numeral(more)} more`));
}

/** Where an event is: in pixels on the canvas, and as coordinates inside the disk. */
function spotOf(event) {
  const box = canvas.getBoundingClientRect();
  const left = event.clientX - box.left, top = event.clientY - box.top;
  const x = (left - disk.size / 2) / disk.radius, y = (disk.size / 2 - top) / disk.radius;
  const radius = Math.hypot(x, y), inside = Math.min(1, LAST_RADIUS / radius);
  return { left, top, x: x * inside, y: y * inside, beyond: (radius - 1) * disk.radius };
}

function dotUnder(event, reach = MOUSE_REACH) {
  const { left, top } = spotOf(event);
  return disk.dotAt(left, top, reach);
}

function hover(event) {
  const i = dotUnder(event);
  canvas.classList.toggle("pointing", i >= 0);
  disk.mark(i >= 0 ? i : chosen);
}

/** Take hold of the dot under the pointer, however far out it is, or else of the plane there. */
function grab(event) {
  if (press || event.button) return;
  const spot = spotOf(event), i = dotUnder(event), { view } = disk;
  const from = i < 0 ? spot : { x: disk.x[i], y: disk.y[i] };
  const place = i < 0 ? view.placeAt(spot.x, spot.y) : disk.placeOf(i);
  press = { pointer: event.pointerId, spot, view, place, from, moved: false };
  canvas.setPointerCapture(event.pointerId);
  if (disk.flight) disk.show(view);
}

/** Every move starts again from the view at the press, so a long drag gathers no error. */
function move(event) {
  if (!press) return hover(event);
  if (event.pointerId !== press.pointer) return;
  const to = spotOf(event), { spot, view, place, from } = press;
  const slip = TAP_SLIP[event.pointerType] ?? TAP_SLIP.other;
  press.moved ||= Math.hypot(to.left - spot.left, to.top - spot.top) > slip;
  if (!press.moved || spot.beyond > MARGIN) return;
  canvas.classList.add("dragging");
  disk.show(view.dragged(place, from, to));
}

function release(event) {
  if (event.pointerId !== press?.pointer) return;
  if (event.type === "pointerup" && !press.moved) {
    choose(dotUnder(event, event.pointerType === "mouse" ? MOUSE_REACH : FINGER_REACH));
  }
  press = null;
  canvas.classList.remove("dragging");
}

function centre(event) {
  const { x, y, beyond } = spotOf(event);
  if (chosen >= 0) visit(chosen); // by the first of the two clicks
  else if (beyond < 0) disk.flyTo(disk.view.centredOn(disk.view.placeAt(x, y)));
}

function step(event) {
  if (!(event.key in ARROWS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [x, y] = ARROWS[event.key];
  disk.show(disk.view.centredOn(disk.view.placeAt(x / 10, y / 10)));
}

function fit() {
  const { clientWidth: width, clientHeight: height } = stage, size = Math.min(width, height);
  canvas.style.left = `${(width - size) >> 1}px`;
  canvas.style.top = `${(height - size) >> 1}px`;
  disk.resize(size);
}

/** A move to a screen of another density changes no size, so it needs a listener of its own. */
function followDensity() {
  const query = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
  query.addEventListener("change", () => (fit(), followDensity()), { once: true });
}

document.title = data.title || document.title;
byId("title").textContent = data.title;
byId("notes").textContent = data.notes.join("; ");
if (!data.names.length) search.field.placeholder = "Search by row";
buildLegend();
canvas.addEventListener("pointerdown", grab);
canvas.addEventListener("pointermove", move);
canvas.addEventListener("pointerup", release);
canvas.addEventListener("lostpointercapture", release);
canvas.addEventListener("pointerleave", () => disk.mark(chosen));
canvas.addEventListener("dblclick", centre);
canvas.addEventListener("keydown", step);
byId("reset").addEventListener("click", reset);
new ResizeObserver(fit).observe(stage);
followDensity();
