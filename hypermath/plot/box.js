// The room that a name, a dot or a line takes on the canvas.

const SIDES = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]];

/** A rectangle by its middle and its size, turned by an angle. */
class Box {
  constructor(x, y, width, height = width, angle = 0) {
    this.x = x;
    this.y = y;
    this.width = width;
    this.height = height;
    this.angle = angle;
    this.cos = Math.cos(angle);
    this.sin = Math.sin(angle);
    this.across = this.extent(1, 0);
    this.down = this.extent(0, 1);
  }

  static line([ax, ay], [bx, by], thickness) {
    const length = Math.hypot(bx - ax, by - ay), angle = Math.atan2(by - ay, bx - ax);
    return new Box((ax + bx) / 2, (ay + by) / 2, length, thickness, angle);
  }

  /** Upright boxes on each side of a place, at this distance from it. */
  static around(x, y, width, height, distance) {
    return SIDES.map(([right, down]) => {
      const away = right && down ? 0.7 * distance : distance;
      return new Box(x + right * (width / 2 + away), y + down * (height / 2 + away), width, height);
    });
  }

  /** How far it reaches from its middle in a direction. */
  extent(x, y) {
    const { cos, sin, width, height } = this;
    return (width * Math.abs(x * cos + y * sin) + height * Math.abs(y * cos - x * sin)) / 2;
  }

  /** Two rectangles are apart if they are so along a side of either. */
  touches(other, gap = 0) {
    const dx = other.x - this.x, dy = other.y - this.y;
    if (Math.abs(dy) >= this.down + other.down + gap) return false;
    if (Math.abs(dx) >= this.across + other.across + gap) return false;
    const meet = (x, y) => Math.abs(dx * x + dy * y) < this.extent(x, y) + other.extent(x, y) + gap;
    return [this, other].every(({ cos, sin }) => meet(cos, sin) && meet(-sin, cos));
  }

  /** Its place nearest to a given one. */
  nearest(x, y) {
    const { cos, sin } = this, dx = x - this.x, dy = y - this.y;
    const along = within(dx * cos + dy * sin, this.width / 2);
    const up = within(dy * cos - dx * sin, this.height / 2);
    return [this.x + along * cos - up * sin, this.y + along * sin + up * cos];
  }

  distanceTo(x, y) {
    const [nearX, nearY] = this.nearest(x, y);
    return Math.hypot(nearX - x, nearY - y);
  }

  /** The same upright box, pushed into a square canvas. */
  inside(size) {
    const pushed = (at, length) => size / 2 + within(at - size / 2, Math.max(0, size - length) / 2);
    const { x, y, width, height } = this;
    return new Box(pushed(x, width), pushed(y, height), width, height);
  }
}

function within(value, limit) {
  return Math.max(-limit, Math.min(limit, value));
}
