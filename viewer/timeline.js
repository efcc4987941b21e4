// The timeline: a ruler, the tracks, flow arrows, and the selection made on them.

const RULER_HEIGHT = 22;
const MOST_ARROWS = 120; // beyond this, only the flows of the marker in hand are drawn

class Timeline extends Surface {
  tracks = [];
  hovered = null;
  drag = null;
  #markerColors = new Interner();

  constructor(box, app) {
    super(box, app);
    const { processes, threads, counters, duration: end } = app.profile;
    [this.from, this.to] = [0, (this.end = Math.max(end, 1))];
    const ownThreads = processes.map(() => []);
    const ownCounters = processes.map(() => []);
    for (const thread of threads) ownThreads[thread.process].push(thread);
    for (const counter of counters) if (counter.time.length) ownCounters[counter.process].push(counter);
    processes.forEach((process, i) => {
      if (!ownThreads[i].length) return;
      this.tracks.push(new ProcessTrack(this, process, ownThreads[i]));
      for (const thread of ownThreads[i]) this.tracks.push(new ThreadTrack(this, thread));
      for (const counter of ownCounters[i]) this.tracks.push(new CounterTrack(this, counter));
    });
    for (const marker of app.profile.markers) this.markerColor(marker);
    this.stackTracks();
    this.listen();
  }

  stackTracks() {
    const height = this.tracks.reduce((y, track) => (track.y = y) + track.height, RULER_HEIGHT);
    this.setContentHeight(height);
    this.box.style.setProperty("--content", `${height}px`);
    this.redraw();
  }

  toggleFold(track) {
    track.fold(!track.folded);
    this.stackTracks();
  }

  get span() {
    return Math.max(1, this.width - GUTTER);
  }

  get pixel() {
    return (this.to - this.from) / this.span;
  }

  xOf(time) {
    return GUTTER + (time - this.from) / this.pixel;
  }

  timeOf(x) {
    return clamp(this.from + (x - GUTTER) * this.pixel, this.from, this.to);
  }

  markerColor({ name }) {
    if (name === "import" || name === "gc") return "other"; // cprof records these by itself
    return this.#markerColors.items[this.#markerColors.number(name, (number) => `marker-${number % 6}`)];
  }

  // ---- Painting

  paint(pen) {
    const shown = this.tracks.filter(({ y, height }) => y + height > this.top && y < this.top + this.height);
    for (const track of shown) {
      track.paint(pen);
      this.fill("line", 0, track.y + track.height - 1, this.width, 1);
    }
    this.paintSelection();
    this.paintFlows(pen);
    for (const track of shown) {
      if (track instanceof ProcessTrack) continue;
      this.fill("page", 0, track.y, GUTTER, track.height - 1);
      this.fill("line", GUTTER - 1, track.y, 1, track.height);
      track.paintName();
    }
    this.paintRuler();
  }

  paintRuler() {
    const { top } = this;
    this.fill("page", 0, top, this.width, RULER_HEIGHT);
    this.fill("line", 0, top + RULER_HEIGHT - 1, this.width, 1);
    this.font(11);
    const zoomed = this.to - this.from < this.end;
    this.write("muted", zoomed ? "Press 0 to zoom out" : "Drag to select, Z to zoom", 12, top + 11, GUTTER - 16);
    const range = this.drag?.range ?? this.app.state.range;
    if (range) {
      const [left, right] = range.map((time) => clamp(this.xOf(time), GUTTER, this.width));
      this.fill("accent", left, top + RULER_HEIGHT - 3, right - left, 3);
    }
    const least = 90 * this.pixel;
    const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((size) => size >= least);
    for (let tick = Math.ceil(this.from / step); tick * step <= this.to; tick++) {
      const x = Math.round(this.xOf(tick * step));
      this.fill("line", x - 1, top + 4, 1, RULER_HEIGHT - 4);
      this.write("muted", instant(tick * step, step), x + 4, top + 11);
    }
  }

