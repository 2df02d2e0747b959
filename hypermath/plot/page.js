// The page: its parts, its texts, and what the pointer does.

const TAP_SLIP = { mouse: 2, other: 6 }; // in CSS pixels; a press that moves farther is a drag
const DOUBLE_TAP_MS = 400;
const LAST_RADIUS = 0.998; // the rim is infinitely far, so a pointer beyond this counts as here

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const canvas = byId("canvas"), stage = byId("stage"), tip = byId("tip");
const names = data.u.map((_, i) => data.names[i] || `row ${i}`);
const labelOf = (i) => data.classes[data.codes[i]] ?? data.values?.[i] ?? "";
const family = new Family(data, names);
const disk = new Disk(canvas, data, family, tipSize, describe);
const search = new Search(byId("search"), byId("matches"), byId("next"), names, visit);
const panel = new Panel(byId("family"), family, visit);
const legendButtons = buildLegend(byId("legend"), data, (code) => {
  showClass(code, Boolean(disk.hidden[code]));
});
let press = null;
let tapped = null; // the last press, if it was no drag

/** `hub` is the point from which the reader came. */
function choose(i, hub = i < 0 ? -1 : family.parentOf(i)) {
  disk.choose(i);
  if (i < 0) return announce("");
  if (!disk.shows(i)) showClass(data.codes[i], true);
  const count = family.of(i).children.length;
  const rank = hub >= 0 && family.listed(hub).indexOf(i) + 1;
  const place = rank && `${numeral(rank)} of ${panel.counted(hub)}`;
  const own = count && `${numeral(count)} ${family.rooted ? "under" : "linked to"} it`;
  announce(`${[names[i], labelOf(i), place, own].filter(Boolean).join(". ")}.`);
}

function announce(text) {
  byId("spoken").textContent = text;
}

function visit(i) {
  choose(i);
  disk.flyTo(disk.view.centredOn(disk.placeOf(i)));
}

function reset() {
  for (const code of legendButtons.keys()) showClass(code, true);
  search.clear();
  choose(-1);
  disk.flyTo(HOME);
}

function fillTip(i) {
  tip.hidden = false;
  tip.style.maxWidth = `${Math.min(340, 0.6 * disk.size)}px`;
  tip.firstChild.textContent = names[i];
  tip.lastChild.textContent = labelOf(i);
}

function tipSize(i) {
  fillTip(i);
  return [tip.offsetWidth, tip.offsetHeight];
}

/** Bring the texts up to date with the frame that was just drawn. */
function describe() {
  const box = disk.names.tip, distance = disk.view.distanceTo(HOME) * data.unit;
  const rounded = distance.toLocaleString("en", { maximumSignificantDigits: 3 });
  tip.hidden = !box;
  if (box) {
    fillTip(disk.marked);
    const left = canvas.offsetLeft + box.x - box.across, top = canvas.offsetTop + box.y - box.down;
    Object.assign(tip.style, { left: `${left}px`, top: `${top}px` });
  }
  byId("position").textContent = `Centre: ${distance ? `${rounded} from` : "at"} the origin`;
  if (disk.chosen >= 0 || !(press?.moved || disk.flight)) panel.show(disk.subject);
}

function showClass(code, shown) {
  disk.hidden[code] = !shown;
  legendButtons.get(code)?.setAttribute("aria-pressed", shown);
  if (!shown && data.codes[disk.chosen] === code) choose(-1);
  disk.redraw();
}

/** Where an event is: in pixels on the canvas, and as coordinates inside the disk. */
function spotOf(event) {
  const box = canvas.getBoundingClientRect();
  const left = event.clientX - box.left, top = event.clientY - box.top;
  const x = (left - disk.size / 2) / disk.radius, y = (disk.size / 2 - top) / disk.radius;
  const radius = Math.hypot(x, y), inside = Math.min(1, LAST_RADIUS / radius);
  return { left, top, x: x * inside, y: y * inside, beyond: (radius - 1) * disk.radius };
}

function pointUnder(event) {
  const { left, top } = spotOf(event);
  return disk.pick(left, top, event.pointerType === "mouse" ? MOUSE_REACH : FINGER_REACH);
}

function hover(event) {
  const i = pointUnder(event);
  canvas.classList.toggle("pointing", i >= 0);
  disk.mark(i >= 0 ? i : disk.chosen);
}

/** Take hold of the point that a click would pick, however far out, or else of the plane there. */
function grab(event) {
  if (press || event.button) return;
  const spot = spotOf(event), i = pointUnder(event), { view } = disk;
  const from = i < 0 ? spot : { x: disk.x[i], y: disk.y[i] };
  const place = i < 0 ? view.placeAt(spot.x, spot.y) : disk.placeOf(i);
  press = { pointer: event.pointerId, i, spot, view, place, from, moved: false };
  canvas.setPointerCapture(event.pointerId);
  if (disk.flight) disk.show(view);
}

/** Every move starts again from the view at the press, so a long drag gathers no error. */
function move(event) {
  if (!press) return hover(event);
  if (event.pointerId !== press.pointer) return;
  const to = spotOf(event), { i, spot, view, place, from } = press;
  const slip = TAP_SLIP[event.pointerType] ?? TAP_SLIP.other;
  press.moved ||= Math.hypot(to.left - spot.left, to.top - spot.top) > slip;
  if (!press.moved || (i < 0 && spot.beyond > MARGIN)) return;
  canvas.classList.add("dragging");
  disk.show(view.dragged(place, from, to));
}

function release(event) {
  if (event.pointerId !== press?.pointer) return;
  const before = tapped, { spot, moved } = press;
  const isMouse = event.pointerType === "mouse", time = event.timeStamp;
  tapped = event.type === "pointerup" && !moved ? { ...press, isMouse, time } : null;
  press = null;
  canvas.classList.remove("dragging");
  if (moved) disk.requestFrame(); // the panel waits for the end of a drag
  if (!tapped || isMouse) return;
  // Browsers count a mouse's clicks, but not all count taps.
  const isSecond = before && time - before.time < DOUBLE_TAP_MS
    && Math.hypot(spot.left - before.spot.left, spot.top - before.spot.top) < FINGER_REACH;
  if (isSecond) centre(event);
  else choose(tapped.i);
}

/** A click moves the names, so the second of a double one keeps what the first has picked. */
function click(event) {
  if (!tapped?.isMouse) return;
  if (event.detail === 1) choose(tapped.i);
  if (event.detail === 2) centre(event);
}

function centre(event) {
  const { x, y, beyond } = spotOf(event);
  if (disk.chosen >= 0) visit(disk.chosen);
  else if (beyond < 0) disk.flyTo(disk.view.centredOn(disk.view.placeAt(x, y)));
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
document.body.classList.toggle("linked", data.edges.length > 0);
buildColorBar(byId("legend"), data);
new Keys(disk, { choose, visit, reset, announce });
canvas.addEventListener("pointerdown", grab);
canvas.addEventListener("pointermove", move);
canvas.addEventListener("pointerup", release);
canvas.addEventListener("lostpointercapture", release);
canvas.addEventListener("pointerleave", () => disk.mark(disk.chosen));
canvas.addEventListener("click", click);
byId("reset").addEventListener("click", reset);
new ResizeObserver(fit).observe(stage);
followDensity();
