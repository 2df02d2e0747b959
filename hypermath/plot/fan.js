// Children crowd the rim, where level names would hide each other. So their names stand like spokes
// inside it, in the order of their dots, and a thin line leads from each to its own.

const FAN_RING = 0.09; // of the radius: what is left between the names and the rim, for the lines
const FAN_WIDTH = { most: 170, share: 0.54, short: 0.72, least: 85 }; // pixels, and shares
const FAN_REACH = { least: 0.15, most: 0.6 }; // from a dot to its name, in radians

/** Names for as many of a hub's children as there is room for. Shorter ones stand closer. */
function fanOut(names, hub, children) {
  const most = Math.min(FAN_WIDTH.most, FAN_WIDTH.share * names.disk.radius);
  const short = Math.max(FAN_WIDTH.least, FAN_WIDTH.short * most);
  const fan = fanOf(names, hub, children, most);
  if (fan.length === children.length || short >= most) return fan;
  const closer = fanOf(names, hub, children, short);
  return closer.length > 1.1 * fan.length ? closer : fan;
}

function fanOf(names, hub, children, most) {
  const { disk } = names, middle = disk.size / 2, outer = disk.radius * (1 - FAN_RING);
  const reach = Math.max(FAN_REACH.least, FAN_REACH.most * disk.gap[hub]);
  const spokes = children.map((i) => {
    return { i, ...names.measure(i, "child", most), angle: Math.atan2(-disk.y[i], disk.x[i]) };
  });
  const longest = Math.max(...spokes.map(({ width }) => width));
  const count = Math.floor((2 * Math.PI * (outer - longest)) / (NAME_HEIGHT - 1));
  const pitch = (2 * Math.PI) / count, first = Math.ceil(unroll(spokes) / pitch);
  const at = (r, angle) => [middle + r * Math.cos(angle), middle + r * Math.sin(angle)];
  const boxOf = (width, angle) => {
    return new Box(...at(outer - width / 2, angle), width, NAME_HEIGHT - 2, angle);
  };
  const bold = names.crowd.bold.filter((i) => !disk.kinship[i]).map((i) => names.dotBox(i, 7));
  const slots = Array.from({ length: count }, (_, k) => {
    const angle = (first + k) * pitch;
    const box = boxOf(longest, angle), covered = bold.filter((dot) => dot.touches(box, 1));
    return { angle, obstacles: [...names.obstaclesTo(box, 1), ...covered] };
  });
  const gain = ({ i, angle, width }, slot) => {
    const strain = Math.abs(slot.angle - angle) / reach;
    if (strain > 1) return 0;
    if (slot.obstacles.some((box) => box.touches(boxOf(width, slot.angle), 1))) return 0;
    return 1 + Math.log(disk.family.weights[i]) / 10 - strain ** 2 / 2;
  };
  return pairedInOrder(spokes, slots, gain).map(([{ i, text, width, angle }, slot]) => {
    const start = disk.radius * Math.hypot(disk.x[i], disk.y[i]);
    const leader = Array.from({ length: 9 }, (_, k) => {
      const turn = (slot.angle - angle) * Math.min(1, k / 7);
      return at(start + ((outer - start) * k) / 8, angle + turn);
    });
    return { i, text, role: "child", box: boxOf(width, slot.angle), leader, fanned: true };
  });
}

/** Sort by angle, from the middle of the widest gap. Return that, which every angle now exceeds. */
function unroll(spokes) {
  spokes.sort((a, b) => a.angle - b.angle);
  const gaps = spokes.map(({ angle }, k) => angle - spokes.at(k - 1).angle + (k ? 0 : 2 * Math.PI));
  const widest = gaps.indexOf(Math.max(...gaps)), passed = spokes.splice(0, widest);
  for (const spoke of passed) spoke.angle += 2 * Math.PI;
  spokes.push(...passed);
  return spokes[0].angle - gaps[widest] / 2;
}

/** The pairs of the greatest total gain that keep both orders, so that no two lines cross. */
function pairedInOrder(some, others, gain) {
  const best = Array.from({ length: some.length + 1 }, () => new Float64Array(others.length + 1));
  some.forEach((one, j) => others.forEach((other, k) => {
    best[j + 1][k + 1] = Math.max(best[j][k + 1], best[j + 1][k], best[j][k] + gain(one, other));
  }));
  const pairs = [];
  for (let j = some.length, k = others.length; j && k; ) {
    if (best[j][k] === best[j - 1][k]) j--;
    else if (best[j][k] === best[j][k - 1]) k--;
    else pairs.push([some[--j], others[--k]]);
  }
  return pairs;
}
