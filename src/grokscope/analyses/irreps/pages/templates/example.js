// The worked example: one pair on its way through the network. example.py describes the data.
function showExample(example) {
  const { lefts, rights, labels, numbers, renumbering, terms, theory, weights, outputs } = example;
  const [left, right, another, drawing] = ["example-a", "example-b", "example-next", "example"].map((id) => document.getElementById(id));
  const part = (name) => drawing.querySelector(`[data-part="${name}"]`);
  const [before, between, after] = example.expression;
  const answers = unpack(example.answers);
  const trained = example.trained && unpack(example.trained);
  const dot = (one, other) => one.reduce((sum, value, i) => sum + value * other[i], 0);
  const [GREY, INK] = ["#b4b8bf", "#000000"];

  // Short labels first, so that permutations go by the number of things that they move.
  const byLabel = (one, other) => one.length - other.length || one.localeCompare(other, "en", { numeric: true });
  const answerOrder = [...labels[2].keys()].sort((one, other) => (numbers ? numbers[one] - numbers[other] : byLabel(labels[2][one], labels[2][other])));

  // Each takes places in `lefts` and `rights`, and returns the neurons, the logits and their terms.
  function fromWeights() {
    const [fromA, fromB, unembed] = [weights.left, weights.right, weights.unembed].map(unpack);
    const bases = weights.bases.map(unpack);
    return (i, j) => {
      const hidden = fromA[i].map((value, neuron) => Math.max(value + fromB[j][neuron], 0));
      const logits = unembed.map((column, c) => dot(hidden, column) + weights.bias[c]);
      const project = (basis) => {
        const sizes = basis.map((direction) => dot(direction, logits));
        return logits.map((_, c) => basis.reduce((sum, direction, k) => sum + sizes[k] * direction[c], 0));
      };
      return { inputs: [fromA[i], fromB[j]], hidden, logits, parts: bases.map(project) };
    };
  }

  function fromOutputs() {
    const [hidden, logits, ...parts] = [outputs.hidden, outputs.logits, ...outputs.terms].map(unpack);
    return (i, j) => {
      const pair = i * rights.length + j;
      return { hidden: hidden[pair], logits: [...logits[pair]], parts: parts.map((rows) => rows[pair]) };
    };
  }

  // A labelled row with a bar for each value. `range` holds its lowest and highest level.
  function strip(name, values, colourOf, { range: [low, high], height, marked, note = "", stack = [], describe }) {
    const bar = (place, from, to) => `M${place + 0.1} ${-from}V${-to}h0.8V${-from}z`;
    const paths = new Map();
    values.forEach((value, place) => paths.set(colourOf(place), (paths.get(colourOf(place)) ?? "") + bar(place, 0, value)));
    const span = high - low || 1;
    const picture = svgElement("svg", { viewBox: `0 ${-high} ${values.length} ${span}`, preserveAspectRatio: "none", height, role: "img", "aria-label": `${name} ${note}` });
    const margin = values.length / 120;
    if (marked !== undefined) picture.append(svgElement("rect", { class: "marked", x: marked - margin, y: -high, width: 1 + 2 * margin, height: span }));
    for (const [fill, d] of paths) picture.append(svgElement("path", { d, fill }));
    let level = 0;
    for (const { value, colour } of stack) picture.append(svgElement("path", { d: bar(marked, level, (level += value)), fill: colour }));
    picture.addEventListener("pointermove", (event) => {
      const { x, width } = picture.getBoundingClientRect();
      const place = Math.max(0, Math.min(values.length - 1, Math.floor(((event.clientX - x) / width) * values.length)));
      showTooltip(event, { ...describe(place), Value: signed(values[place]) });
    });
    picture.addEventListener("pointerleave", (event) => showTooltip(event, null));
    const title = element("div", {}, element("span", {}, name), element("small", {}, `${signed(low)} to ${signed(high)}`));
    return element("div", { className: "bars" }, title, picture, element("b", {}, note));
  }

  const rangeOf = (...rows) => [Math.min(0, ...rows.map((row) => Math.min(...row))), Math.max(0, ...rows.map((row) => Math.max(...row)))];
  const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(1)}`;

  function drawNeurons({ inputs, hidden }, names) {
    const colourOf = (neuron) => example.neuronColours[neuron];
    const describe = (place) => ({ Neuron: example.neuronOrder[place] });
    const range = inputs && rangeOf(...inputs);
    part("inputs")?.replaceChildren(...inputs.map((row, side) => strip(`${"ab"[side]} = ${names[side]}`, row, colourOf, { range, height: 40, describe })));
    const firing = `${hidden.filter((value) => value > 0).length} fire`;
    part("neurons")?.replaceChildren(strip("neurons", hidden, colourOf, { range: rangeOf(hidden), height: 44, note: firing, describe }));
  }

  function drawScores(result, rightAnswer) {
    const [logits, ...parts] = [result.logits, ...result.parts].map((row) => answerOrder.map((one) => row[one]));
    const answer = answerOrder.indexOf(rightAnswer);
    const describe = (place) => ({ Answer: labels[2][answerOrder[place]] });
    const mean = logits.reduce((sum, value) => sum + value) / logits.length; // which the softmax ignores
    const total = logits.map((value) => value - mean);
    const rest = total.map((value, c) => parts.reduce((left, row) => left - row[c], value));
    const rows = terms.length ? [...terms, { name: "all the rest", colour: GREY }].map((term, k) => ({ ...term, values: parts[k] ?? rest })) : [];
    const range = rangeOf(...rows.map(({ values }) => values));
    const height = rows.length > 4 ? 26 : 40;
    const strips = rows.map(({ name, colour, values }) => strip(name, values, () => colour, { range, height, marked: answer, note: signed(values[answer]), describe }));
    // The right answer's bar is divided among the terms that raise it.
    const raising = rows.filter(({ values }) => values[answer] > 0);
    const scale = Math.max(total[answer], 0) / raising.reduce((sum, { values }) => sum + values[answer], 0);
    const stack = raising.map(({ colour, values }) => ({ colour, value: scale * values[answer] }));
    const sum = strip(rows.length ? "their sum" : "scores", total, () => "#5b626d", { range: rangeOf(total), height: 110, marked: answer, note: signed(total[answer]), stack, describe });
    const ticks = [0, 0.5, 1].map((share) => describe(Math.round(share * (answerOrder.length - 1))).Answer);
    sum.append(element("div", { className: "axis" }, ...ticks.map((label) => element("div", {}, label))));
    sum.classList.add("sum");
    part("scores").replaceChildren(...strips, sum);
  }

  function dial({ frequency, colour }, elements) {
    const n = numbers.length;
    const face = svgElement("svg", { viewBox: "-62 -62 124 124", role: "img", "aria-label": `The angles at frequency ${frequency}` });
    face.append(svgElement("circle", { r: 42, fill: "none", stroke: GREY }), svgElement("path", { d: "M0 0H42", stroke: GREY, "stroke-dasharray": "2 3" }));
    const marks = elements.map((one) => (frequency * numbers[one]) % n);
    marks.forEach((mark, k) => {
      const [x, y] = [Math.cos((2 * Math.PI * mark) / n), -Math.sin((2 * Math.PI * mark) / n)];
      face.append(svgElement("path", { d: `M0 0L${42 * x} ${42 * y}`, stroke: k < 2 ? INK : colour, "stroke-width": k < 2 ? 1 : 3.5, "stroke-linecap": "round" }));
      face.append(k < 2 ? svgElement("text", { x: 52 * x, y: 52 * y + 4, fill: INK }, "ab"[k]) : svgElement("circle", { cx: 42 * x, cy: 42 * y, r: 5, fill: colour }));
    });
    const [a, b, sum] = marks;
    return element("div", { className: "dial" }, face, element("b", {}, `frequency ${frequency}`), `${a} + ${b} → ${sum}`);
  }

  function product({ name, entries }, elements) {
    const [, size] = entries.shape;
    const all = unpack(entries);
    const [a, b, ab] = elements.map((one, k) => {
      const grid = svgElement("svg", { viewBox: `0 0 ${size} ${size}`, role: "img", "aria-label": `The matrix of ${["a", "b", "ab"][k]}` });
      all[one].forEach((value, cell) => {
        const place = { x: cell % size, y: Math.floor(cell / size), width: 0.96, height: 0.96 };
        grid.append(svgElement("rect", { ...place, fill: value > 0 ? "#b2182b" : "#2166ac", opacity: Math.abs(value) }));
      });
      const sign = element("b", {}, all[one][0] > 0 ? "+1" : "−1");
      return element("div", { className: "matrix" }, size > 1 ? grid : sign, ["ρ(a)", "ρ(b)", "ρ(ab)"][k]);
    });
    return element("div", { className: "product" }, element("b", {}, name), a, "×", b, "=", ab);
  }

  // How the task's own values become the numbers that are added.
  function renumbered(elements, names) {
    const [{ formulas, base, logs }, n] = [renumbering, numbers.length];
    const [x, y, sum] = elements.map((one) => numbers[one]);
    const [logA, logB, logAnswer] = logs ? elements.map((one, side) => logs[side][one]) : [];
    const power = (exponent) => [`${base}`, element("sup", {}, exponent)];
    const powers = logs ? [`${names[0]} = `, ...power(logA), ` and ${names[1]} = `, ...power(logB), ` mod ${n + 1}. `] : [];
    const answer = logs && logAnswer === sum ? [", and ", ...power(sum), ` = ${names[2]}.`] : [`, which stands for ${names[2]}.`];
    if (logs && formulas[0] === "log(a)" && formulas[1] === "-log(b)") {
      return [...powers, `${x} − ${logB} = ${sum} mod ${n}`, ...answer, ` To subtract, b's hands turn the other way: −${logB} = ${y} mod ${n}.`];
    }
    return [...powers, `${formulas[0]} = ${x} and ${formulas[1]} = ${y}. ${x} + ${y} = ${sum} mod ${n}`, ...answer];
  }

  const run = weights ? fromWeights() : fromOutputs();
  function draw() {
    const [i, j] = [Number(left.value), Number(right.value)];
    const elements = [lefts[i], rights[j], answers[i][j]];
    const names = elements.map((one, side) => labels[side][one]);
    const result = (drawing.result = run(i, j));
    const top = Math.max(...result.logits);
    const choice = result.logits.indexOf(top);
    const confidence = 1 / result.logits.reduce((sum, logit) => sum + Math.exp(logit - top), 0);
    const isRight = choice === elements[2];
    const seen = !trained ? "" : trained[i][j] ? " It was trained on this pair." : " It never saw this pair in training.";
    part("sum").textContent = `${before}${names[0]}${between}${names[1]}${after} = ${names[2]}`;
    part("verdict").replaceChildren(
      `The network answers ${labels[2][choice]}, with probability ${confidence > 0.9999 ? "over 99.99%" : percent(confidence)}: `,
      element("b", { className: isRight ? "is-right" : "is-wrong" }, isRight ? "right." : "wrong."),
      seen,
    );
    if (renumbering && numbers) part("renumbering").replaceChildren(...renumbered(elements, names));
    part("theory")?.replaceChildren(...(theory.dials?.map((one) => dial(one, elements)) ?? theory.matrices.map((one) => product(one, elements))));
    drawNeurons(result, names);
    drawScores(result, elements[2]);
  }

  for (const [side, [choice, elements]] of [[left, lefts], [right, rights]].entries()) {
    const options = elements.map((one, place) => new Option(labels[side][one], place));
    choice.append(...options.sort((one, other) => byLabel(one.text, other.text)));
    choice.value = example.start[side];
    choice.addEventListener("input", draw);
  }
  another.addEventListener("click", () => {
    for (const choice of [left, right]) choice.selectedIndex = Math.floor(Math.random() * choice.length);
    draw();
  });
  addEventListener("pageshow", draw); // after Back, the browser may have changed the menus
  draw();
}
