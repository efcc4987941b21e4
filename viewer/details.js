// The panel under the table: a function's source with its hot lines, or a marker.

/** @returns {string|undefined} */
const sourceLine = (profile, { file, line }) => profile.sources.get(file)?.[line];

function sourceDetails({ profile, summary, state }, callee) {
  const heading = element("h2", swatch(callee.kind), callee.name, element("span.muted", ` ${origin(callee)}`));
  heading.title = callee.file;
  const own = profile.calls.lines.filter((row) => row?.owner === callee && summary.lines.total[row.id] > 0);
  if (!own.length) return [heading, callerList(profile.calls, summary, callee)];
  const times = new Map(own.map((row) => [row.line, summary.lines.total[row.id]]));
  const hottest = Math.max(...times.values());
  const nearby = [callee.line, ...times.keys()].flatMap((line) => [-2, -1, 0, 1, 2].map((step) => line + step));
  const textOf = (line) => sourceLine(profile, { file: callee.file, line });
  const numbers = [...new Set(nearby)].filter(
    (line) => times.has(line) || (line >= callee.line && textOf(line) !== undefined),
  );
  numbers.sort((a, b) => a - b);
  while (!times.has(numbers.at(-1)) && !textOf(numbers.at(-1)).trim()) numbers.pop();
  const rows = numbers.flatMap((line, i) => {
    const time = times.get(line);
    const cells = [
      element("td.number", time && duration(time)),
      element("td.number.muted", `${line || "?"}`),
      element("td", textOf(line)),
    ];
    const row = element("tr", ...cells);
    row.title = textOf(line)?.trim() ?? "";
    if (time) row.style.setProperty("--heat", percent(0.4 * time, hottest));
    if (state.line?.owner === callee ? line === state.line.line : time === hottest) row.classList.add("sought");
    const skipped = i > 0 && line > numbers[i - 1] + 1;
    return skipped ? [element("tr", element("td"), element("td.number.muted", "⋯"), element("td")), row] : [row];
  });
  const missing = own.every((row) => textOf(row.line) === undefined);
  return [
    heading,
    element("table.source", ...rows),
    missing && element("p.empty", "The page does not hold this source."),
  ];
}

/** For a function that has no lines: who called it. */
function callerList(calls, summary, callee) {
  const times = new Map();
  calls.functionOfNode.forEach((id, node) => {
    const parent = calls.nodes.parent[node];
    if (!parent || id !== callee.id || !calls.outermostCall[node] || !summary.nodes.total[node]) return;
    times.set(calls.functionAt(parent), (times.get(calls.functionAt(parent)) ?? 0) + summary.nodes.total[node]);
  });
  const callers = [...times].sort((a, b) => b[1] - a[1]).slice(0, 20);
  return definitions(callers.map(([caller, time]) => [duration(time), `called by ${caller.name}  ${origin(caller)}`]));
}

function markerFacts(marker) {
  return [
    marker.isSpan && ["Duration", duration(marker.length)],
    ["Start", instant(marker.start, 1)],
    ["Thread", marker.thread.name],
    marker.category && ["Category", marker.category],
    ...Object.entries(marker.details).map(([key, value]) => [key, `${value}`]),
  ];
}

function markerDetails(app, marker) {
  const link = (member, first) =>
    button(`${member.name} on ${member.thread.name}, +${duration(member.start - first.start)}`, () =>
      app.selectMarker(member, { reveal: true }),
    );
  const flows = marker.flows.map((flow) => {
    const members = app.profile.flows.get(flow);
    const from = Math.max(0, members.indexOf(marker) - 10);
    return ["Flow", element("div", ...members.slice(from, from + 21).map((member) => link(member, members[0])))];
  });
  const stack = marker.stack && ["Stack", stackList(app.profile.calls.trace(marker.stack), 40)];
  return [
    element("h2", swatch(app.timeline.markerColor(marker)), marker.name),
    definitions([...markerFacts(marker), ...flows, stack]),
  ];
}

/** With nothing chosen, it shows the function that has the hottest line. */
function showDetails(box, app) {
  const { state, summary } = app;
  const callee = state.function ?? summary.hottestLine?.owner;
  const content =
    state.marker && !state.function ? markerDetails(app, state.marker) : callee ? sourceDetails(app, callee) : [];
  box.replaceChildren(...content.filter(Boolean));
  const sought = box.querySelector(".sought");
  box.scrollTop = sought ? sought.offsetTop + sought.offsetParent.offsetTop - box.clientHeight / 2 : 0;
}
