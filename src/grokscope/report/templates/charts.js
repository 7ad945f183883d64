// Draws the charts nearest the window first, so that a reader never waits for the others.
// It works in batches, as each pause to paint and to scroll costs as much as a chart.
async function drawAll(charts, config) {
  const options = { config, actions: false, renderer: "svg" };
  const times = document.body.dataset;
  for (let batch; (batch = nearestEmpty(8)).length; ) {
    for (const { place, width } of batch) {
      const { view } = await vegaEmbed(place, { ...charts[place.dataset.chart], width }, options);
      followPointer(view, place);
      addEventListener("resize", () => view.width(place.clientWidth).runAsync());
    }
    await new Promise((resume) => setTimeout(resume));
    times.ready ??= Math.round(performance.now());
  }
  times.drawn = Math.round(performance.now());
}

// Those in view, or else the nearest few.
function nearestEmpty(few) {
  const empty = [...document.querySelectorAll(".chart:empty")].map((place) => {
    const { top, bottom } = place.getBoundingClientRect();
    return { place, width: place.clientWidth, distance: Math.max(0, top - innerHeight, -bottom) };
  });
  const inView = empty.filter(({ distance }) => distance === 0);
  return inView.length ? inView : empty.sort((one, other) => one.distance - other.distance).slice(0, few);
}

function least(items, measure) {
  const sizes = items.map(measure);
  return items[sizes.reduce((best, size, index) => (size < sizes[best] ? index : best), 0)];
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
  const nearest = least(points, distance);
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
  const [low, high] = [colour.domain()[0], colour.domain().at(-1)];
  const error = (value) => Math.hypot(...colour(value).match(/\d+/g).map((part, i) => part - pixel[i]));
  const values = Array.from({ length: 255 }, (_, i) => low + ((high - low) * i) / 254);
  const value = least(values, error);
  return { [down]: rows[row], [across]: columns[column], about: Number(value.toPrecision(2)) };
}
