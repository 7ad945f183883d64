// Draws one neuron: the positive part of its input on every pair. neuron_browser.py describes the data.
function browse({ neurons, orders, labels }) {
  const [filter, choice, canvas, caption] = ["neuron-filter", "neuron-choice", "picture", "about"].map((id) => document.getElementById(id));
  const [down, , across, key] = canvas.parentNode.children;
  const everyOrder = unpack(orders);
  let describe;

  function list() {
    const options = neurons.map((one, index) => new Option(`${index}: ${one.irrep}`, index));
    const shown = options.filter(({ value }) => !filter.value || neurons[value].irrep === filter.value);
    choice.replaceChildren(...shown);
    choice.selectedIndex = Math.max(0, shown.findIndex(({ value }) => neurons[value].inputs));
    draw();
  }

  function draw() {
    const one = neurons[choice.value];
    canvas.parentNode.hidden = !one.inputs;
    if (!one.inputs) {
      const why = one.irrep === "dead" ? "is dead: it adds next to nothing to the logits" : "is among the weakest, which this page has no room to draw";
      caption.textContent = `Neuron ${choice.value} ${why}.`;
      return;
    }
    const [left, right] = unpack(one.inputs);
    const [rows, columns] = one.orders.map((place) => everyOrder[place]);
    const valueAt = (i, j) => Math.max(left[rows[i]] + right[columns[j]], 0);
    const n = (canvas.width = canvas.height = left.length);
    const top = Math.max(Math.max(...left) + Math.max(...right), 0);
    const image = new ImageData(n, n);
    for (let i = 0; i < n * n; i++) {
      const level = valueAt(Math.floor(i / n), i % n) / (top || 1);
      image.data.set([247 - 69 * level, 247 - 223 * level, 247 - 204 * level, 255], 4 * i);
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
    [down.textContent, across.textContent] = one.titles;
    const rounded = (value) => value.toFixed(Math.max(0, Math.min(20, Math.floor(-Math.log10(2 * one.inputs.step)))));
    key.replaceChildren("0", element("i"), rounded(top));
    describe = (y, x) => {
      const [i, j] = [y, x].map((share) => Math.max(0, Math.min(n - 1, Math.floor(share * n))));
      return { a: labels[0][rows[i]], b: labels[1][columns[j]], Value: rounded(valueAt(i, j)) };
    };
    const cosets = one.cosets.map((name, side) => (name ? ` Of ${"ab"[side]} it reads only the coset of ${name}.` : ""));
    const shape = [["Rank one", one.rank_one], ["Alignment", one.alignment]]
      .filter(([, value]) => value !== null)
      .map(([name, value]) => ` ${name}: ${value.toFixed(2)}.`);
    caption.textContent = `Neuron ${choice.value} has a positive input where it is red.${cosets.join("")}${shape.join("")}`;
  }

  const kinds = [...new Set(neurons.map(({ irrep }) => irrep))].sort((one, other) => one.localeCompare(other, "en", { numeric: true }));
  filter.append(new Option("anything", ""), ...kinds.map((name) => new Option(name === "dead" ? "nothing (dead)" : name, name)));
  filter.addEventListener("input", list);
  choice.addEventListener("input", draw);
  canvas.addEventListener("pointermove", (event) => showTooltip(event, describe(event.offsetY / canvas.clientHeight, event.offsetX / canvas.clientWidth)));
  canvas.addEventListener("pointerleave", (event) => showTooltip(event, null));
  list();
}
