// The page's state, its controls and its keys.

const LANGUAGE_NAMES = { python: "Python", lua: "Lua", native: "Native" };
const NOTHING_SELECTED = { range: null, threads: [], marker: null };
const NOTHING_CHOSEN = { function: null, line: null, node: 0, zoom: 0 };

class App {
  /** @param {Profile} profile @param {Profile|null} baseline */
  constructor(profile, baseline) {
    Object.assign(this, { profile, baseline });
    this.state = { ...NOTHING_SELECTED, ...NOTHING_CHOSEN, search: "", tab: "functions", foldNative: false };
    this.timeline = new Timeline(byId("timeline"), this);
    this.flame = new Flame(byId("flame"), this);
    this.table = new Table(byId("table"));
    this.hasGil = profile.threads.some((thread) => thread.totals.gil.some(Boolean));
    this.introduce();
    this.listen();
    this.update({ weight: profile.weight, diff: Boolean(baseline) });
  }

  /** A diff is of whole profiles, so it and a selection put an end to each other. */
  update = (changes) => {
    if (changes.diff) changes = { ...changes, ...NOTHING_SELECTED };
    if (changes.range || changes.threads?.length) changes = { ...changes, diff: false };
    const state = Object.assign(this.state, changes);
    const { calls } = this.profile;
    if ("foldNative" in changes)
      for (const shown of [this.profile, this.baseline]) shown?.calls.findNodes(!state.foldNative);
    if (["weight", "diff", "foldNative", ...Object.keys(NOTHING_SELECTED)].some((name) => name in changes)) {
      this.summary = this.profile.summarize(state.weight, state);
      this.before = state.diff ? calls.timesIn(this.baseline.calls, this.baseline.summarize(state.weight)) : null;
    }
    if ("search" in changes)
      this.matching = state.search ? Uint8Array.from(calls.functions, (f) => this.matches(f.name, f.file)) : null;
    this.showControls();
    this.showSelection();
    this.table.show(LISTINGS[state.diff && state.tab === "functions" ? "diff" : state.tab](this));
    showDetails(byId("details"), this);
    this.timeline.redraw();
    this.flame.redraw();
  };

  /** Whether the search is part of any of these texts. */
  matches(...texts) {
    return texts.some((text) => text?.toLowerCase().includes(this.state.search));
  }

  selectRange(range) {
    this.update({ range, marker: null, threads: this.state.marker?.isSpan ? [] : this.state.threads });
  }

  selectMarker(marker, { reveal = false } = {}) {
    const range = marker.isSpan ? [marker.start, marker.end] : null;
    this.update({ ...NOTHING_CHOSEN, marker, range, threads: range && !marker.id ? [marker.thread] : [] });
    if (reveal) this.timeline.bringIntoView(marker);
  }

  introduce() {
    const { profile } = this;
    profile.title ||= profile.processes[0]?.name ?? "";
    byId("title").textContent = profile.title.replace(/^\/\S*\//, "");
    byId("title").title = profile.title;
    document.title = profile.title ? `${profile.title} - cprof` : "cprof";
    const facts = [
      `${duration(profile.duration)} elapsed`,
      `${duration(profile.cpu)} CPU`,
      `${count(profile.samples)} samples`,
    ];
    if (profile.parked) facts.push(`${count(profile.parked)} parked thread${profile.parked > 1 ? "s" : ""} hidden`);
    byId("facts").textContent = byId("facts").title = facts.join(" · ");
    const problems = [...profile.problems, ...(this.baseline?.problems ?? []).map((text) => `Baseline: ${text}`)];
    const notes = [
      ...profile.thinning,
      ...(this.baseline?.thinning ?? []).map((text) => `Baseline: ${text}`),
      ...profile.notes,
    ];
    byId("notices").append(
      ...problems.map((text) => element("li.problem", text)),
      ...notes.map((text) => element("li", text)),
    );
    byId("diff").hidden = !this.baseline;
    if (!this.hasGil) document.querySelector("[data-weight=gil]").remove();
    if (!profile.spanStats.length && !profile.pageStats.length) document.querySelector("[data-tab=spans]").remove();
  }

  showControls() {
    const { state } = this;
    for (const name of ["weight", "tab"])
      for (const control of document.querySelectorAll(`[data-${name}]`))
        control.setAttribute("aria-pressed", control.dataset[name] === state[name]);
    byId("native").setAttribute("aria-pressed", state.foldNative);
    byId("diff").setAttribute("aria-pressed", state.diff);
    const used = new Set(this.profile.calls.functions.map((callee) => callee.kind));
    const languages = Object.entries(LANGUAGE_NAMES).filter(([kind]) => used.has(kind));
    byId("native").hidden = !used.has("native") || languages.length < 2;
    const legend = state.diff
      ? [
          ["slower", "Slower"],
          ["faster", "Faster"],
        ]
      : languages;
    byId("legend").replaceChildren(...legend.map(([color, name]) => element("span", swatch(color), name)));
  }

  showSelection() {
    const { state, summary, profile, matching } = this;
    const { range, threads, marker, zoom } = state;
    const estimated = range && profile.thinned;
    byId("total").textContent = `${estimated ? "about " : ""}${duration(summary.total)} ${WEIGHTS[state.weight].name}`;
    byId("total").title = `${count(Math.round(summary.total))} µs`;
    const chip = (label, changes) => button(`${label}  ×`, () => this.update(changes));
    const chips = [];
    if (state.diff) chips.push(chip(`${change(summary.total - this.before[0])} against the baseline`, { diff: false }));
    if (marker?.isSpan) chips.push(chip(`${marker.id ? "Page" : "Span"} ${marker.name}`, NOTHING_SELECTED));
    else if (range)
      chips.push(chip(range.map((time) => instant(time, (range[1] - range[0]) / 20)).join(" to "), { range: null }));
    if (threads.length)
      chips.push(
        chip(threads.length > 1 ? `${threads.length} threads` : threads[0].name, { threads: [], marker: null }),
      );
    if (zoom) chips.push(chip(`Zoom ${profile.calls.functionAt(zoom).name}`, { zoom: 0 }));
    byId("chips").replaceChildren(...chips);
    const matched = matching && profile.calls.timeUnder(matching, summary);
    byId("matches").textContent = matching ? `${duration(matched)} (${percent(matched, summary.total)}) matches` : "";
  }

  setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    this.timeline.redraw();
    this.flame.redraw();
  }

