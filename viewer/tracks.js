// The rows of the timeline. Each has a `y` and a `height`, paints itself, and says what is under the pointer.

const GUTTER = 190; // the width of the names on the left
const ACTIVITY_HEIGHT = 28;
const MARKER_HEIGHT = 16;
const FOLDED_DEPTH = 3; // rows of nested spans, until a track is unfolded
const FOLDED_LANES = 8; // rows of overlapping spans, likewise
const UNFOLDED_ROWS = 60; // of each; further ones share rows

class ProcessTrack {
  height = 22;

  constructor(timeline, process, threads) {
    Object.assign(this, { timeline, process, threads });
  }

  paint() {
    const { timeline, y } = this;
    timeline.fill("panel", 0, y, timeline.width, this.height);
    timeline.font(12, 600);
    const used = timeline.write("text", this.process.name, 12, y + 12, timeline.width / 2);
    timeline.font(11);
    timeline.write("muted", `pid ${this.process.pid}`, used + 20, y + 12);
  }

  paintName() {}

  describe() {
    return this.process.command ? [element("div", this.process.command)] : null;
  }
}

class ThreadTrack {
  constructor(timeline, thread) {
    Object.assign(this, { timeline, thread, threads: [thread] });
    this.depth = thread.markers.reduce((most, { lane, depth = 0 }) => Math.max(most, lane ? 0 : depth + 1), 0);
    this.lanes = thread.markers.reduce((most, { lane = 0 }) => Math.max(most, lane), 0);
    this.foldable = this.depth > FOLDED_DEPTH || this.lanes > FOLDED_LANES;
    this.fold(true);
  }

  /** Gives each marker its row, or -1 if it is folded away. */
  fold(folded) {
    const nested = Math.min(this.depth, folded ? FOLDED_DEPTH : UNFOLDED_ROWS);
    const overlapping = Math.min(this.lanes, folded ? FOLDED_LANES : UNFOLDED_ROWS);
    for (const marker of this.thread.markers) {
      const { lane, depth = 0 } = marker;
      marker.track = this;
      if (folded && (lane ? lane > overlapping : depth >= nested)) marker.row = -1;
      else marker.row = lane ? nested + ((lane - 1) % overlapping) : Math.min(depth, nested - 1);
    }
    this.folded = folded;
    this.markerRows = nested + overlapping;
    this.height = ACTIVITY_HEIGHT + this.markerRows * MARKER_HEIGHT + (this.markerRows ? 3 : 1);
  }

  isFoldControl({ x, y }) {
    return this.foldable && x < GUTTER && y >= this.y + ACTIVITY_HEIGHT && y < this.y + ACTIVITY_HEIGHT + MARKER_HEIGHT;
  }

  /** For each pixel, the share of its time that was sampled, spent waiting for the GIL, and on CPU in each language. */
  activity() {
    const { from, to, span } = this.timeline;
    const key = `${from} ${to} ${span}`;
    if (this.cached?.key === key) return this.cached;
    const { start, end, wall, cpu, stack, state } = this.thread.rows;
    const { functions, functionOfStack } = this.timeline.app.profile.calls;
    const bins = Object.fromEntries(["sampled", "gil", ...KINDS].map((name) => [name, new Float32Array(span)]));
    const scale = span / (to - from);
    for (let i = 0; i < start.length; i++) {
      const left = Math.max(0, (start[i] - from) * scale);
      const right = Math.min(span, (end[i] - from) * scale + (this.thread.tasks ? 1 : 0));
      if (left >= right || !wall[i]) continue;
      const language = bins[functions[functionOfStack[stack[i]]].kind];
      for (let x = Math.floor(left); x < right; x++) {
        const part = Math.min(right, x + 1) - Math.max(left, x);
        bins.sampled[x] += part;
        language[x] += (part * cpu[i]) / wall[i];
        if (state[i] === WAITING_FOR_GIL) bins.gil[x] += part * Math.max(0, 1 - cpu[i] / wall[i]);
      }
    }
    return (this.cached = { key, ...bins });
  }