  paintSelection() {
    const { marker } = this.app.state;
    const range = this.drag?.range ?? this.app.state.range;
    if (range) {
      const [left, right] = range.map((time) => clamp(this.xOf(time), GUTTER, this.width));
      this.fill("veil", GUTTER, this.top, left - GUTTER, this.height);
      this.fill("veil", right, this.top, this.width - right, this.height);
      for (const x of [left, right]) this.fill("accent", x - 0.5, this.top, 1, this.height);
    }
    if (marker) {
      const pad = marker.isSpan ? 0 : 6;
      const [left, right] = [marker.start, marker.end].map((time) => clamp(this.xOf(time), 0, this.width + 9));
      this.outline("text", left - pad, marker.track.markerTop(marker), right - left + 2 * pad, MARKER_HEIGHT - 1);
    }
  }

  paintFlows(pen) {
    const { flows } = this.app.profile;
    const links = (members) => members.slice(1).map((next, i) => [members[i], next]);
    const inView = [];
    for (const members of flows.values()) {
      if (inView.length > MOST_ARROWS) break;
      if (members[0].start > this.to || members.at(-1).start < this.from) continue;
      for (const link of links(members)) if (this.deservesArrow(...link)) inView.push(link);
    }
    pen.strokeStyle = pen.fillStyle = this.color("flow");
    Object.assign(pen, { globalAlpha: 0.35, lineWidth: 1 });
    if (inView.length <= MOST_ARROWS) for (const link of inView) this.paintArrow(pen, ...link);
    Object.assign(pen, { globalAlpha: 1, lineWidth: 1.6 });
    for (const flow of new Set([this.hovered, this.app.state.marker].flatMap((marker) => marker?.flows ?? [])))
      for (const link of links(flows.get(flow))) this.paintArrow(pen, ...link);
  }

  /** cprof's own flows between the tasks of one thread would bury its markers. */
  deservesArrow(source, target) {
    if (source.category === "handover" && source.thread === target.thread) return false;
    return source.start <= this.to && target.start >= this.from;
  }

  paintArrow(pen, source, target) {
    const place = (marker, time) => [
      clamp(this.xOf(time), -1e4, 1e4),
      marker.track.markerTop(marker) + MARKER_HEIGHT / 2,
    ];
    const [x0, y0] = place(source, Math.min(source.end, target.start));
    const [x1, y1] = place(target, target.start);
    const bend = clamp((x1 - x0) / 2, 14, 80);
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.bezierCurveTo(x0 + bend, y0, x1 - bend - 5, y1, x1 - 5, y1);
    pen.stroke();
    pen.beginPath();
    for (const [dx, dy] of [
      [0, 0],
      [-6, -3.5],
      [-6, 3.5],
    ])
      pen.lineTo(x1 + dx, y1 + dy);
    pen.fill();
  }

  // ---- The pointer

  trackAt({ y }) {
    return y < this.top + RULER_HEIGHT ? null : this.tracks.find((track) => y < track.y + track.height);
  }

  describe(point) {
    if (this.drag?.range) return [element("strong", duration(this.drag.range[1] - this.drag.range[0]))];
    const track = this.trackAt(point);
    const marker = track?.markerAt?.(point) ?? null;
    if (marker !== this.hovered) this.redraw();
    this.hovered = marker;
    this.canvas.style.cursor = marker || point.x < GUTTER ? "pointer" : "crosshair";
    return marker ? [element("strong", marker.name), definitions(markerFacts(marker))] : track?.describe(point);
  }

