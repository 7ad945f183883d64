// Draws one neuron: the positive part of its input on every pair, with elements sorted by coset.
function browse(neurons) {
  const [choice, canvas, caption] = ["neuron-choice", "picture", "about"].map((id) => document.getElementById(id));
  const subgroups = (one) => one.cosets.map((fit) => (fit ? fit[0] : "none"));
  for (const [index, one] of neurons.entries()) {
    const cosets = one.cosets.some(Boolean) ? `, cosets of ${subgroups(one).join(" and ")}` : "";
    choice.add(new Option(`${one.neuron}: ${one.irrep}${cosets}`, index));
  }

  function draw() {
    const one = neurons[choice.value];
    const [left, right] = one.inputs.map((text) => Array.from(atob(text), (c) => c.charCodeAt(0) - 128));
    const n = (canvas.width = canvas.height = left.length);
    const top = Math.max(Math.max(...left) + Math.max(...right), 1);
    const image = new ImageData(n, n);
    for (let i = 0; i < n * n; i++) {
      const level = Math.max(left[Math.floor(i / n)] + right[i % n], 0) / top;
      image.data.set([247 - 69 * level, 247 - 223 * level, 247 - 204 * level, 255], 4 * i);
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
    const sides = one.cosets.map((fit) => (fit ? `in ${n / fit[1]} cosets of ${fit[0]}` : "in no cosets"));
    const shape = [["Rank one", one.rank_one], ["Alignment", one.alignment]]
      .filter(([, value]) => value !== null)
      .map(([name, value]) => ` ${name}: ${value.toFixed(2)}.`);
    caption.textContent = `Neuron ${one.neuron} fires where it is red. Down: a, ${sides[0]}. Across: b, ${sides[1]}.${shape.join("")}`;
  }
  choice.addEventListener("input", draw);
  draw();
}
