// The flame graph: callers on top, the heaviest callee first.

const FRAME_HEIGHT = 20;
const FLAME_MARGIN = 8;

class Flame extends Surface {
  boxes = [];

  constructor(box, app) {
    super(box, app);
    this.calls = app.profile.calls;
    this.canvas.onclick = (event) => {
      const hit = this.boxAt(this.point(event));
      if (hit) this.moveTo(hit.node, { zoom: hit.node });
    };
  }

  callees(node) {
    const { total } = this.app.summary.nodes;
    const children = this.calls.nodes.children(node).filter((child) => total[child] > 0);
    return children.sort((a, b) => total[b] - total[a]);
  }

  layOut() {
    const { total } = this.app.summary.nodes;
    const { parent, depth } = this.calls.nodes;
    const zoom = total[this.app.state.zoom] ? this.app.state.zoom : 0;
    const width = this.width - 2 * FLAME_MARGIN;
    const place = (node, x, size) => ({ node, x, y: FLAME_MARGIN + depth[node] * FRAME_HEIGHT, width: size });
    const boxes = total[zoom] ? [place(zoom, FLAME_MARGIN, width)] : [];
    for (let { node, x } of boxes) {
      for (const callee of this.callees(node)) {
        const size = (width * total[callee]) / total[zoom];
        if (size < 0.4) break;
        boxes.push(place(callee, x, size));
        x += size;
      }
    }
    this.setContentHeight((boxes.at(-1)?.y ?? 0) + FRAME_HEIGHT + FLAME_MARGIN);
    for (let node = zoom; node;) boxes.push({ ...place((node = parent[node]), FLAME_MARGIN, width), aboveZoom: true });
    this.boxes = boxes;
  }

  paint(pen) {
    this.layOut();
    if (!this.boxes.length) this.write("muted", "No samples here.", 14, 22);
    for (const box of this.boxes)
      if (box.y + FRAME_HEIGHT > this.top && box.y < this.top + this.height) this.paintBox(pen, box);
  }

  paintBox(pen, { node, x, y, width, aboveZoom }) {
    const { state, summary, matching, before } = this.app;
    const callee = node ? this.calls.functionAt(node) : null;
    const faded = aboveZoom || (matching && !(callee && matching[callee.id]));
    const shape = [x, y, width > 2 ? width - 1 : width, FRAME_HEIGHT - 1, 3];
    pen.globalAlpha = faded ? 0.25 : 1;
    const color = callee?.isScript && !callee.isOwn ? `${callee.kind}-library` : (callee?.kind ?? "other");
    this.fill(before ? "same" : color, ...shape);
    if (before) {
      const now = summary.nodes.total[node];
      const shift = (now - before[node]) / Math.max(now, before[node]);
      pen.globalAlpha *= Math.min(1, Math.abs(shift) * 1.6);
      this.fill(shift > 0 ? "slower" : "faster", ...shape);
    }
    pen.globalAlpha = 1;
    const ink = faded ? "muted" : "on-frame";
    const middle = y + FRAME_HEIGHT / 2;
    const used = this.write(ink, callee?.name ?? "all", x + 5, middle, width - 9);
    if (width - used > 75) {
      const time = summary.nodes.total[node];
      pen.globalAlpha = 0.62;
      this.write(ink, before ? change(time - before[node]) : duration(time), x + used + 12, middle);
      pen.globalAlpha = 1;
    }
    if (state.node ? node === state.node : callee && callee === state.function)
      this.outline("text", x, y, shape[2], FRAME_HEIGHT - 1);
  }

  boxAt({ x, y }) {
    return this.boxes.find((box) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + FRAME_HEIGHT);
  }

  describe(point) {
    const hit = this.boxAt(point);
    this.canvas.style.cursor = hit ? "pointer" : "";
    if (!hit) return null;
    const { summary, before } = this.app;
    const callee = hit.node ? this.calls.functionAt(hit.node) : { name: "all", kind: "other" };
    const { self, total } = summary.nodes;
    const part = (time) => `${duration(time)}  ${percent(time, summary.total)}`;
    return [
      element("strong", swatch(callee.kind), callee.name),
      element("div.muted", callee.file, callee.line > 0 && `:${callee.line}`),
      definitions([
        ["Total", part(total[hit.node])],
        ["Self", part(self[hit.node])],
        before && ["Baseline", duration(before[hit.node])],
      ]),
    ];
  }

  moveTo(node, changes = {}) {
    const y = FLAME_MARGIN + this.calls.nodes.depth[node] * FRAME_HEIGHT;
    this.reveal(y - FRAME_HEIGHT, y + 2 * FRAME_HEIGHT);
    this.app.update({ node, function: node ? this.calls.functionAt(node) : null, ...changes });
  }

  key({ key }) {
    const { node, zoom } = this.app.state;
    const { parent } = this.calls.nodes;
    const siblings = node ? this.callees(parent[node]) : [];
    const target = {
      ArrowUp: parent[node],
      ArrowDown: this.callees(node)[0] ?? node,
      ArrowLeft: siblings[siblings.indexOf(node) - 1] ?? node,
      ArrowRight: siblings[siblings.indexOf(node) + 1] ?? node,
    }[key];
    if (target !== undefined) this.moveTo(target, zoom && node === zoom && key !== "ArrowDown" ? { zoom: target } : {});
    else if (key === "Enter") this.app.update({ zoom: node });
    else if (key === "Backspace") this.app.update({ zoom: parent[zoom] });
    else return false;
    return true;
  }
}
