// The data that core/export/viewer_data.c embeds in the page, and the weights of a selection of it.

const [RUNNING, HOLDING_GIL, WAITING, WAITING_FOR_GIL] = [0, 1, 2, 3]; // a row's state

const WEIGHTS = {
  wall: { name: "wall time", weigh: (wall) => wall },
  cpu: { name: "CPU time", weigh: (wall, cpu) => cpu },
  wait: { name: "waiting", weigh: (wall, cpu) => Math.max(0, wall - cpu) },
  gil: { name: "holding the GIL", weigh: (wall, cpu, gil) => gil },
};

/** @param {string} base64 gzipped JSON */
async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @typedef {object} Selection
 * @property {[number, number]|null} range
 * @property {object[]} threads when empty, all but those that stand for tasks
 * @property {object|null} marker a page selects its own samples, whatever their time and thread
 */

class Profile {
  constructor(data) {
    Object.assign(this, data);
    this.calls = new Calls(data);
    this.markers = [];
    this.flows = new Map();
    for (const thread of this.threads) if (thread.rows) this.#prepare(thread);
    this.markers.sort((a, b) => a.start - b.start || b.end - a.end);
    for (const marker of this.markers) {
      for (const flow of marker.flows) {
        if (!this.flows.has(flow)) this.flows.set(flow, []);
        this.flows.get(flow).push(marker);
      }
    }
  }

  #prepare(thread) {
    const { gap, wall } = thread.rows;
    const [start, end] = [new Float64Array(gap.length), new Float64Array(gap.length)];
    for (let i = 0; i < gap.length; i++) {
      start[i] = gap[i] + (i ? start[i - 1] + wall[i - 1] : 0);
      end[i] = start[i] + (thread.tasks ? 0 : wall[i]); // time summed over tasks belongs to an instant
    }
    Object.assign(thread.rows, { start, end });
    for (const marker of thread.markers) {
      marker.thread = thread;
      marker.isSpan = "length" in marker;
      marker.end = marker.start + (marker.length ?? 0);
      marker.flows ??= [];
      this.markers.push(marker);
    }
  }

  /** A page's id and those of the pages inside it. */
  #pagesWithin(page) {
    const ids = new Set([page.id]);
    for (const marker of this.markers) if (marker.id && ids.has(marker.page)) ids.add(marker.id);
    return ids;
  }

  /**
   * Without a range or page this reads the exact totals, which no thinning of the rows touches.
   * @param {keyof WEIGHTS} weight
   * @param {Selection} selection
   */
  summarize(weight, { range = null, threads = [], marker = null } = {}) {
    const weights = new Float64Array(this.calls.stacks.size);
    const { weigh } = WEIGHTS[weight];
    const pages = marker?.id ? this.#pagesWithin(marker) : null;
    for (const { totals, rows } of threads.length ? threads : this.threads.filter(({ tasks }) => pages || !tasks)) {
      if (range || pages) addRows(weights, rows, weigh, pages ? [-Infinity, Infinity] : range, pages);
      else totals.stack.forEach((stack, i) => (weights[stack] += weigh(totals.wall[i], totals.cpu[i], totals.gil[i])));
    }
    return this.calls.summarize(weights);
  }
}

/** A row that is partly in the range counts in proportion. */
function addRows(weights, { start, end, wall, cpu, stack, state, page }, weigh, [from, to], pages) {
  for (let i = 0; i < start.length; i++) {
    if (end[i] <= from || start[i] >= to || (pages && !pages.has(page[i]))) continue;
    const part = end[i] > start[i] ? (Math.min(end[i], to) - Math.max(start[i], from)) / wall[i] : 1;
    weights[stack[i]] += part * weigh(wall[i], cpu[i], state[i] === HOLDING_GIL ? wall[i] : 0);
  }
}
