// Each chart's menu. Pictures have the sizes and the type of those that `Figure.save` writes.

function addMenu(place, chart) {
  const figure = place.closest("figure");
  const widths = element("select", {}, new Option("a column, 3.25 in", "column"), new Option("a page, 6.75 in", "page"));
  widths.value = chart.paperWidth;
  const savers = { SVG: toSvg, PNG: toPng, CSV: toCsv };
  const buttons = Object.entries(savers).map(([format, convert]) => {
    const onclick = async () => download(`${figure.id}.${format.toLowerCase()}`, await convert(chart, widths.value));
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

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function paperView(chart, width) {
  const view = new vega.View(compile(chart, chart.sizes[width], looks.paper), { renderer: "none" });
  for (const { name } of chart.spec.params ?? []) view.signal(name, chart.view.signal(name)); // a slider's place
  return view;
}

async function toSvg(chart, width) {
  const text = await paperView(chart, width).toSVG();
  const inPoints = text.replace(/ width="([\d.]+)" height="([\d.]+)"/, ' width="$1pt" height="$2pt"');
  return new Blob([inPoints], { type: "image/svg+xml" });
}

async function toPng(chart, width) {
  const canvas = await paperView(chart, width).toCanvas(300 / 72);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

function toCsv({ spec, matrix }) {
  let rows;
  if (matrix) {
    const rounded = (value) => (Number.isNaN(value) ? null : Number(value.toPrecision(5)));
    rows = [[matrix.corner, ...matrix.columns], ...unpack(matrix.cells).map((row, i) => [matrix.rows[i], ...Array.from(row, rounded)])];
  } else {
    const table = vega.read(spec.data.values, spec.data.format);
    const columns = Object.keys(table[0] ?? {});
    rows = [columns, ...table.map((row) => columns.map((name) => row[name]))];
  }
  // The leading quote keeps a spreadsheet from taking a label for a formula.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"` : (value ?? ""));
  return new Blob(["\ufeff", ...rows.map((row) => `${row.map(cell).join(",")}\n`)], { type: "text/csv" });
}