  paint(pen) {
    const { timeline } = this;
    const bins = this.activity();
    const full = ACTIVITY_HEIGHT - 5;
    const base = this.y + ACTIVITY_HEIGHT - 1;
    const reached = new Float32Array(timeline.span);
    for (const layer of [...KINDS, "gil"]) {
      pen.fillStyle = timeline.color(layer);
      bins[layer].forEach((share, x) => {
        const height = Math.min(share * full, full - reached[x]);
        if (height > 0) pen.fillRect(GUTTER + x, base - (reached[x] += height), 1, height);
      });
    }
    pen.fillStyle = timeline.color("waiting");
    bins.sampled.forEach(
      (share, x) => share > 0 && reached[x] < 3 && pen.fillRect(GUTTER + x, base - 3, 1, 3 - reached[x]),
    );
    this.paintMarkers(pen);
  }

  markerTop(marker) {
    return this.y + ACTIVITY_HEIGHT + (marker.row < 0 ? this.markerRows - 1 : marker.row) * MARKER_HEIGHT + 1;
  }

  paintMarkers(pen) {
    const { timeline } = this;
    const painted = new Array(this.markerRows).fill(-Infinity);
    timeline.font(11);
    for (const marker of this.thread.markers) {
      if (marker.start > timeline.to) break;
      if (marker.end < timeline.from || marker.row < 0) continue;
      const left = Math.max(GUTTER - 4, timeline.xOf(marker.start));
      const right = Math.min(timeline.width + 4, timeline.xOf(marker.end));
      const faded = timeline.app.matching && !timeline.app.matches(marker.name, marker.label);
      if (right - left < 1 && Math.abs(right - painted[marker.row]) < (marker.isSpan ? 0.7 : 2)) continue;
      if (!faded) painted[marker.row] = right;
      const top = this.markerTop(marker);
      const color = marker.failed ? "slower" : timeline.markerColor(marker);
      pen.globalAlpha = faded ? 0.2 : 1;
      if (marker.isSpan) {
        timeline.fill(color, left, top, Math.max(1, right - left - 0.6), MARKER_HEIGHT - 1, 3);
        const start = Math.max(left, GUTTER) + 4;
        const label = marker.label ? `${marker.name}  ${marker.label}` : marker.name;
        timeline.write("on-frame", label, start, top + MARKER_HEIGHT / 2, right - start - 4);
      } else {
        paintDiamond(pen, timeline.color(color), timeline.color("muted"), left, top + MARKER_HEIGHT / 2);
      }
    }
    pen.globalAlpha = 1;
  }

  paintName() {
    const { timeline, thread, y } = this;
    const chosen = timeline.app.state.threads.includes(thread);
    if (chosen) timeline.fill("tint", 0, y, GUTTER, this.height - 1);
    const used = paintFigure(timeline, thread.tasks ? "tasks" : thread.cpu ? duration(thread.cpu) : "", y);
    const more = this.depth + this.lanes - this.markerRows;
    const control = this.folded ? `▸ ${count(more)} more row${more > 1 ? "s" : ""}` : "▾ fewer rows";
    if (this.foldable) timeline.write("accent", control, 20, y + ACTIVITY_HEIGHT + 9);
    timeline.font(12, chosen ? 600 : 400);
    timeline.write(chosen ? "accent" : "text", thread.name || `thread ${thread.tid}`, 20, y + 15, GUTTER - 36 - used);
  }

  /** The marker nearest to the point in its row, and of those the shortest. */
  markerAt({ x, y }) {
    const row = Math.floor((y - this.y - ACTIVITY_HEIGHT) / MARKER_HEIGHT);
    let [best, bestDistance] = [null, 4];
    for (const marker of x >= GUTTER && row >= 0 ? this.thread.markers : []) {
      if (marker.row !== row) continue;
      const distance = Math.max(0, this.timeline.xOf(marker.start) - x, x - this.timeline.xOf(marker.end));
      if (
        distance < bestDistance ||
        (best && distance === bestDistance && marker.end - marker.start < best.end - best.start)
      )
        [best, bestDistance] = [marker, distance];
    }
    return best;
  }

