// A canvas that fills a scrolling box and draws only what is in view.

class Surface {
  #queued = false;
  #colors = new Map();

  /** Subclasses define paint(pen), describe(point) for the tooltip, and key(event). */
  constructor(box, app) {
    this.box = box;
    this.app = app;
    this.canvas = element("canvas");
    this.content = element("div", this.canvas);
    this.pen = this.canvas.getContext("2d");
    box.append(this.content);
    new ResizeObserver(() => this.redraw()).observe(box);
    box.onscroll = () => this.redraw();
    box.onkeydown = (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.key(event)) event.preventDefault();
    };
    this.canvas.addEventListener("mousemove", (event) => showTooltip(event, this.describe(this.point(event))));
    this.canvas.addEventListener("mouseleave", (event) => showTooltip(event, this.describe({ x: -1, y: -1 })));
  }

  /** In the content's coordinates. @param {MouseEvent} event */
  point(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top + this.box.scrollTop };
  }

  /** @param {string} name of a theme's colour */
  color(name) {
    if (!this.#colors.has(name)) this.#colors.set(name, getComputedStyle(this.box).getPropertyValue(`--${name}`));
    return this.#colors.get(name);
  }

  setContentHeight(height) {
    this.content.style.height = `max(100%, ${height}px)`;
  }

  reveal(top, bottom) {
    this.box.scrollTop = clamp(this.box.scrollTop, bottom - this.box.clientHeight, top);
  }

  redraw() {
    if (this.#queued) return;
    this.#queued = true;
    requestAnimationFrame(() => {
      this.#queued = false;
      this.#colors.clear();
      this.width = this.box.clientWidth;
      this.height = this.box.clientHeight;
      this.top = this.box.scrollTop;
      this.canvas.width = Math.round(this.width * devicePixelRatio);
      this.canvas.height = Math.round(this.height * devicePixelRatio);
      Object.assign(this.canvas.style, { width: `${this.width}px`, height: `${this.height}px` });
      this.pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, -Math.round(this.top * devicePixelRatio));
      this.pen.textBaseline = "middle";
      this.font(12);
      if (this.width) this.paint(this.pen);
    });
  }

  font(size, weight = 400) {
    this.pen.font = `${weight} ${size}px system-ui, sans-serif`;
  }

  fill(color, x, y, width, height, radius = 0) {
    this.pen.fillStyle = this.color(color);
    if (!radius || width < 4) return this.pen.fillRect(x, y, width, height);
    this.pen.beginPath();
    this.pen.roundRect(x, y, width, height, radius);
    this.pen.fill();
  }

  outline(color, x, y, width, height) {
    this.pen.strokeStyle = this.color(color);
    this.pen.lineWidth = 1.5;
    this.pen.strokeRect(x + 0.5, y + 0.5, Math.max(width - 1, 1), height - 1);
  }

  /** Writes as much of `text` as fits, and returns the width that it took. */
  write(color, text, x, y, room = Infinity) {
    if (room < 22) return room;
    let kept = Math.min(text.length, Math.ceil(room / 2));
    let width = this.pen.measureText((text = text.slice(0, kept))).width;
    while (width > room && kept > 1) {
      kept = Math.max(1, Math.min(kept - 1, Math.floor((kept * room) / width)));
      width = this.pen.measureText((text = `${text.slice(0, kept)}…`)).width;
    }
    this.pen.fillStyle = this.color(color);
    this.pen.fillText(text, x, y);
    return width;
  }
}
