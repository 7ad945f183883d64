// Tooltips, and the number formats that the page's scripts share.

// Only exactly 0 and 1 are shown as 0% and 100%.
function percent(share) {
  if (share === 0 || share === 1) return `${100 * share}%`;
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share > 0.999 && share < 1 ? `${Math.min(100 * share, 99.99).toFixed(2)}%` : `${(100 * share).toFixed(1)}%`;
}

function formatted(value, format = "") {
  if (typeof value !== "number") return value;
  if (format.endsWith("%")) return percent(value);
  return Number.isInteger(value) ? value.toLocaleString("en") : Number(value.toPrecision(5));
}

// Reverses `pack` of plot.py. The result has a row for each entry of the first axis.
function unpack({ shape: [rows], step, levels }) {
  const bytes = Uint8Array.from(atob(levels), (letter) => letter.charCodeAt(0));
  const values = Float64Array.from(new Int16Array(bytes.buffer), (level) => (level === -32768 ? NaN : level * step));
  const length = values.length / rows;
  return Array.from({ length: rows }, (_, row) => values.subarray(row * length, (row + 1) * length));
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const tooltip = document.body.appendChild(element("dl", { id: "tooltip", hidden: true }));

function showTooltip(event, fields) {
  tooltip.hidden = !fields;
  if (!fields) return;
  tooltip.replaceChildren(...Object.entries(fields).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tooltip.offsetWidth - 4);
  Object.assign(tooltip.style, { left: `${left}px`, top: `${event.clientY + 14}px` });
}

// Lines and heatmaps have no mark for each point or cell, which would take seconds to draw.
function followPointer(place, chart) {
  place.addEventListener("pointermove", (event) => {
    const frame = place.querySelector(".role-frame");
    if (!frame) return;
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(frame.getScreenCTM().inverse());
    const describe = chart.matrix ? cellAt : chart.hasSteps ? pointNear : () => markUnder(event.target, chart);
    showTooltip(event, describe(at, chart));
  });
  place.addEventListener("pointerleave", (event) => showTooltip(event, null));
}

function markUnder(target, { spec }) {
  const datum = target.closest(".role-mark") && target.__data__?.datum;
  const fields = [spec, ...(spec.layer ?? [])].find((part) => part.encoding?.tooltip)?.encoding.tooltip;
  if (!datum || !fields) return null;
  return Object.fromEntries(fields.map(({ field, title, format }) => [title, formatted(datum[field], format)]));
}

function pointNear({ x, y }, { spec, view }) {
  const points = (mark) =>
    mark.marktype === "group" ? mark.items.flatMap((group) => group.items.flatMap(points)) : mark.marktype === "line" ? mark.items : [];
  const distance = (point) => Math.hypot(point.x - x, point.y - y);
  const nearest = points(view.scenegraph().root).reduce((best, one) => (distance(one) < distance(best) ? one : best), { x: Infinity, y });
  if (distance(nearest) > 30) return null;
  const { detail, y: axis } = spec.layer[0].encoding;
  const { step, value } = nearest.datum;
  return { line: nearest.datum[detail.field], step: formatted(step), value: formatted(value, axis.axis?.format) };
}

function cellAt({ x, y }, { spec, view, matrix }) {
  const [row, column] = [view.scale("y").invert(y), view.scale("x").invert(x)].map((place) => Math.round(place) + 0);
  if (!(row in matrix.rows && column in matrix.columns)) return null;
  matrix.values ??= unpack(matrix.cells);
  const value = Number(matrix.values[row][column].toPrecision(4));
  return { [spec.encoding.y.title]: matrix.rows[row], [spec.encoding.x.title]: matrix.columns[column], value };
}