  listen() {
    for (const control of document.querySelectorAll("[data-weight], [data-tab]"))
      control.onclick = () => this.update({ ...control.dataset });
    byId("diff").onclick = () => this.update({ diff: !this.state.diff });
    byId("native").onclick = () => this.update({ ...NOTHING_CHOSEN, foldNative: !this.state.foldNative });
    byId("search").oninput = ({ target }) => this.update({ search: target.value.toLowerCase() });
    byId("help").onclick = () => byId("keys").showModal();
    byId("theme").onclick = () => this.setTheme(document.documentElement.dataset.theme !== "dark");
    const system = matchMedia("(prefers-color-scheme: dark)");
    system.onchange = () => this.setTheme(system.matches);
    this.setTheme(system.matches);
    const divider = byId("divider");
    divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
    divider.onpointermove = ({ pointerId, clientY }) => {
      const { box } = this.timeline;
      if (divider.hasPointerCapture(pointerId))
        box.style.height = `${Math.max(RULER_HEIGHT, clientY - box.offsetTop)}px`;
    };
    document.onkeydown = (event) => this.key(event);
  }

  key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || byId("keys").open) return;
    const search = byId("search");
    if (event.target === search) {
      if (event.key === "Escape") this.update({ search: (search.value = "") });
      if (event.key === "Escape" || event.key === "Enter") this.table.box.focus();
      return;
    }
    const { timeline, state } = this;
    const press = (selector) => () => document.querySelector(`${selector}:not([hidden])`)?.click();
    const action = {
      "/": () => search.select(),
      "?": press("#help"),
      w: press("[data-weight=wall]"),
      c: press("[data-weight=cpu]"),
      a: press("[data-weight=wait]"),
      g: press("[data-weight=gil]"),
      1: press("[data-tab=functions]"),
      2: press("[data-tab=lines]"),
      3: press("[data-tab=spans]"),
      n: press("#native"),
      d: press("#diff"),
      t: press("#theme"),
      escape: () => this.update({ ...NOTHING_SELECTED, ...NOTHING_CHOSEN, search: (search.value = "") }),
      "+": () => timeline.zoomBy(0.5),
      "=": () => timeline.zoomBy(0.5),
      "-": () => timeline.zoomBy(2),
      0: () => timeline.show(0, timeline.end),
      z: () => state.range && timeline.zoomTo(state.range),
      "[": () => timeline.stepMarker(-1),
      "]": () => timeline.stepMarker(1),
    }[event.key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    action();
  }
}

try {
  const data = await unpack(byId("data").textContent);
  data.sources = new Map(data.sources);
  new App(new Profile(data), data.baseline ? new Profile(data.baseline) : null);
} catch (error) {
  byId("notices").append(element("li.problem", `The profile cannot be shown: ${error.message}`));
  throw error;
}
