// The reader's input, run through the program line by line, beside the network.

const { program, examples, labels, task } = panel;
const isTable = program.kind === "table";
const form = document.querySelector("#try form"), view = document.querySelector("#try .lines"), remarks = document.querySelector("#try .remarks");
const fields = [...form.querySelectorAll("input")];
const MOST_TOKENS = 300, MOST_NUMBERS = 130, MOST_UNNUMBERED = 40, MOST_SCORES = 5;

const label = (index, names = labels.answers) => names[index] ?? String(index);
const same = (x, y) => JSON.stringify(x) === JSON.stringify(y);
const rounded = (x) => (typeof x === "boolean" ? (x ? "yes" : "no") : String(Number(x.toFixed(Math.abs(x) < 0.1 ? 3 : 2))));
const answersOf = (logits) => logits.map((row) => (program.kind === "sets" ? row.slice(0, examples[0].network[0].length).map((one) => one > 0) : np.argmax(row)));
const answerText = (one) => (isArray(one) ? `{${one.flatMap((may, i) => (may ? [label(i)] : [])).join(", ")}}` : label(+one));

// The page's copy of the network is used only if it gives PyTorch's answers on the stored inputs.
let copy;
function network() {
  if (copy === undefined) {
    copy = panel.network && loadNetwork(panel.network);
    const agrees = ({ input, asked, network: known }) => answersOf(copy(input).logits).every((one, t) => !asked[t] || same(one, known[t]));
    if (copy && !examples.slice(0, 4).every(agrees)) copy = null;
  }
  return copy;
}

function numberOf(word, names, size) {
  const known = names.length ? names : range(size).map(String), plain = (text) => text.replace(/\s/g, "").toLowerCase();
  const alike = known.filter((one) => plain(one) === plain(word));
  if (!known.includes(word) && alike.length !== 1) throw new RangeError(`“${word}” is not one of ${known.slice(0, 8).join(", ")}${known.length > 8 ? `, … ${known.at(-1)}` : ""}.`);
  return known.indexOf(known.includes(word) ? word : alike[0]);
}

// Labels may hold spaces and commas, so the longest that fits is taken.
function readTokens(text) {
  const longestFirst = labels.answers.filter((one) => /[\s,]/.test(one)).sort((x, y) => y.length - x.length), tokens = [];
  for (text = text.trim(); text; text = text.trimStart()) {
    const word = longestFirst.find((one) => text.startsWith(one)) ?? text.match(/^[^\s,]*/)[0];
    if (word) tokens.push(numberOf(word, labels.answers, task.isSeen.length));
    text = text.slice(word.length || 1);
  }
  if (!tokens.length) throw new RangeError("Type some tokens, with spaces between them.");
  if (tokens.length > MOST_TOKENS) throw new RangeError(`The page runs up to ${MOST_TOKENS} tokens.`);
  if (task.first !== null && tokens[0] !== task.first) tokens.unshift(task.first);
  if (task.separator !== null && !tokens.includes(task.separator)) tokens.push(task.separator);
  return tokens;
}

function outsideTask(given) {
  if (isTable) return rightAnswer(given) < 0 ? "The task has no answer for this input." : "";
  const [least, most] = task.lengths, odd = given.find((one, t) => !task.isSeen[one] || (task.isOnce[one] && given.indexOf(one) < t));
  if (odd !== undefined) return `No example of the task that we drew has “${label(odd)}”${task.isSeen[odd] ? " twice" : ""}, so this input may lie outside it.`;
  const isShort = task.separator === null ? false : given.indexOf(task.separator) < task.earliest;
  return given.length > most || isShort ? `This input lies outside the task, whose examples have ${least === most ? "" : `${least} to `}${most} tokens.` : "";
}

const rightAnswer = (given) => task.table?.[given.reduce((cell, index, i) => cell * task.sizes[i] + index, 0)];

function matrixText(rows) {
  const cells = each((x) => (typeof x === "number" ? String(Number(x.toFixed(2))) : rounded(x)), rows), width = Math.max(...flat(cells).map((one) => one.length));
  return cells.map((row) => row.map((one) => one.padStart(width)).join(" ")).join("\n");
}

