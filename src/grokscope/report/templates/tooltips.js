// The values under the pointer.

const tooltip = document.body.appendChild(element("dl", { id: "tooltip", hidden: true }));

function showTooltip(event, fields) {
  tooltip.hidden = !fields;
  if (!fields) return;
  tooltip.replaceChildren(...Object.entries(fields).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tooltip.offsetWidth - 4);
  const fitsBelow = event.clientY + 18 + tooltip.offsetHeight < document.documentElement.clientHeight;
  const top = fitsBelow ? event.clientY + 14 : Math.max(0, event.clientY - 14 - tooltip.offsetHeight);
  Object.assign(tooltip.style, { left: `${left}px`, top: `${top}px` });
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

function markUnder(target, { spec, titles }) {
  const datum = target.closest(".role-mark") && target.__data__?.datum;
  const fields = [spec, ...(spec.layer ?? [])].find((part) => part.encoding?.tooltip)?.encoding.tooltip;
  if (!datum || !fields) return null;
  const known = fields.filter(({ field }) => ![null, undefined, NaN, ""].includes(datum[field]));
  return Object.fromEntries(known.map(({ field, title, format }) => [title === field ? (titles[field] ?? title) : title, formatted(datum[field], format)]));
}

function pointNear({ x, y }, { spec, view, titles }) {
  const points = (mark) =>
    mark.marktype === "group" ? mark.items.flatMap((group) => group.items.flatMap(points)) : mark.marktype === "line" ? mark.items : [];
  const distance = (point) => Math.hypot(point.x - x, point.y - y);
  const nearest = points(view.scenegraph().root).reduce((best, one) => (distance(one) < distance(best) ? one : best), { x: Infinity, y });
  if (distance(nearest) > 30) return null;
  const { detail, y: axis } = spec.layer[0].encoding;
  const { step, value } = nearest.datum;
  return { [titles[detail.field]]: nearest.datum[detail.field], Step: formatted(step), [axis.title]: formatted(value, axis.axis?.format) };
}

function cellAt({ x, y }, { spec, view, matrix }) {
  const [row, column] = [view.scale("y").invert(y), view.scale("x").invert(x)].map((place) => Math.round(place) + 0);
  if (!(row in matrix.rows && column in matrix.columns)) return null;
  const value = cellsOf(matrix)[row][column];
  if (Number.isNaN(value)) return null;
  return { [spec.encoding.y.title]: matrix.rows[row], [spec.encoding.x.title]: matrix.columns[column], Value: fiveDigits(value) };
}
