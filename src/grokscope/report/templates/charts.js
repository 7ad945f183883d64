// Draws each chart when its section is open, those nearest the window first.

function compile(chart, size, theme) {
  const spec = { ...structuredClone(chart.spec), ...size };
  if (chart.isLinear) spec.encoding.x = looks.linearSteps;
  if (chart.zoom.length) {
    // With Ctrl or a pinch, so that the wheel alone still scrolls the page.
    const select = { type: "interval", encodings: chart.zoom, zoom: "wheel![event.ctrlKey]" };
    ((spec.layer?.[0] ?? spec).params ??= []).push({ name: "zoom", select, bind: "scales" });
  }
  const entry = 30 + 0.6 * theme.legend.labelFontSize * chart.legendLabel; // as in plot.py
  const legend = { ...theme.legend, columns: Math.max(1, Math.floor((0.85 * size.width) / entry)) };
  return vegaLite.compile(spec, { config: { ...theme, legend } }).spec;
}

function screenSize({ spec, matrix }, width) {
  if (spec.width !== spec.height) return { width, autosize: { type: "fit-x", contains: "padding" } };
  const side = Math.max(100, Math.min(width - (matrix ? 105 : 55), 280)); // less the axes and legend
  return { width: side, height: side };
}

async function draw(place) {
  const chart = charts[place.dataset.chart];
  if (!chart.view) {
    followPointer(place, chart);
    addMenu(place, chart);
  }
  chart.view?.finalize();
  chart.width = place.clientWidth;
  const runtime = vega.parse(compile(chart, screenSize(chart, chart.width), looks.screen));
  chart.view = new vega.View(runtime, { renderer: "svg", container: place, tooltip: () => {} });
  await chart.view.runAsync();
  const picture = place.querySelector("svg");
  [picture.role, picture.ariaLabel] = ["img", chart.spec.description ?? ""];
}

// The charts that are shown but not drawn at their width: those in view, or else the nearest few.
function nextToDraw(few) {
  const waiting = [...document.querySelectorAll(".chart:not(details:not([open]) *)")]
    .filter((place) => place.clientWidth && charts[place.dataset.chart].width !== place.clientWidth)
    .map((place) => {
      const { top, bottom } = place.getBoundingClientRect();
      return { place, distance: Math.max(0, top - innerHeight, -bottom) };
    })
    .sort((one, other) => one.distance - other.distance);
  const inView = waiting.filter(({ distance }) => distance === 0);
  return (inView.length ? inView : waiting.slice(0, few)).map(({ place }) => place);
}

// It works in batches, as each pause to paint and to scroll costs as much as a chart.
async function drawAll() {
  const times = document.body.dataset;
  delete times.drawn;
  for (let batch; (batch = nextToDraw(6)).length; ) {
    for (const place of batch) await draw(place);
    await new Promise((resume) => setTimeout(resume));
    times.ready ??= Math.round(performance.now());
  }
  times.drawn = Math.round(performance.now());
}

let drawing = Promise.resolve();
const redraw = () => (drawing = drawing.then(drawAll));
for (const change of ["resize", "toggle"]) addEventListener(change, redraw, true);
redraw();

// One slider moves every chart that has frames to a step of training.
for (const slider of document.querySelectorAll(".slider input")) {
  const places = [...document.querySelectorAll(".chart")].filter((place) => charts[place.dataset.chart].frames);
  const steps = [...new Set(places.flatMap((place) => Object.keys(charts[place.dataset.chart].frames).map(Number)))].sort((one, other) => one - other);
  const show = () => {
    const step = steps[slider.value];
    slider.ariaValueText = slider.nextElementSibling.value = `Step ${formatted(step)}`;
    for (const place of places) {
      const chart = charts[place.dataset.chart];
      const frame = chart.frames[step];
      place.parentNode.style.visibility = frame ? "" : "hidden";
      if (!frame) continue;
      chart.final ??= chart.spec;
      Object.assign(chart, { step, spec: { ...chart.final, ...frame.spec }, matrix: frame.matrix, width: null });
      place.parentNode.querySelector("figcaption").textContent = frame.caption;
    }
    redraw();
  };
  slider.value = slider.max = steps.length - 1;
  slider.addEventListener("input", show);
  show();
}

// Print shows the closed sections too. It does not wait for timers, so `drawAll` would be too late.
addEventListener("beforeprint", async () => {
  const closed = document.querySelectorAll(".fold:not([open])");
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
  fitTables();
  await Promise.all([...document.querySelectorAll(".chart:empty")].map(draw));
});