function valueText(value) {
  if (!isArray(value)) return rounded(value);
  const numbers = flat(value);
  if (numbers.length > MOST_NUMBERS) return `${shapeOf(value).join(" × ")} numbers, too many to show`;
  if (rank(value) === 1 && value.length > MOST_UNNUMBERED) return value.map((one, i) => `${i}:\u00a0${rounded(one)}`).join("   ");
  return rank(value) === 1 ? value.map(rounded).join("  ") : rank(value) > 2 ? value.map(valueText).join("\n\n") : matrixText(value);
}

// A table's answer is the best of its scores. If that is all there is to it, they are the logits.
function scoreRows(scores, inside) {
  const areLogits = program.steps.at(-1).code === "np.argmax(scores)", logits = areLogits && inside?.logits[0];
  const best = range(scores.length).sort((i, j) => scores[j] - scores[i]).slice(0, MOST_SCORES);
  const column = (text) => [best.map(text).join("\n")];
  return [
    [`the best ${best.length} of ${scores.length}`, column((i) => (areLogits ? label(i) : `candidate ${i}`))],
    ["program", column((i) => rounded(scores[i]))],
    ["network, less its mean", logits && column((i) => rounded(logits[i] - np.mean(logits)))],
  ];
}

// An angle just short of a whole turn is shown as one just below 0.
const withinTurn = (angles) => each((one) => operators.Mod(one + 0.1, 2 * Math.PI) - 0.1, angles);
const shapedLike = (model, numbers) => (isArray(model) ? model.map((one) => shapedLike(one, numbers)) : numbers.shift());

// What the step's linear map reads at its place.
function heldAt(step, inside, stored) {
  if (!step.readout) return undefined;
  const { weights, bias, classes, position, is_angle } = step.readout, rows = inside?.held.get(step.hook);
  if (!rows) return is_angle && stored >= 0 ? withinTurn(step.stored[stored]) : step.stored[stored];
  step.map ??= nested(weights);
  const read = (row) => {
    const scores = linear(rank(row) > 1 && step.head !== null ? row[step.head] : flat(row), step.map, bias);
    if (is_angle) return range(scores.length / 2).map((i) => withinTurn(Math.atan2(scores[i + scores.length / 2], scores[i])));
    return classes ? classes[np.argmax(scores)] : scores;
  };
  return position === null ? rows.map(read) : read(rows.at(position));
}

// The position that a head attends to most, and the share of its attention there.
function attended(step, inside) {
  const pattern = step.head === null || !step.hook?.includes(".attn.") ? null : inside?.held.get(step.hook.replace(/hook_\w+$/, "hook_pattern"));
  return pattern?.map((heads) => `${np.argmax(heads[step.head])} (${Math.round(100 * np.max(heads[step.head]))}%)`);
}

// Rows of cells with a column for each position, which wrap together on a narrow screen.
function strip(rows) {
  rows = rows.filter(([, cells]) => cells);
  const column = (cells, className = "") => element("div", { className }, ...cells);
  const cell = (one, kind) => element("span", { className: one?.kind ?? kind ?? "" }, one?.text ?? one ?? "");
  const columns = rows[0][1].map((_, t) => column(rows.map(([, cells, kind]) => cell(cells[t], kind))));
  const made = element("div", { className: "strip" }, column(rows.map(([name]) => cell(name)), "names"), ...columns);
  made.style.setProperty("--rows", rows.length);
  return made;
}

// Values that belong to no position, side by side.
function pair(rows) {
  rows = rows.filter(([, cells]) => cells);
  const box = ([name, [one]]) => element("div", { className: one.kind ?? "" }, element("small", {}, rows.length > 1 ? name : ""), one.text ?? one);
  return element("div", { className: "pair" }, ...rows.map(box));
}

function askedPositions(given, stored) {
  const start = isTable || task.separator === null ? 0 : given.indexOf(task.separator);
  return examples[stored]?.asked ?? given.map((_, t) => t >= start);
}

