// A state machine, with the program's input going in and the state moving.
function showMachine(machine) {
  const part = (name) => document.getElementById(`machine-${name}`);
  const { states, tokens, transitions, answers } = machine;
  const form = document.querySelector("#try form");
  const name = (token) => tokens[token] ?? String(token);
  const arrows = transitions.flatMap((row, from) =>
    [...new Set(row)].filter((to) => to !== null).map((to) => ({ from, to, tokens: row.flatMap((one, token) => (one === to ? [token] : [])) })),
  );
  // With many arrows, only those of the token that is being read can be told apart.
  const drawsAll = arrows.length <= 40 && tokens.length <= 8;
  let input = [], path = [], now = 0, timer = null, problem = "";

  function load(given) {
    [input, path, problem] = [given, [machine.start], ""];
    for (const token of input) {
      const next = transitions[path.at(-1)][token] ?? null;
      if (next === null) {
        problem = `No input that was tried has “${name(token)}” in the state ${states[path.at(-1)]}, so the drawing stops before position ${path.length - 1}.`;
        break;
      }
      path.push(next);
    }
    show(Math.min(1, path.length - 1));
  }

  function show(position) {
    now = Math.max(0, Math.min(position, path.length - 1));
    part("tape").replaceChildren(...input.map((token, i) => element("button", {
      textContent: name(token), className: i + 1 === now ? "is-now" : i < now ? "is-read" : "", disabled: i + 1 >= path.length, onclick: () => show(i + 1),
    })));
    const state = path[now], given = answers[state] === null ? "" : ` Where an answer is asked in that state, it is ${answers[state]}.`;
    const move = now ? `At position ${now - 1}, “${name(input[now - 1])}” leads from the state ${states[path[now - 1]]} to ${states[state]}.${given}` : `It starts in the state ${states[state]}.`;
    part("says").textContent = [move, drawsAll || !now ? "" : "The grey arrows show where this token leads from the other states.", problem].join(" ");
    draw();
  }

  function draw() {
    const isRing = !drawsAll || arrows.some(({ from, to }) => Math.abs(from - to) > 1);
    const room = part("drawing").clientWidth || 600, { places, width, height, size } = (isRing ? ring : line)(room);
    const picture = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, width, role: "img", "aria-label": `A machine of ${states.length} states` });
    const isTaken = ({ from, to }) => now > 0 && from === path[now - 1] && to === path[now];
    const shown = arrows.filter((one) => drawsAll || (now && one.tokens.includes(input[now - 1])));
    for (const one of shown.sort((a, b) => isTaken(a) - isTaken(b))) {
      const label = drawsAll ? one.tokens.map(name).join(", ") : "";
      picture.append(svgElement("g", { class: isTaken(one) ? "is-now" : "" }, ...arrow(places[one.from], places[one.to], size, label)));
    }
    places.forEach(({ x, y, beside }, state) => {
      const [value, isNow] = [states[state], state === path[now]];
      const node = svgElement("g", { class: isNow ? "is-now" : "" }, svgElement("title", {}, `State ${value}${answers[state] === null ? "" : `, answer ${answers[state]}`}`));
      node.append(svgElement("circle", { cx: x, cy: y, r: size, class: state === machine.start ? "start" : "" }));
      const short = /^(\d )+\d$/.test(value) ? value.replaceAll(" ", "") : value, font = Math.min(13, (2.8 * size) / short.length);
      if (font >= 8) node.append(svgElement("text", { x, y, class: "state", style: `font-size: ${font}px` }, short));
      if (beside && answers[state] !== null) node.append(svgElement("text", { x: beside.x, y: beside.y, class: "given", style: `text-anchor: ${beside.anchor}` }, answers[state]));
      picture.append(node);
    });
    part("drawing").replaceChildren(picture);
  }

  // `out` is the direction in which a state's loop points.
  function ring(room) {
    const longest = Math.max(...answers.map((one) => (one ?? "").length)), hasAnswers = states.length <= 32 && room >= 360 + 12 * longest;
    const width = Math.min(room, states.length > 8 ? 720 : 260 + 40 * states.length + 12 * longest), margin = hasAnswers ? 60 + 6 * longest : drawsAll ? 70 : 36;
    const radius = width / 2 - margin, size = Math.min(22, (0.88 * Math.PI * radius) / states.length), height = 2 * radius + (drawsAll ? 150 : 110);
    const places = states.map((_, i) => {
      const out = (2 * Math.PI * i) / states.length - Math.PI / 2, turn = drawsAll && hasAnswers ? 0.7 : 0;
      const [x, y, dx, dy] = [width / 2 + radius * Math.cos(out), height / 2 + radius * Math.sin(out), Math.cos(out + turn), Math.sin(out + turn)];
      const anchor = Math.abs(dx) < 0.1 ? "middle" : dx > 0 ? "start" : "end";
      const beside = { x: x + (size + 6) * dx, y: y + (size + (anchor === "middle" ? 18 : 11)) * dy, anchor };
      return { x, y, out: hasAnswers && !drawsAll ? out + Math.PI : out - turn, beside: hasAnswers && beside };
    });
    return { places, width, height, size };
  }

  // Along the page if that fits, and otherwise down it.
  function line(room) {
    const gap = Math.min(140, room / states.length), isAcross = gap >= 76;
    const places = states.map((_, i) => {
      const [x, y] = isAcross ? [gap * (i + 0.5), 80] : [room / 2, 76 * (i + 0.5)];
      return { x, y, out: isAcross ? -Math.PI / 2 : Math.PI, beside: isAcross ? { x, y: y + 48, anchor: "middle" } : { x: x + 40, y, anchor: "start" } };
    });
    return { places, size: 19, width: isAcross ? gap * states.length : room, height: isAcross ? 144 : 76 * states.length };
  }

  function arrow(from, to, size, label) {
    const at = ({ x, y }, angle, distance) => ({ x: x + distance * Math.cos(angle), y: y + distance * Math.sin(angle) });
    const text = ({ x, y }) => `${x} ${y}`, isLoop = from === to;
    const along = Math.atan2(to.y - from.y, to.x - from.x), length = Math.hypot(to.x - from.x, to.y - from.y);
    const [leaves, arrives] = isLoop ? [from.out - 0.5, from.out + 0.5] : [along - 0.4, along + Math.PI + 0.4];
    const reach = isLoop ? 2.4 * size : Math.max(size + 4, Math.min(length / 3, 90));
    const points = [at(from, leaves, size), at(from, leaves, reach), at(to, arrives, reach), at(to, arrives, size)];
    const middle = { x: (points[0].x + 3 * points[1].x + 3 * points[2].x + points[3].x) / 8, y: (points[0].y + 3 * points[1].y + 3 * points[2].y + points[3].y) / 8 };
    const tip = [points[3], at(points[3], arrives + 0.4, 9), at(points[3], arrives - 0.4, 9)];
    return [
      svgElement("path", { class: "arrow", d: `M ${text(points[0])} C ${points.slice(1).map(text).join(" ")}` }),
      svgElement("polygon", { class: "tip", points: tip.map(text).join(" ") }),
      svgElement("text", at(middle, isLoop ? from.out : along - Math.PI / 2, isLoop ? 14 : 9), label),
    ];
  }

  function pause() {
    timer = clearInterval(timer);
    part("play").textContent = "Play";
  }

  part("play").onclick = () => {
    if (timer) return pause();
    if (now === path.length - 1) show(0);
    part("play").textContent = "Pause";
    timer = setInterval(() => (now < path.length - 1 ? show(now + 1) : pause()), 900);
  };
  part("back").onclick = () => show(now - 1);
  part("next").onclick = () => show(now + 1);
  addEventListener("resize", draw);
  form.addEventListener("shown", () => load(form.given ?? []));
  document.querySelector("#try .lines").before(document.getElementById("machine"));
  load(form.given ?? []);
}