  describe({ x, y }) {
    const { thread, timeline } = this;
    const heading = element("strong", thread.name);
    if (thread.tasks)
      return [
        heading,
        element("div", `Awaited ${duration(thread.wall)}, summed over tasks. Click the name to see where.`),
      ];
    if (x < GUTTER) {
      const cpu = thread.cpu === undefined ? "not available" : duration(thread.cpu);
      return [
        heading,
        definitions([
          ["Id", `${thread.tid}`],
          ["Wall", duration(thread.wall)],
          ["CPU", cpu],
        ]),
      ];
    }
    const time = timeline.timeOf(x);
    const { start, end, stack, state } = thread.rows;
    const row = y < this.y + ACTIVITY_HEIGHT ? start.findIndex((from, i) => from <= time && time < end[i]) : -1;
    if (row < 0) return null;
    const doing = ["running", "holding the GIL", "waiting", "waiting for the GIL"][state[row]];
    heading.append(element("span.muted", ` ${doing} at ${instant(time, timeline.pixel)}`));
    return [heading, stackList(timeline.app.profile.calls.trace(stack[row]))];
  }
}

class CounterTrack {
  height = 30;

  constructor(timeline, counter) {
    Object.assign(this, { timeline, counter });
    this.least = counter.value.reduce((a, b) => Math.min(a, b), 0);
    this.most = counter.value.reduce((a, b) => Math.max(a, b), 0);
  }

  paint(pen) {
    const { timeline, counter } = this;
    const yOf = (value) =>
      this.y + this.height - 3 - ((value - this.least) / (this.most - this.least || 1)) * (this.height - 7);
    const xOf = (time) => clamp(timeline.xOf(time), GUTTER - 2, timeline.width + 2);
    pen.beginPath();
    pen.moveTo(xOf(counter.time[0]), yOf(0));
    counter.time.forEach((time, i) => {
      const next = counter.time[i + 1] ?? timeline.app.profile.duration;
      if (next < timeline.from || time > timeline.to) return;
      pen.lineTo(xOf(time), yOf(counter.value[i]));
      pen.lineTo(xOf(next), yOf(counter.value[i]));
    });
    pen.strokeStyle = pen.fillStyle = timeline.color("counter");
    pen.lineWidth = 1;
    pen.stroke();
    pen.lineTo(xOf(timeline.app.profile.duration), yOf(0));
    pen.globalAlpha = 0.18;
    pen.fill();
    pen.globalAlpha = 1;
  }

  paintName() {
    const used = paintFigure(this.timeline, this.most.toLocaleString("en-US", { notation: "compact" }), this.y);
    this.timeline.font(12);
    this.timeline.write("counter", this.counter.name, 20, this.y + 15, GUTTER - 36 - used);
  }

  describe({ x }) {
    const { name, time, value } = this.counter;
    const at = x < GUTTER ? -1 : time.findLastIndex((when) => when <= this.timeline.timeOf(x));
    return [element("strong", name), definitions([at >= 0 && ["Value", count(value[at])], ["Peak", count(this.most)]])];
  }
}

/** Writes a figure at the right of a track's name, and returns its width. */
function paintFigure(timeline, text, y) {
  timeline.font(11);
  timeline.pen.textAlign = "right";
  const width = timeline.write("muted", text, GUTTER - 8, y + 15);
  timeline.pen.textAlign = "left";
  return width;
}

function paintDiamond(pen, color, edge, x, y) {
  pen.beginPath();
  for (const [dx, dy] of [
    [0, -5],
    [4, 0],
    [0, 5],
    [-4, 0],
  ])
    pen.lineTo(x + dx, y + dy);
  pen.closePath();
  Object.assign(pen, { fillStyle: color, strokeStyle: edge, lineWidth: 0.75 });
  pen.fill();
  pen.stroke();
}

function stackList(functions, most = 12) {
  const line = (callee) =>
    element("div", swatch(callee.kind), callee.name, element("span.muted", ` ${origin(callee)}`));
  const rest = functions.length > most && element("div.muted", `and ${functions.length - most} callers`);
  return element("div", ...functions.slice(0, most).map(line), rest);
}
