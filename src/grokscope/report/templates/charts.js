// Draws the charts from the top down, so that the first can be read at once.
async function drawAll(charts, config) {
  const places = [...document.querySelectorAll("[data-chart]")];
  const widths = places.map((place) => place.clientWidth); // all at once, to lay the page out once
  const options = { config, actions: false, renderer: "svg" };
  for (const [index, place] of places.entries()) {
    const chart = { ...charts[place.dataset.chart], width: widths[index] };
    const { view } = await vegaEmbed(place, chart, options);
    followPointer(view, place);
    addEventListener("resize", () => view.width(place.clientWidth).runAsync());
    if (index === 1) await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = Math.round(performance.now());
}

// Tooltips for lines and images. A mark for each point or cell would take seconds to draw.
function followPointer(view, place) {
  const items = (mark, type) =>
    mark.marktype === "group" ? mark.items.flatMap((group) => group.items.flatMap((part) => items(part, type))) : mark.marktype === type ? mark.items : [];
  const show = (event, value) => view.tooltip()(null, event, null, value);
  place.addEventListener("pointermove", (event) => {
    const { root } = view.scenegraph();
    const [image] = items(root, "image");
    const points = items(root, "line").filter((point) => "step" in point.datum);
    if (!image && !points.length) return;
    const toChart = place.querySelector(".role-frame").getScreenCTM().inverse();
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(toChart);
    show(event, image ? cellAt(at, image, view) : pointNear(at, points));
  });
  place.addEventListener("pointerleave", (event) => show(event, null));
}

function pointNear({ x, y }, points) {
  const distance = (point) => Math.hypot(point.x - x, point.y - y);
  const nearest = points.reduce((one, other) => (distance(other) < distance(one) ? other : one));
  const { irrep, series, step, value } = nearest.datum;
  return distance(nearest) < 30 ? { line: irrep ?? series, step: step.toLocaleString("en"), value } : null;
}

// The value is that of the legend's nearest colour, so it is good to about 1% of the largest.
function cellAt({ x, y }, { image, datum }, view) {
  const [row, column] = [view.scale("y").invert(y), view.scale("x").invert(x)].map(Math.round);
  const [[down, rows], [across, columns]] = datum.axes;
  if (!(row in rows && column in columns)) return null;
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  pen.drawImage(image, -column, -row);
  const pixel = pen.getImageData(0, 0, 1, 1).data;
  const colour = view.scale("color");
  const [least, most] = [colour.domain()[0], colour.domain().at(-1)];
  const error = (value) => Math.hypot(...colour(value).match(/\d+/g).map((part, i) => part - pixel[i]));
  const values = Array.from({ length: 255 }, (_, i) => least + ((most - least) * i) / 254);
  const value = values.reduce((one, other) => (error(other) < error(one) ? other : one));
  return { [down]: rows[row], [across]: columns[column], about: Number(value.toPrecision(2)) };
}
