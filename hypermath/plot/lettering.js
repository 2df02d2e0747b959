// How the names that have found a place are painted, with the lines that lead to them.

const HALO = "#ffffffe0";
const LEADER_COLOR = "#5b8fd9";
const NAMED_DOT = 2.5; // a smaller dot is enlarged, which tells it from the crowd around it

function paintNames(disk) {
  const { context, names: { written, tip }, marked } = disk;
  const own = written.find(({ i }) => i === marked);
  const shown = written.filter((name) => name !== own || own.fanned); // the tooltip stands for it
  Object.assign(context, { textAlign: "center", textBaseline: "middle", lineJoin: "round" });
  paintLines(context, shown.map(({ leader }) => leader ?? []), LEADER_COLOR);
  if (tip) {
    const dot = [disk.left(marked), disk.top(marked)];
    context.setLineDash([2, 2]); // unlike an edge
    if (own?.fanned) paintLines(context, [own.leader], INK);
    else if (tip.distanceTo(...dot) > 20) paintLines(context, [[dot, tip.nearest(...dot)]], INK);
    context.setLineDash([]);
  }
  for (const { i, role, fanned } of shown) {
    if (fanned || i === marked || disk.dotSize(i) >= NAMED_DOT) continue;
    context.fillStyle = disk.data.colors[disk.data.codes[i]];
    context.strokeStyle = role === "parent" ? STYLES.parent.fillStyle : "#fff";
    context.beginPath();
    const size = NAMED_DOT + (role === "parent" ? 1.5 : 0.5);
    context.arc(disk.left(i), disk.top(i), size, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
  Object.assign(context, { lineWidth: 3, strokeStyle: HALO });
  for (const name of shown) (name.fanned ? paintSpoke : paintLevel)(context, name, name === own);
}

function paintLines(context, lines, strokeStyle) {
  Object.assign(context, { lineWidth: 1, strokeStyle });
  for (const line of lines) {
    context.beginPath();
    for (const stop of line) context.lineTo(...stop);
    context.stroke();
  }
}

function paintLevel(context, { text, role, box }) {
  Object.assign(context, STYLES[role]);
  context.strokeText(text, box.x, box.y);
  context.fillText(text, box.x, box.y);
}

function paintSpoke(context, { text, role, box }, isMarked) {
  context.font = STYLES[role].font;
  context.save();
  context.translate(box.x, box.y);
  context.rotate(box.cos < 0 ? box.angle + Math.PI : box.angle); // never upside down
  context.fillStyle = isMarked ? INK : HALO;
  context.fillRect(-box.width / 2 - 1, -NAME_HEIGHT / 2, box.width + 2, NAME_HEIGHT);
  context.fillStyle = isMarked ? "#fff" : STYLES[role].fillStyle;
  context.fillText(text, 0, 0);
  context.restore();
}
