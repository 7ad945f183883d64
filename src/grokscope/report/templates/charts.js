// Draws each chart when its section is open, those nearest the window first.

function compile(chart, changes, config) {
  const spec = { ...structuredClone(chart.spec), ...changes };
  if (chart.isLinear) spec.encoding.x = looks.linearSteps;
  if (chart.zoom.length && config === looks.screen) {
    // With Ctrl or a pinch, so that the wheel alone still scrolls the page.
    const select = { type: "interval", encodings: chart.zoom, zoom: "wheel![event.ctrlKey]" };
    ((spec.layer?.[0] ?? spec).params ??= []).push({ name: "zoom", select, bind: "scales" });
  }
  return vega.parse(vegaLite.compile(spec, { config }).spec);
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
  const runtime = compile(chart, screenSize(chart, chart.width), looks.screen);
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

let drawing = drawAll();
for (const change of ["resize", "toggle"]) addEventListener(change, () => (drawing = drawing.then(drawAll)), true);
