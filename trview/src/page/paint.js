// Draws bars on a canvas, for the timeline and the flame graph.

const ROW = 17;

/** @type {Record<string, string>} What the legend calls each look, in its order. */
const LOOKS = {
  band: "calls too short to draw",
  sys: "system call",
  blocked: "blocked",
  preempted: "preempted",
  fault: "page fault",
  wait: "waiting for tracex",
  gap: "overwritten",
  lost: "events lost",
  paused: "recording paused",
  unknown: "callers may be missing",
};

/** @type {Record<string, [string, string]>} The colour and the hatching of each look that isn't plain. */
const HATCHED = {
  band: ["band", "/"],
  blocked: ["blocked", "-"],
  preempted: ["preempted", "-"],
  wait: ["wait", "/\\"],
  gap: ["wait", "\\"],
  lost: ["lost", "/\\"],
  paused: ["wait", "|"],
  unknown: ["card", "\\"],
};

/** @type {Map<string, string | CanvasPattern>} The theme's colours and patterns, and the colours of names. */
const paints = new Map();

/** @param {string} key @param {() => string | CanvasPattern} mix */
function paintFor(key, mix) {
  const paint = paints.get(key) ?? mix();
  paints.set(key, paint);
  return paint;
}

/** @param {string} name */
const color = (name) => paintFor(`--${name}`, () => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim());

/** @param {string} look @param {string | CanvasPattern} [ground] */
function hatching(look, ground = color(HATCHED[look][0])) {
  return paintFor(`${look} on ${ground}`, () => {
    const tile = make("canvas", { width: 6, height: 6 });
    const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
    [pen.fillStyle, pen.strokeStyle] = [ground, color("hatch")];
    pen.fillRect(0, 0, 6, 6);
    const lines = { "/": "M0 6L6 0", "\\": "M0 0L6 6", "-": "M0 .5H6M0 3.5H6", "|": "M.5 0V6" };
    for (const [sign, path] of Object.entries(lines)) if (HATCHED[look][1].includes(sign)) pen.stroke(new Path2D(path));
    return /** @type {CanvasPattern} */ (pen.createPattern(tile, "repeat"));
  });
}

/** @param {string} look */
const paintOfLook = (look) => (HATCHED[look] ? hatching(look) : color(look));

/**
 * An ordinary function has a warm colour of its own, and the chosen one has the accent.
 * @param {number} fn
 */
function paintOf(fn) {
  const [name, , look] = nameOf(fn);
  if (look) return paintOfLook(look === "mixed" ? "band" : look);
  if (fn === view.fn) return color("accent");
  return paintFor(`name ${name}`, () => {
    let hash = 7;
    for (const letter of name) hash = Math.imul(hash ^ letter.charCodeAt(0), 0x01000193);
    return `hsl(${Number(color("bar-hue")) + ((hash >>> 8) % 46)} ${color("bar-tone")})`;
  });
}

/** A canvas for one frame, in CSS pixels. */
class Easel {
  /** @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
  constructor(canvas, width, height) {
    // No browser takes a canvas of any height.
    const scale = Math.min(devicePixelRatio, 16_000 / height);
    const [across, down] = [Math.round(width * scale), Math.round(height * scale)];
    if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
    [canvas.style.width, canvas.style.height] = [`${width}px`, `${height}px`];
    this.width = width;
    this.scale = scale;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.pen.setTransform(scale, 0, 0, scale, 0, 0);
    this.pen.clearRect(0, 0, width, height);
    this.pen.font = '11px ui-monospace, "DejaVu Sans Mono", monospace';
    this.pen.textBaseline = "middle";
    this.letter = this.pen.measureText("m").width;
  }

  /**
   * A box at least a pixel wide, with sharp edges.
   * @param {string | CanvasPattern} paint @param {number} left @param {number} right @param {number} y @param {number} height
   */
  box(paint, left, right, y, height) {
    /** @param {number} x */
    const snap = (x) => Math.round(clamp(x, -4, this.width + 4) * this.scale) / this.scale;
    this.pen.fillStyle = paint;
    this.pen.fillRect(snap(left), y, Math.max(snap(right) - snap(left), 1), height);
  }

  /** @param {string} text @param {number} x @param {number} middle @param {string} ink */
  write(text, x, middle, ink) {
    this.pen.fillStyle = color(ink);
    this.pen.fillText(text, x, middle + 0.5);
  }

  /**
   * A name in the visible part of a bar, and then `extra` if there is room.
   * @param {string} name @param {string} extra @param {number} left @param {number} right @param {number} y @param {string} ink
   */
  label(name, extra, left, right, y, ink) {
    const x = Math.max(left, 0) + 4;
    const letters = Math.floor((Math.min(right, this.width) - x - 2) / this.letter);
    if (letters < 3) return;
    this.write(fitName(name, letters), x, y + (ROW - 1) / 2, ink);
    if (name.length + 1 + extra.length > letters) return;
    this.pen.globalAlpha = 0.7;
    this.write(extra, x + (name.length + 1) * this.letter, y + (ROW - 1) / 2, ink);
    this.pen.globalAlpha = 1;
  }

  /** @param {number} fn @param {?number} time @param {number} left @param {number} right @param {number} y */
  call(fn, time, left, right, y) {
    const [name, , look] = nameOf(fn);
    this.box(paintOf(fn), left, right - left > 4 ? right - 1 : right + Number(look === "fault") * 2, y, ROW - 1);
    if (right - left < 24) return;
    this.label(name, time === null ? "" : timeText(time), left, right, y, fn === view.fn && !look ? "on-accent" : "bar-text");
  }

  /**
   * Tears an edge, where a call goes on unseen.
   * @param {number} x @param {number} y @param {number} inwards
   */
  tear(x, y, inwards) {
    if (x < 0 || x > this.width) return;
    this.pen.fillStyle = color("card");
    this.pen.fill(new Path2D(`M${x} ${y}${`l${inwards} 2.67l${-inwards} 2.67`.repeat(3)}z`));
  }

  /** @param {number} left @param {number} right @param {number} y */
  outline(left, right, y) {
    const [from, to] = [Math.max(left, -4), Math.min(right, this.width + 4)];
    [this.pen.strokeStyle, this.pen.lineWidth] = [color("text"), 2];
    this.pen.strokeRect(from, y, Math.max(to - from - 1, 2), ROW - 1);
  }
}
