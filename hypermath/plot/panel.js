// Beside the disk: the trail from the root to a point, and the list of its children.

const TRAIL_STEPS = 24; // a longer trail keeps its root and its end
const CHILDREN_LISTED = 100; // at first, and with each request for more

class Panel {
  constructor(root, family, onChoice) {
    Object.assign(this, { root, family, onChoice, subject: -1 });
  }

  show(i) {
    if (i === this.subject || !this.family.edges.length) return;
    const { root, family } = this, hadFocus = root.contains(document.activeElement);
    this.subject = i;
    root.replaceChildren();
    if (i < 0) return;
    const { parents, children } = family.of(i), way = family.wayUp(i).reverse();
    const steps = way.length > TRAIL_STEPS ? [way[0], ...way.slice(1 - TRAIL_STEPS)] : way;
    const trail = this.section("trail", family.rooted ? "Way from the root" : "Point", steps);
    const skipped = way.length - steps.length;
    if (skipped) trail.firstChild.after(element("li", `${numeral(skipped)} more`));
    if (parents.length > 1) this.section("parents", "Also under", parents.slice(1));
    const hub = children.length ? i : (parents[0] ?? -1); // a leaf is listed among its siblings
    if (hub >= 0) this.section("children", this.counted(hub), family.listed(hub));
    root.scrollTop = 0;
    if (hadFocus) trail.lastChild.firstChild.focus({ preventScroll: true });
  }

  counted(hub) {
    const { family } = this, count = numeral(family.of(hub).children.length);
    return `${count} ${family.rooted ? "under" : "linked to"} ${family.names[hub]}`;
  }

  section(id, heading, points) {
    const section = Object.assign(element("nav"), { id, ariaLabel: heading }), list = element("ol");
    section.append(element("h2", heading), list);
    this.root.append(section);
    this.extend(list, points);
    return list;
  }

  extend(list, points) {
    const listed = list.children.length, add = (text, onClick) => {
      const button = list.appendChild(element("li")).appendChild(element("button", text));
      // The second click of a double one would meet whatever the first has put in its place.
      button.addEventListener("click", (event) => event.detail < 2 && onClick(button));
      return Object.assign(button, { dir: "auto" });
    };
    for (const i of points.slice(listed, listed + CHILDREN_LISTED)) {
      add(this.family.names[i], () => this.onChoice(i)).ariaCurrent = i === this.subject;
    }
    if (list.children.length === points.length) return;
    add(`${numeral(points.length - list.children.length)} more`, (button) => {
      button.parentNode.remove();
      this.extend(list, points);
      list.children[listed + CHILDREN_LISTED].firstChild.focus();
    }).className = "more";
  }
}
