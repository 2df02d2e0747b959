// The search field and its list of matches.

const MATCHES_LISTED = 50; // at first, and with each request for more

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
  constructor(field, list, next, names, onChoice) {
    Object.assign(this, { field, list, next, names, onChoice, matches: [], current: 0 });
    field.addEventListener("input", () => this.find());
    field.addEventListener("focus", () => this.open(Boolean(field.value.trim())));
    field.addEventListener("blur", () => this.open(false));
    field.addEventListener("keydown", (event) => this.press(event));
    list.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus
    list.addEventListener("scroll", () => {
      if (list.scrollTop + 2 * list.clientHeight > list.scrollHeight) this.fill(this.listed + 1);
    });
    next.addEventListener("click", () => this.advance());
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
    Object.assign(this, { matches: ranks.flat(), listed: 0 });
    this.list.replaceChildren(element("li", "No match"));
    this.select(0, false);
    this.open(Boolean(text));
  }

  /** List at least so many matches. The last line counts the rest, which scrolling adds. */
  fill(least) {
    const { matches, list } = this;
    if (Math.min(least, matches.length) <= this.listed) return;
    const end = Math.min(matches.length, Math.max(least, this.listed + MATCHES_LISTED));
    list.lastChild.remove();
    for (; this.listed < end; this.listed++) {
      const position = this.listed, item = element("li", this.names[matches[position]]);
      Object.assign(item, { id: `match-${position}`, role: "option", ariaSelected: false });
      item.addEventListener("click", () => this.choose(position));
      list.append(item);
    }
    if (end < matches.length) list.append(element("li", `${numeral(matches.length - end)} more`));
  }

  select(position, isVisited) {
    const { matches, list, next } = this;
    Object.assign(this, { current: position, isVisited });
    next.hidden = !isVisited || matches.length < 2;
    next.textContent = `${numeral(position + 1)}/${numeral(matches.length)} ›`;
    this.fill(position + 1);
    list.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
    if (matches.length) list.children[position].ariaSelected = true;
    this.field.setAttribute("aria-activedescendant", matches.length ? `match-${position}` : "");
  }

  open(isOpen) {
    const { list } = this, item = list.children[this.current];
    list.hidden = !isOpen;
    this.field.setAttribute("aria-expanded", isOpen);
    if (isOpen && item) list.scrollTop = item.offsetTop - list.clientHeight / 2;
  }

  press(event) {
    const count = this.matches.length, step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!count || event.isComposing || (event.key !== "Enter" && !step)) return;
    event.preventDefault();
    if (!step) return this.advance();
    // Upwards from the first leads to the last that is listed, since there may be a million.
    this.select(this.current + step < 0 ? this.listed - 1 : (this.current + step) % count, false);
    this.open(true);
  }

  /** Go to the current match, and from there to the next. */
  advance() {
    this.choose((this.current + Number(this.isVisited)) % this.matches.length);
  }

  choose(position) {
    this.select(position, true);
    if (matchMedia("(hover: none)").matches) { // put a phone's keyboard away
      if (this.next.hidden) this.field.blur();
      else this.next.focus();
    }
    this.open(false);
    this.onChoice(this.matches[position]);
  }

  clear() {
    this.field.value = "";
    this.find();
  }
}
