// The geometry. Points are held in the upper half-plane, as a position u along its boundary and a
// height h. In the disk, a far point's distance lies in the last bits of its coordinates, and
// moving the point rounds them away. Here it lies in the exponent of h, and bringing a place to the
// centre takes one subtraction, which is exact for its neighbours, and one division.

/** An isometry onto the disk: the place shown at the centre, and a turn about it.
 *
 * The place is (u + fine, h). `fine` keeps what rounding drops from u, so that the view moves
 * smoothly however far out it is. Views never change, and the points are never rewritten.
 */
class View {
  constructor(u = 0, fine = 0, h = 1, turn = 0) {
    this.u = u + fine;
    const kept = this.u - u;
    this.fine = u - (this.u - kept) + (fine - kept);
    this.h = h;
    this.turn = wrapped(turn);
  }

  /** Write each point's disk coordinates, and its gap 1 - x² - y², which does not cancel here. */
  project(points, x, y, gap) {
    const cos = Math.cos(this.turn), sin = Math.sin(this.turn);
    for (let i = 0; i < x.length; i++) {
      const u = (points.u[i] - this.u - this.fine) / this.h, h = points.h[i] / this.h;
      const scale = 1 / (u * u + (h + 1) * (h + 1));
      const right = 2 * u * scale, up = (u * u + (h - 1) * (h + 1)) * scale;
      x[i] = cos * right - sin * up;
      y[i] = sin * right + cos * up;
      gap[i] = 4 * h * scale;
    }
  }

  /** Where a place is shown. */
  spotOf(place) {
    const u = this.offsetOf(place), radius = Math.tanh(this.distanceTo(place) / 2);
    const up = u * u + (place.h - this.h) * (place.h + this.h);
    const angle = this.turn + Math.atan2(up, 2 * u * this.h);
    return [radius * Math.cos(angle), radius * Math.sin(angle)];
  }

  /** The place that is shown at (x, y). */
  placeAt(x, y) {
    const cos = Math.cos(this.turn), sin = Math.sin(this.turn);
    const right = cos * x + sin * y, up = cos * y - sin * x;
    const scale = this.h / (right * right + (1 - up) * (1 - up));
    return new View(this.u, this.fine + 2 * right * scale, (1 - x * x - y * y) * scale);
  }

  offsetOf(place) {
    return place.u - this.u + (place.fine - this.fine);
  }

  distanceTo(place) {
    const chord = Math.hypot(this.offsetOf(place), place.h - this.h);
    return 2 * Math.asinh(chord / (2 * Math.sqrt(this.h * place.h)));
  }

  turned(angle) {
    return new View(this.u, this.fine, this.h, this.turn + angle);
  }

  /** The view after sliding along the geodesic to this place, without turning. */
  centredOn(place) {
    const turn = this.turn + 2 * Math.atan2(this.offsetOf(place), this.h + place.h);
    return new View(place.u, place.fine, place.h, turn);
  }

  /** The slide along a diameter that takes `place`, which is shown at `from`, to `to`.
   *
   * It goes by way of the centre, which is exact even for a place too far out to tell from the rim.
   * The turn undoes the one that those two slides would add.
   */
  dragged(place, from, to) {
    const turn = 2 * Math.atan2(to.y * from.x - to.x * from.y, 1 + to.x * from.x + to.y * from.y);
    const centred = this.centredOn(place).turned(turn);
    return centred.centredOn(centred.placeAt(-to.x, -to.y));
  }

  /** The view a share t of the way to another. 1/h and u/h are linear on the hyperboloid. */
  towards(end, t) {
    const distance = this.distanceTo(end), offset = this.offsetOf(end);
    const weight = (s) => (distance ? Math.sinh(s * distance) / Math.sinh(distance) : s);
    const a = weight(1 - t) / this.h, b = weight(t) / end.h, h = 1 / (a + b);
    const place = a > b
      ? new View(this.u, this.fine + offset * b * h, h)
      : new View(end.u, end.fine - offset * a * h, h);
    return this.centredOn(place).turned(t * wrapped(end.turn - this.centredOn(end).turn));
  }
}

const HOME = new View();
const FARTHEST = 179; // from here, the squares of a point at float64's last radius still fit

/** The same angle, between -π and π. */
function wrapped(angle) {
  return angle - 2 * Math.PI * Math.round(angle / (2 * Math.PI));
}
