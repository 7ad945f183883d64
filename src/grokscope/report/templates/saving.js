// Each chart's menu. Pictures have the sizes and the type of those that `Figure.save` writes.

function addMenu(place, chart) {
  const figure = place.closest("figure");
  const widths = element("select", {}, new Option("a column, 3.25 in", "column"), new Option("a page, 6.75 in", "page"));
  widths.value = chart.paperWidth;
  const savers = { SVG: toSvg, PNG: toPng, CSV: toCsv };
  const buttons = Object.entries(savers).map(([format, convert]) => {
    const onclick = async () => download(`${fileName(figure.id, chart)}.${format.toLowerCase()}`, await convert(chart, widths.value));
    return element("button", { onclick }, format);
  });
  const panel = element("div", {}, element("label", {}, "As wide as ", widths), element("p", {}, ...buttons));
  const summary = element("summary", { ariaLabel: `Save the chart ${figure.id}` }, "Save");
  const menu = element("details", { className: "save", name: "save" }, summary, panel);
  menu.addEventListener("keydown", ({ key }) => key === "Escape" && ((menu.open = false), summary.focus()));
  const tools = element("div", { className: "tools" }, menu);
  if (chart.hasSteps) {
    const onchange = ({ target }) => ((chart.isLinear = target.checked), draw(place));
    tools.prepend(element("label", {}, element("input", { type: "checkbox", onchange }), "Linear steps"));
  }
  figure.append(tools);
}

// The page's title tells runs apart.
function fileName(id, { step }) {
  const run = document.title.replace(/ · grokscope$/, "").replace(/(?<=\d),(?=\d)/g, "").replace(/[^\p{L}\p{N}.]+/gu, "-").slice(0, 120);
  return [run.replace(/^[-.]+|-$/g, ""), id, ...(step === undefined ? [] : [`step-${step}`])].join("-");
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function paperView(chart, width) {
  const spec = compile(chart, chart.sizes[width], looks.paper);
  const isZoomed = chart.zoom.length && Object.keys(chart.view.signal("zoom")).length;
  for (const scale of isZoomed ? spec.scales.filter(({ name }) => chart.zoom.includes(name)) : []) {
    scale.domainRaw = { signal: JSON.stringify(chart.view.scale(scale.name).domain()) };
  }
  return new vega.View(vega.parse(spec), { renderer: "none" });
}

async function toSvg(chart, width) {
  const text = await paperView(chart, width).toSVG();
  const inPoints = text.replace(/ width="([\d.]+)" height="([\d.]+)"/, ' width="$1pt" height="$2pt"');
  return new Blob([inPoints], { type: "image/svg+xml" });
}

async function toPng(chart, width) {
  const canvas = await paperView(chart, width).toCanvas(300 / 72);
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  // A pHYs chunk, with its checksum, says 300 dots per inch. It follows the 33 bytes of the header.
  const resolution = [0, 0, 0, 9, 112, 72, 89, 115, 0, 0, 46, 35, 0, 0, 46, 35, 1, 120, 165, 63, 118];
  return new Blob([png.slice(0, 33), new Uint8Array(resolution), png.slice(33)], { type: "image/png" });
}

function toCsv({ spec, matrix, titles }) {
  let rows;
  if (matrix) {
    const all = cellsOf(matrix).map((row, i) => [matrix.rows[i], ...Array.from(row, (value) => (Number.isNaN(value) ? null : fiveDigits(value)))]);
    const hasValue = (cells) => cells.some((value) => value !== null); // the gaps between blocks have none
    const kept = [true, ...matrix.columns.map((_, j) => hasValue(all.map((row) => row[j + 1])))];
    rows = [[matrix.corner, ...matrix.columns], ...all.filter((row) => hasValue(row.slice(1)))].map((row) => row.filter((_, j) => kept[j]));
  } else {
    const table = vega.read(spec.data.values, spec.data.format);
    const columns = Object.keys(table[0] ?? {}).filter((name) => name in titles); // the rest only serve the drawing
    rows = [columns.map((name) => titles[name]), ...table.map((row) => columns.map((name) => row[name]))];
  }
  // The leading quote keeps a spreadsheet from taking a label for a formula.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : (value ?? ""));
  return new Blob(["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\n`)], { type: "text/csv" });
}
