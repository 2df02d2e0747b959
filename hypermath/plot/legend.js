// The key to the colours: a button for each class, or a bar for a quantity.

const LEGEND_ENTRIES = 200;

/** List the largest classes, in the order of their labels, and return the button of each. */
function buildLegend(legend, { classes, codes, colors }, onClick) {
  const counts = classes.map(() => 0), buttons = new Map();
  if (!counts.length) return buttons;
  for (const code of codes) counts[code]++;
  const largest = [...counts.keys()].sort((a, b) => counts[b] - counts[a]).slice(0, LEGEND_ENTRIES);
  for (const code of largest.sort((a, b) => a - b)) {
    const button = element("button"), label = classes[code];
    button.title = label;
    const count = element("small", numeral(counts[code]));
    button.append(swatch(colors[code]), element("span", label), count);
    button.setAttribute("aria-pressed", true);
    button.addEventListener("click", () => onClick(code));
    buttons.set(code, legend.appendChild(button));
  }
  const more = counts.length - largest.length;
  if (more) legend.append(element("p", `and ${numeral(more)} more`));
  return buttons;
}

/** The last of a quantity's colours is that of a missing value. */
function buildColorBar(legend, { ticks, codes, colors }) {
  if (!ticks.length) return;
  const bar = legend.appendChild(Object.assign(element("div"), { id: "bar" }));
  bar.style.backgroundImage = `linear-gradient(to right, ${colors.slice(0, -1).join()})`;
  for (const [place, text] of ticks) {
    const tick = bar.appendChild(element("span", text));
    tick.style.left = `${100 * place}%`;
  }
  if (!codes.includes(colors.length - 1)) return;
  legend.appendChild(element("p")).append(swatch(colors.at(-1)), " missing");
}

function swatch(color) {
  const dot = element("i");
  dot.style.color = color;
  return dot;
}
