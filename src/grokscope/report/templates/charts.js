// Draws the charts from the top down, so that the first can be read at once.
async function drawAll(charts, config) {
  const places = [...document.querySelectorAll("[data-chart]")];
  const widths = places.map((place) => place.clientWidth); // all at once, to lay the page out once
  const options = { config, actions: false, renderer: "svg" };
  for (const [index, place] of places.entries()) {
    const chart = { ...charts[place.dataset.chart], width: widths[index] };
    const { view } = await vegaEmbed(place, chart, options);
    followLines(view, place);
    addEventListener("resize", () => view.width(place.clientWidth).runAsync());
    if (index === 1) await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = Math.round(performance.now());
}

// Shows the nearest point of any line. A mark for each point would take seconds to draw.
function followLines(view, place) {
  const points = (mark) =>
    mark.marktype === "line" ? mark.items : mark.marktype === "group" ? mark.items.flatMap((group) => group.items.flatMap(points)) : [];
  const show = (event, value) => view.tooltip()(null, event, null, value);
  place.addEventListener("pointermove", (event) => {
    const all = points(view.scenegraph().root).filter((point) => "step" in point.datum);
    if (!all.length) return;
    const toChart = place.querySelector(".role-frame").getScreenCTM().inverse();
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toChart);
    const distance = (point) => Math.hypot(point.x - x, point.y - y);
    const nearest = all.reduce((one, other) => (distance(other) < distance(one) ? other : one));
    const { irrep, series, step, value } = nearest.datum;
    show(event, distance(nearest) < 30 ? { line: irrep ?? series, step: step.toLocaleString("en"), value } : null);
  });
  place.addEventListener("pointerleave", (event) => show(event, null));
}
