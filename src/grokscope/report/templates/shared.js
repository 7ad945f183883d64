// What all of a page's scripts use.

// Only exactly 0 and 1 are shown as 0% and 100%.
function percent(share) {
  if (share === 0 || share === 1) return `${100 * share}%`;
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share > 0.999 && share < 1 ? `${Math.min(100 * share, 99.99).toFixed(2)}%` : `${(100 * share).toFixed(1)}%`;
}

function formatted(value, format = "") {
  if (typeof value !== "number") return value;
  if (format.endsWith("%")) return percent(value);
  return Number.isInteger(value) ? value.toLocaleString("en") : fiveDigits(value);
}

function fiveDigits(value) {
  return Number(value.toPrecision(5));
}

function bytesOf(base64) {
  return Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
}

// Reverses `pack` of plot.py. The result has a row for each entry of the first axis.
function unpack({ shape: [rows], step, levels }) {
  const values = Float64Array.from(new Int16Array(bytesOf(levels).buffer), (level) => (level === -32768 ? NaN : level * step));
  const length = values.length / rows;
  return Array.from({ length: rows }, (_, row) => values.subarray(row * length, (row + 1) * length));
}

// A heatmap's values, row by row. It reverses `_cells` of chart_data.py.
function cellsOf(matrix) {
  if (!matrix.cells) {
    const [floats, length] = [new Float32Array(bytesOf(matrix.floats).buffer), matrix.columns.length];
    const values = matrix.places ? Float32Array.from(bytesOf(matrix.places), (place) => floats[place]) : floats;
    matrix.cells = matrix.rows.map((_, row) => values.subarray(row * length, (row + 1) * length));
  }
  return matrix.cells;
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svgElement(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}
