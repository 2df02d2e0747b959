// The search field and its list of matches.

const MATCHES_LISTED = 8;

/** A text without case, accents or odd spacing. Upper case makes ß and ss, or σ and ς, alike. */
function folded(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/\s+/g, " ").toUpperCase();
}

function numeral(count) {
  return count.toLocaleString("en");
}

/** An element that holds this text, and never reads it as markup. */
function element(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

class Search {
  constructor(field, list, names, onChoice) {
    Object.assign(this, { field, list, names, onChoice, matches: [], current: 0 });
    field.addEventListener("input", () => this.find());
    field.addEventListener("focus", () => this.find());
    field.addEventListener("blur", () => this.open(false));
    field.addEventListener("keydown", (event) => this.press(event));
    list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
  }

  /** Whole names come first, then names that begin with the text, then those that contain it. */
  find() {
    const typed = this.field.value, text = folded(typed.trim()), ranks = [[], [], [], []];
    if (text) {
      this.keys ??= this.names.map(folded);
      this.keys.forEach((key, i) => {
        const at = key.indexOf(text);
        if (at >= 0) ranks[this.names[i] === typed ? 0 : key === text ? 1 : at ? 3 : 2].push(i);
      });
    }
    this.matches = ranks.flat();
    this.current = 0;
    this.fill();
    this.open(Boolean(text));
  }

  /** List the group of matches that holds the current one. */
  fill() {
    const { matches, current } = this, first = current - (current % MATCHES_LISTED);
    const items = matches.slice(first, first + MATCHES_LISTED).map((i, k) => {
      const item = element("li", this.names[i]);
      item.setAttribute("role", "option");
      item.setAttribute("aria-selected", first + k === current);
      item.addEventListener("click", () => this.choose(first + k));
      return item;
    });
    const more = matches.length - first - items.length;
    if (more) items.push(element("li", `${numeral(more)} more`));
    this.list.replaceChildren(...(items.length ? items : [element("li", "No match")]));
  }

  open(isOpen) {
    this.list.hidden = !isOpen;
    this.field.setAttribute("aria-expanded", isOpen);
  }

  /** Enter goes to the current match, and when pressed again to the next. */
  press(event) {
    const count = this.matches.length, step = { ArrowDown: 1, ArrowUp: count - 1 }[event.key];
    if (!count || event.isComposing) return;
    if (event.key === "Enter") this.choose((this.current + Number(this.list.hidden)) % count);
    if (step === undefined) return;
    event.preventDefault();
    this.current = (this.current + step) % count;
    this.fill();
    this.open(true);
  }

  choose(position) {
    this.current = position;
    if (matchMedia("(hover: none)").matches) this.field.blur(); // puts a phone's keyboard away
    this.open(false);
    this.onChoice(this.matches[position]);
  }

  clear() {
    this.field.value = "";
    this.find();
  }
}
