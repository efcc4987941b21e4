// The sortable table beside the flame graph, and what each of its tabs lists.

const MOST_TABLE_ROWS = 300;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: any) => number|string} value what it sorts by
 * @property {(row: any) => HTMLElement} cell
 * @property {boolean} [isNumber]
 *
 * @typedef {object} Listing
 * @property {string} name
 * @property {Column[]} columns
 * @property {string} sortedBy a column's title
 * @property {any[]} rows
 * @property {(row: any) => boolean} isChosen
 * @property {(row: any) => void} choose
 */

class Table {
  #orders = new Map(); // by listing: the title of a column, and the direction

  constructor(box) {
    this.box = box;
    box.onkeydown = (event) => {
      const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!step || !this.rows.length) return;
      event.preventDefault();
      const at = clamp(this.rows.findIndex(this.listing.isChosen) + step, 0, this.rows.length - 1);
      this.listing.choose(this.rows[at]);
      box.querySelectorAll("tr")[at + (step > 0)]?.scrollIntoView({ block: "nearest" });
    };
  }

  /** @param {Listing} listing */
  show(listing) {
    this.listing = listing;
    const { title, direction } = this.#orders.get(listing.name) ?? { title: listing.sortedBy, direction: -1 };
    const { value } = listing.columns.find((column) => column.title === title);
    const keyed = listing.rows.map((row) => [value(row), row]);
    keyed.sort(([a], [b]) => direction * ((a > b) - (a < b)));
    this.rows = keyed.slice(0, MOST_TABLE_ROWS).map(([, row]) => row);
    const head = element(
      "tr",
      ...listing.columns.map((column) => this.#heading(column, column.title === title && direction)),
    );
    const left = keyed.length - this.rows.length;
    const note = !keyed.length ? "Nothing here." : left ? `${count(left)} more; search to find them.` : "";
    this.box.replaceChildren(
      element("table", element("thead", head), element("tbody", ...this.rows.map((row) => this.#row(row)))),
      note && element("p.empty", note),
    );
  }

  #heading(column, direction) {
    const sort = () => {
      this.#orders.set(this.listing.name, { title: column.title, direction: -direction || (column.isNumber ? -1 : 1) });
      this.show(this.listing);
      this.box.querySelector("[aria-sort] button").focus();
    };
    const heading = element(column.isNumber ? "th.number" : "th", button(column.title, sort));
    if (direction) heading.setAttribute("aria-sort", direction < 0 ? "descending" : "ascending");
    return heading;
  }

  #row(row) {
    const made = element("tr", ...this.listing.columns.map((column) => column.cell(row)));
    made.setAttribute("aria-selected", this.listing.isChosen(row));
    made.onclick = () => this.listing.choose(row);
    return made;
  }
}

/** With a `whole`, each cell also has a bar for its share of that. @returns {Column} */
function timeColumn(title, value, whole = 0) {
  const cell = (row) => {
    const time = value(row) ?? 0;
    const made = element("td.number.share", duration(time));
    made.style.setProperty("--share", percent(time, whole));
    made.title = `${count(Math.round(time))} µs${whole ? `, ${percent(time, whole)}` : ""}`;
    return made;
  };
  return { title, value, cell, isNumber: true };
}

/** @returns {Column} */
function nameColumn(title, value, content) {
  const cell = (row) => {
    const made = element("td", ...content(row));
    made.title = made.textContent;
    return made;
  };
  return { title, value, cell };
}

const functionColumn = nameColumn(
  "Function",
  (row) => row.name.toLowerCase(),
  (row) => [swatch(KINDS.includes(row.kind) ? row.kind : "other"), row.name, element("span.muted", ` ${origin(row)}`)],
);

/** @param {{self: Float64Array, total: Float64Array}} sums */
const selfAndTotal = (sums, whole) => [
  timeColumn("Self", (row) => sums.self[row.id], whole),
  timeColumn("Total", (row) => sums.total[row.id], whole),
];

// The core's tables are in nanoseconds.
const microseconds = (name) => (row) => row[name] / 1000;

/** @type {Record<string, (app: App) => Listing>} */
const LISTINGS = {
  functions: ({ profile, summary, state, matching, update }) => ({
    name: "functions",
    columns: [...selfAndTotal(summary.functions, summary.total), functionColumn],
    sortedBy: "Self",
    rows: profile.calls.functions.filter(({ id }) => summary.functions.total[id] > 0 && (!matching || matching[id])),
    isChosen: (row) => row === state.function,
    choose: (row) => update({ function: row, node: 0, line: null }),
  }),

  lines: (app) => ({
    name: "lines",
    columns: [
      ...selfAndTotal(app.summary.lines, app.summary.total),
      nameColumn(
        "Line",
        (row) => `${row.file}:${String(row.line).padStart(9)}`,
        (row) => [
          element("span.muted", `${origin(row)} `),
          element("code", sourceLine(app.profile, row)?.trim() ?? row.owner.name),
        ],
      ),
    ],
    sortedBy: "Self",
    rows: app.profile.calls.lines.filter(
      (row) =>
        row &&
        app.summary.lines.total[row.id] > 0 &&
        app.matches(row.owner.name, row.file, sourceLine(app.profile, row)),
    ),
    isChosen: (row) => row === app.state.line,
    choose: (row) => app.update({ function: row.owner, node: 0, line: row }),
  }),

  spans: (app) => ({
    name: "spans",
    columns: [
      nameColumn(
        "Name",
        (row) => row.name.toLowerCase(),
        (row) => [swatch(app.timeline.markerColor(row)), row.name],
      ),
      {
        title: "Count",
        value: (row) => row.count,
        cell: (row) => element("td.number", count(row.count)),
        isNumber: true,
      },
      ...["Total", "p50", "p99", "Max"].map((title) => timeColumn(title, microseconds(title.toLowerCase()))),
    ],
    sortedBy: "Total",
    rows: [...app.profile.pageStats, ...app.profile.spanStats].filter((row) => app.matches(row.name)),
    isChosen: (row) => row.name === app.state.marker?.name,
    choose(row) {
      const named = app.profile.markers.filter((marker) => marker.isSpan && marker.name === row.name);
      if (named.length)
        app.selectMarker(
          named.reduce((a, b) => (b.length > a.length ? b : a)),
          { reveal: true },
        );
    },
  }),

  // The first row of the core's diff is the total, which the bar over the flame graph has.
  diff: (app) => ({
    name: "diff",
    columns: [
      timeColumn("Before", microseconds("old")),
      timeColumn("After", microseconds("new")),
      changeColumn,
      functionColumn,
    ],
    sortedBy: "Change",
    rows: app.baseline[app.state.weight].slice(1).filter((row) => app.matches(row.name, row.file)),
    isChosen: (row) => isSameFunction(row, app.state.function),
    choose: (row) => app.update({ function: app.profile.calls.functions.find((f) => isSameFunction(row, f)), node: 0 }),
  }),
};

const isSameFunction = (row, other) => row.name === other?.name && baseName(row.file ?? "") === baseName(other.file);

const changeColumn = {
  title: "Change",
  isNumber: true,
  value: (row) => Math.abs(row.change),
  cell(row) {
    const tone = !row.significant ? "muted" : row.change > 0 ? "slower" : "faster";
    const made = element(`td.number.${tone}`, change(row.change / 1000));
    made.title = `${row.significant ? "Beyond" : "Within"} sampling noise of ±${duration(row.noise / 1000)}`;
    return made;
  },
};
