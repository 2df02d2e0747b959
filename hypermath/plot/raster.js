// Dots and geodesics, written straight into pixels. A canvas call for each of 20,000 shapes takes
// several frames' time wherever the browser draws without a graphics card.

const ARC_TOLERANCE = 0.1; // pixels between an arc and the chords that stand for it

/** A colour "#rrggbb" as the word that holds it in an ImageData, without its alpha. */
function packed(color) {
  const rgb = parseInt(color.slice(1), 16);
  return (rgb >> 16) | (rgb & 0xff00) | ((rgb & 0xff) << 16);
}

/** Lay a packed colour over an opaque pixel. Red and blue share one multiplication. */
function blend(pixels, at, color, opacity) {
  const old = pixels[at], share = (opacity * 256) | 0, rest = 256 - share;
  const redBlue = Math.imul(color & 0xff00ff, share) + Math.imul(old & 0xff00ff, rest) + 0x800080;
  const green = Math.imul(color & 0xff00, share) + Math.imul(old & 0xff00, rest) + 0x8000;
  pixels[at] = 0xff000000 | ((redBlue >>> 8) & 0xff00ff) | ((green >>> 8) & 0xff00);
}

/** A square of pixels that shows the unit disk. Shapes must lie within its margin. */
class Raster {
  constructor(side, radius) {
    this.image = new ImageData(side, side);
    this.pixels = new Int32Array(this.image.data.buffer);
    this.side = side;
    this.middle = (side - 1) / 2;
    this.radius = radius;
  }

  dot(x, y, size, color) {
    const { pixels, side, middle, radius } = this;
    const column = middle + radius * x, row = middle - radius * y;
    const outer = size + 0.5, fade = 1 / (2 * size);
    const left = Math.ceil(column - outer) | 0, right = (column + outer) | 0;
    for (let j = Math.ceil(row - outer) | 0, last = (row + outer) | 0; j <= last; j++) {
      const room = outer * outer - (j - row) * (j - row);
      for (let i = left; i <= right; i++) {
        const cover = (room - (i - column) * (i - column)) * fade;
        if (cover >= 1) pixels[j * side + i] = 0xff000000 | color;
        else if (cover > 0) blend(pixels, j * side + i, color, cover);
      }
    }
  }

  /** Draw the geodesic from a to b, and return its length in pixels.
   *
   * As complex numbers, it leaves a in the direction (b - a) / (1 - conj(a) b). So it is the
   * circular arc that makes the angle -arg(1 - conj(a) b) with its chord.
   */
  geodesic(ax, ay, bx, by, color, opacity, width = 1) {
    const { middle, radius } = this;
    const dx = radius * (bx - ax), dy = radius * (ay - by), chord = Math.sqrt(dx * dx + dy * dy);
    if (chord < 1) return 0; // its dots hide it
    let column = middle + radius * ax, row = middle - radius * ay;
    const bend = Math.atan2(ay * bx - ax * by, 1 - ax * bx - ay * by); // rows count downwards
    const chords = Math.ceil(Math.sqrt((chord * Math.abs(bend)) / (4 * ARC_TOLERANCE)));
    if (chords <= 1) {
      this.line(column, row, column + dx, row + dy, color, opacity, width);
      return chord;
    }
    const half = bend / chords, share = Math.sin(half) / Math.sin(bend);
    const along = share * Math.cos(bend - half), across = share * Math.sin(bend - half);
    const cos = Math.cos(2 * half), sin = Math.sin(2 * half);
    let stepX = along * dx - across * dy, stepY = across * dx + along * dy;
    for (let k = 0; k < chords; k++) {
      this.line(column, row, column + stepX, row + stepY, color, opacity, width);
      column += stepX;
      row += stepY;
      const turnedX = cos * stepX + sin * stepY;
      stepY = cos * stepY - sin * stepX;
      stepX = turnedX;
    }
    return chord * share * chords;
  }

  /** Walk along the longer axis, and share each step's ink between the nearest pixels. */
  line(x0, y0, x1, y1, color, opacity, width) {
    const { pixels, side } = this;
    const steep = Math.abs(y1 - y0) > Math.abs(x1 - x0);
    const from = steep ? y0 : x0, to = steep ? y1 : x1;
    const slope = (steep ? x1 - x0 : y1 - y0) / (to - from);
    const stride = steep ? side : 1, crossStride = steep ? 1 : side;
    const ink = Math.min(1, opacity * Math.sqrt(1 + slope * slope));
    const first = Math.ceil(Math.min(from, to)) | 0, end = Math.ceil(Math.max(from, to)) | 0;
    let across = (steep ? x0 : y0) + slope * (first - from) - (width - 1) / 2;
    for (let i = first; i < end; i++, across += slope) {
      const j = across | 0, at = i * stride + j * crossStride, second = (across - j) * ink;
      blend(pixels, at, color, ink - second);
      for (let k = 1; k < width; k++) blend(pixels, at + k * crossStride, color, ink);
      blend(pixels, at + width * crossStride, color, second);
    }
  }
}