  listen() {
    const { canvas } = this;
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      this.drag = this.point(event);
    };
    canvas.onpointermove = (event) => {
      const { x } = this.point(event);
      if (!this.drag || this.drag.x < GUTTER || (!this.drag.range && Math.abs(x - this.drag.x) < 4)) return;
      this.drag.range = [this.timeOf(Math.min(x, this.drag.x)), this.timeOf(Math.max(x, this.drag.x))];
      this.redraw();
    };
    canvas.onpointerup = (event) => {
      const { drag } = this;
      this.drag = null;
      if (drag?.range) this.app.selectRange(drag.range);
      else if (drag) this.click(drag, event.ctrlKey || event.metaKey || event.shiftKey);
    };
    canvas.onpointercancel = () => (this.drag = null);
    canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
  }

  click(point, adding) {
    const track = this.trackAt(point);
    const marker = track?.markerAt?.(point);
    if (marker) return this.app.selectMarker(marker);
    if (track?.isFoldControl?.(point)) return this.toggleFold(track);
    if (point.x >= GUTTER || !track?.threads) return this.app.selectRange(null);
    const chosen = this.app.state.threads;
    const others = chosen.filter((thread) => !track.threads.includes(thread));
    const wasChosen = chosen.length - others.length === track.threads.length && (adding || !others.length);
    this.app.update({ marker: null, threads: [...(adding ? others : []), ...(wasChosen ? [] : track.threads)] });
  }

  wheel(event) {
    const sideways = event.shiftKey
      ? event.deltaX || event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX;
    if (event.ctrlKey || event.metaKey)
      this.zoomBy(Math.exp(clamp(event.deltaY, -40, 40) / 120), this.timeOf(this.point(event).x));
    else if (sideways) this.pan(sideways * this.pixel);
    else return;
    event.preventDefault();
  }

  // ---- The view

  show(from, to) {
    const length = clamp(to - from, Math.min(1, this.end), this.end);
    this.from = clamp(from, 0, this.end - length);
    this.to = this.from + length;
    this.redraw();
  }

  pan(time) {
    this.show(this.from + time, this.to + time);
  }

  zoomBy(factor, center = (this.from + this.to) / 2) {
    if (factor < 1 && this.to - this.from <= 1) return;
    this.show(center - (center - this.from) * factor, center + (this.to - center) * factor);
  }

  zoomTo([from, to], margin = 0.05) {
    this.show(from - (to - from) * margin, to + (to - from) * margin);
  }

  /** Scrolls and zooms as far as it takes to see the marker. */
  bringIntoView(marker) {
    if (marker.row < 0) this.toggleFold(marker.track);
    const length = marker.end - marker.start;
    if (length && (length < 3 * this.pixel || length > this.to - this.from)) this.zoomTo([marker.start, marker.end], 4);
    else if (marker.start < this.from || marker.end > this.to)
      this.pan((marker.start + marker.end - this.from - this.to) / 2);
    const top = marker.track.markerTop(marker);
    this.reveal(top - RULER_HEIGHT - ACTIVITY_HEIGHT, top + MARKER_HEIGHT + 2);
  }

  stepThread(step) {
    const tracks = this.tracks.filter((track) => track instanceof ThreadTrack);
    const at = tracks.findIndex((track) => track.thread === this.app.state.threads[0]);
    const track = tracks[Math.min(at + step, tracks.length - 1)];
    if (track) this.reveal(track.y - RULER_HEIGHT, track.y + track.height);
    this.app.update({ marker: null, threads: track?.threads ?? [] });
  }

  stepMarker(step) {
    const { profile, state, matching } = this.app;
    const markers = profile.markers.filter(
      (marker) => marker === state.marker || !matching || this.app.matches(marker.name, marker.label),
    );
    const next = state.marker
      ? markers[markers.indexOf(state.marker) + step]
      : markers.find((marker) => marker.end >= this.from);
    if (next) this.app.selectMarker(next, { reveal: true });
  }

  key({ key }) {
    const action = {
      ArrowLeft: () => this.pan((this.from - this.to) / 5),
      ArrowRight: () => this.pan((this.to - this.from) / 5),
      ArrowUp: () => this.stepThread(-1),
      ArrowDown: () => this.stepThread(1),
      Enter: () => this.app.selectRange([this.from, this.to]),
    }[key];
    action?.();
    return Boolean(action);
  }
}
