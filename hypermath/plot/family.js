// Who is joined to whom. In a hierarchy each edge is a child and then its parent. In any other
// graph no point has a parent, and all its neighbours count as its children.

const ALPHABET = new Intl.Collator(undefined, { numeric: true });

class Family {
  constructor({ edges, rooted, u, h }, names) {
    Object.assign(this, { edges, rooted, u, h, names, known: new Map() });
    // The ends of the edges at each point, as linked lists. An end's opposite is at `end ^ 1`.
    this.first = new Int32Array(u.length).fill(-1);
    this.next = new Int32Array(edges.length);
    // A point with many edges stands for its branch, so its name counts for more.
    this.weights = new Float64Array(u.length).fill(1);
    edges.forEach((i, end) => {
      this.next[end] = this.first[i];
      this.first[i] = end;
      this.weights[i]++;
    });
  }

  /** A point's parents, the nearest first, and its children, the weightiest first. */
  of(i) {
    if (this.known.has(i)) return this.known.get(i);
    const { edges, weights, u, h } = this, parents = new Set(), children = new Set();
    for (let end = this.first[i]; end >= 0; end = this.next[end]) {
      const other = edges[end ^ 1];
      if (other !== i) (this.rooted && end % 2 === 0 ? parents : children).add(other);
    }
    const away = (j) => ((u[j] - u[i]) ** 2 + (h[j] - h[i]) ** 2) / h[j];
    const relatives = {
      parents: [...parents].sort((a, b) => away(a) - away(b)),
      children: [...children].sort((a, b) => weights[b] - weights[a] || a - b),
    };
    this.known.set(i, relatives);
    return relatives;
  }

  parentOf(i) { return this.of(i).parents[0] ?? -1; }

  /** The children in the order in which they are listed, and stepped through. */
  listed(i) {
    const relatives = this.of(i), byName = (a, b) => ALPHABET.compare(this.names[a], this.names[b]);
    return (relatives.listed ??= [...relatives.children].sort(byName));
  }

  /** The point, its parent, and so on up to the root. */
  wayUp(i, most = Infinity) {
    const way = [];
    for (; i >= 0 && way.length < most; i = this.parentOf(i)) way.push(i);
    return way;
  }

  /** All points without a parent, which outside a hierarchy are all points. */
  get tops() {
    if (this.allTops) return this.allTops;
    const { edges, rooted } = this, below = new Uint8Array(this.u.length);
    for (let k = 0; rooted && k < edges.length; k += 2) {
      if (edges[k] !== edges[k + 1]) below[edges[k]] = 1;
    }
    return (this.allTops = [...below.keys()].filter((i) => !below[i]));
  }
}
