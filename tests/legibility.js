// Returns a sentence for each fault that a reader would see in a page's charts and tables.
async () => {
  for (const fold of document.querySelectorAll(".fold")) fold.open = true;
  fitTables();
  await redraw();

  const faults = [];
  const INTERNAL = /\b(null|NaN|nan|undefined|Infinity|None|freq_\d+|series)\b|\de\+\d/;
  const isShown = (node) => node.checkVisibility({ opacityProperty: true, visibilityProperty: true });

  // The corners of a text's letters on the screen, as it may be turned.
  function corners(text) {
    const { x, y, width, height } = text.getBBox();
    const [top, bottom] = [y + 0.2 * height, y + 0.8 * height];
    return [[x, top], [x + width, top], [x + width, bottom], [x, bottom]].map(([a, b]) => new DOMPoint(a, b).matrixTransform(text.getScreenCTM()));
  }

  // Two rectangles are apart if one of their edges separates them.
  function collide(one, other) {
    return [one, other].every((box) =>
      [0, 1].every((side) => {
        const [dx, dy] = [box[side + 1].x - box[side].x, box[side + 1].y - box[side].y];
        const [p, q] = [one, other].map((points) => points.map(({ x, y }) => x * dx + y * dy));
        return Math.min(...p) < Math.max(...q) && Math.min(...q) < Math.max(...p);
      }),
    );
  }

  function checkTexts(name, picture) {
    const frame = picture.getBoundingClientRect();
    const texts = [...picture.querySelectorAll("text")].filter((one) => one.textContent.trim() && one.getAttribute("opacity") !== "0");
    const boxes = texts.map(corners);
    texts.forEach(({ textContent: text }, i) => {
      if (INTERNAL.test(text) || text.endsWith("…")) faults.push(`${name} shows "${text}"`);
      if (boxes[i].some(({ x, y }) => x < frame.left - 1 || x > frame.right + 1 || y < frame.top - 1 || y > frame.bottom + 1)) faults.push(`${name} clips "${text}"`);
      const hit = boxes.findIndex((box, j) => j < i && collide(box, boxes[i]));
      if (hit >= 0) faults.push(`${name}: "${texts[hit].textContent}" collides with "${text}"`);
    });
  }

  function checkLegend(name, picture) {
    const lightness = (colour) => Math.max(...(colour.match(/\d+/g) ?? [NaN]).slice(0, 3).map(Number));
    const paper = lightness(getComputedStyle(document.body).backgroundColor);
    const looks = [...picture.querySelectorAll(".role-legend-symbol path")].map((symbol) => {
      const { fill, stroke, strokeDasharray } = getComputedStyle(symbol);
      const inks = [fill, stroke].filter((colour) => colour.startsWith("rgb("));
      if (paper < 128 && inks.length && inks.every((ink) => lightness(ink) < paper + 40)) faults.push(`${name} has a legend that is black on black`);
      return [fill, stroke, strokeDasharray, symbol.getAttribute("d")].join();
    });
    if (new Set(looks).size < looks.length) faults.push(`${name} has a legend in which two entries look alike`);
  }

  function checkTooltip(name, place) {
    const marks = place.querySelectorAll(".role-mark > *");
    for (const mark of [marks[0], marks[marks.length >> 1]].filter(Boolean)) {
      const { left, right, top, bottom } = mark.getBoundingClientRect();
      mark.dispatchEvent(new PointerEvent("pointermove", { bubbles: true, clientX: (left + right) / 2, clientY: (top + bottom) / 2 }));
      const text = tooltip.hidden ? "" : [...tooltip.children].map((one) => one.textContent).join(" | ");
      if (INTERNAL.test(text)) faults.push(`${name} has the tooltip "${text}"`);
    }
    tooltip.hidden = true;
  }

  for (const place of document.querySelectorAll(".chart")) {
    const [name, chart, picture] = [place.closest("figure").id, charts[place.dataset.chart], place.querySelector("svg")];
    if (!picture?.ariaLabel) {
      faults.push(`${name} is not drawn, or has no text alternative`);
      continue;
    }
    checkTexts(name, picture);
    checkLegend(name, picture);
    checkTooltip(name, place);
    const csv = await toCsv(chart).text();
    const internal = csv.match(INTERNAL) ?? (!chart.matrix && csv.split("\n")[0].match(/\w+_\w+/));
    if (internal) faults.push(`The CSV of ${name} has "${internal[0]}"`);
    const saved = document.body.appendChild(element("div", { style: "contain: strict" }));
    saved.innerHTML = await paperView(chart, chart.paperWidth).toSVG();
    checkTexts(`Saved, ${name}`, saved.firstChild);
    saved.remove();
  }

  for (const box of document.querySelectorAll("main *:has(> table), pre")) {
    if (isShown(box) && (box.scrollWidth > box.clientWidth + 1 || box.scrollHeight > box.clientHeight + 1)) faults.push(`Something in ${box.closest("[id]")?.id} scrolls`);
  }
  for (const cell of document.querySelectorAll("td, th, figcaption")) {
    if (INTERNAL.test(cell.textContent.replace(/\de\+\d|None /g, ""))) faults.push(`${cell.closest("[id]")?.id} shows "${cell.textContent}"`);
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("The page scrolls sideways");
  return faults;
}