function answerRows(answer, given, found, stored) {
  const asked = askedPositions(given, stored);
  const right = examples[stored]?.right ?? (isTable && rightAnswer(given) >= 0 ? [rightAnswer(given)] : undefined);
  const cells = (all, other) => all?.map((one, t) => (asked[t] ? { text: answerText(one), kind: other && answerText(one) !== answerText(other[t]) ? "is-wrong" : "strong" } : ""));
  return [["program", cells(isTable ? [answer] : answer, found)], ["network", cells(found)], ["right answer", cells(right, found)]];
}

function lineView(step, value, given, inside, stored, found) {
  const held = heldAt(step, inside, stored), isByPosition = step.axis !== null, asked = askedPositions(given, stored);
  const byPosition = (x) => (isByPosition ? (step.axis ? stack(x, step.axis) : x) : [x]);
  const values = byPosition(value), text = step.name === "answer" ? answerText : valueText;
  const reads = held === undefined ? undefined : (isByPosition ? held : [held]).map((one, t) => (isArray(one) ? shapedLike(values[t], [...one]) : one));
  const top = isByPosition ? [["position", range(given.length).map(String), "soft"], ["token", given.map((one) => label(one)), "soft"], ["its number", given.some((one) => label(one) !== String(one)) && given.map(String), "soft"]] : [];
  const rows = step === program.steps.at(-1) ? answerRows(value, given, found, stored)
    : isTable && step.name === "scores" ? scoreRows(value, inside)
    : [["program", values.map(text)], ["without whole turns", step.readout?.is_angle && values.map(withinTurn).map(text)], ["network", reads?.map((one, t) => (asked[t] === (step.readout.is_asked ?? asked[t]) ? text(one) : ""))], ["looks most at", isByPosition && attended(step, inside), "soft"]];
  const quality = step.readout && `${step.readout.classes ? "is right on" : "explains"} ${percent(step.readout.quality)} of ${step.readout.classes ? "other inputs" : "the variance"}`;
  const note = [step.remark, step.name !== "answer" && (reads ? `A linear map reads the network's value there, and ${quality}.` : step.hook && !step.readout && "We found no linear map that reads the whole value there, so the network's is not shown.")].filter(Boolean).join(". ");
  return element("li", {}, element("code", {}, `${step.name} = ${step.code}`), element("p", { className: "context" }, ...note.split("`").map((part, i) => (i % 2 ? element("i", {}, part) : part))), isByPosition ? strip([...top, ...rows]) : pair(rows));
}

let latest;
function show() {
  try {
    const given = isTable ? fields.map((field, i) => numberOf(field.value.trim(), labels.inputs[i], task.sizes[i])) : readTokens(fields[0].value);
    const stored = examples.findIndex((one) => same(one.input, given)), fits = isTable || given.length <= (panel.network?.n_ctx ?? Infinity);
    const inside = fits ? network()?.(given) : undefined, found = inside ? answersOf(inside.logits) : examples[stored]?.network;
    const values = runProgram(program, given);
    view.replaceChildren(...program.steps.map((step, i) => lineView(step, values[i], given, inside, stored, found)));
    const absent = fits ? "The network is not in this page, so its answers are known only for the examples." : `The network takes up to ${panel.network.n_ctx} tokens.`;
    remarks.textContent = [stored < 0 && outsideTask(given), !found && absent].filter(Boolean).join(" ");
    latest = { given, next: isTable ? undefined : (found ?? values.at(-1)).at(-1) };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    view.replaceChildren();
    remarks.textContent = error.message;
    latest = undefined;
  }
  // A finder's own drawing follows the same input.
  form.given = latest?.given;
  form.dispatchEvent(new Event("shown"));
}

function enter(given) {
  fields.forEach((field, i) => (field.value = isTable ? label(given[i], labels.inputs[i]) : given.map((one) => label(one)).join(" ")));
  show();
}

let shown = 0;
form.addEventListener("input", show);
form.addEventListener("submit", (event) => event.preventDefault());
form.elements.another.addEventListener("click", () => enter(examples[++shown % examples.length].input));
form.elements.next?.addEventListener("click", () => latest && enter([...latest.given, latest.next]));
enter(examples[0].input);
