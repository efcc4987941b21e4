// Numbers as text, and elements. A profile's text reaches the page only as text nodes or on a canvas.

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/**
 * @param {string} tag with classes after dots
 * @param {...(Node|string|null|false)} children
 * @returns {HTMLElement}
 */
function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const made = document.createElement(name);
  made.classList.add(...classes);
  made.append(...children.filter(Boolean));
  return made;
}

/** @param {string} label @param {() => void} onclick */
const button = (label, onclick) => Object.assign(element("button", label), { onclick });

/** @param {string} color the name of a theme's colour */
function swatch(color) {
  const made = element("span.swatch");
  made.style.background = `var(--${color})`;
  return made;
}

/** @param {Array<[string, Node|string]|false>} pairs */
const definitions = (pairs) =>
  element("dl", ...pairs.filter(Boolean).flatMap(([term, value]) => [element("dt", term), element("dd", value)]));

/** Three significant digits. @param {number} time in microseconds, as all times here are */
function duration(time) {
  const size = Math.abs(time);
  if (size === 0) return "0";
  const [scale, unit] =
    size >= 999500 ? [1e6, "s"] : size >= 999.5 ? [1e3, "ms"] : size >= 1 ? [1, "µs"] : [1e-3, "ns"];
  const scaled = size / scale;
  return `${(time / scale).toFixed(scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2)} ${unit}`;
}

/** A time since the start, with enough digits to tell apart two that are `step` apart. */
const instant = (time, step) => `${(time / 1e6).toFixed(clamp(6 - Math.floor(Math.log10(step)), 0, 9))} s`;
const change = (time) => (time > 0 ? "+" : "") + duration(time).replace("-", "−");
const percent = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 15 });
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** "app.py:14" for a script's function, the library for a native one. */
const origin = ({ file, line }) => baseName(file ?? "") + (line ? `:${line}` : "");

/** @param {MouseEvent} event @param {Node[]|null} content */
function showTooltip(event, content) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !content;
  if (!content) return;
  tooltip.replaceChildren(...content);
  tooltip.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const below = event.clientY + 16;
  tooltip.style.left = `${clamp(event.clientX + 12, 0, innerWidth - width - 4)}px`;
  tooltip.style.top = `${below + height < innerHeight ? below : Math.max(0, event.clientY - height - 8)}px`;
}
