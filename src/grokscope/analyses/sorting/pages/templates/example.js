// The worked example: a row for each value that the model writes. example.py describes the data.
function showExample({ heads, lists }) {
  const [list, head, table, verdict] = ["list", "head", "steps", "verdict"].map((id) => document.getElementById(`example-${id}`));
  const isSorted = ({ given, written }) => given.toSorted((one, other) => one - other).every((value, step) => `${value}` === written[step]);
  list.append(...lists.map((one, place) => new Option(one.given.join(" ") + (one.outside ? " (outside the task)" : isSorted(one) ? "" : " (it fails)"), place)));
  head.append(...heads.map((name, place) => new Option(name, place)));
  head.parentNode.hidden = heads.length < 2;

  const rounded = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(100 * share)}%`);

  function draw() {
    const { given, written, attention, outside } = lists[list.value];
    const left = given.toSorted((one, other) => one - other);
    const shaded = (share, className = "") => element("td", { className: `share ${className}`, style: `--share: ${share}` }, rounded(share));
    const rows = written.map((value, step) => {
      // After a mistake, what is due follows from what the model did write.
      const due = left.find((one) => !(one < Number(written[step - 1])));
      if (left.includes(Number(value))) left.splice(left.indexOf(Number(value)), 1);
      const shares = attention[head.value]?.[step];
      const cells = shares?.map((share, place) => shaded(share, given[place] === due ? "due" : "")) ?? [];
      if (shares) cells.push(shaded(1 - shares.reduce((sum, share) => sum + share)));
      const isRight = value === `${due}`;
      const answer = element("th", { className: isRight ? "is-right" : "is-wrong" }, isRight || due === undefined ? value : `${value}, not ${due}`);
      return element("tr", {}, element("th", { scope: "row" }, step ? written[step - 1] : "MID"), ...cells, answer);
    });
    const titles = ["reads", ...(heads.length ? [...given, "rest"] : []), "writes"];
    table.tHead.replaceChildren(element("tr", {}, ...titles.map((title) => element("th", { scope: "col" }, title))));
    table.tBodies[0].replaceChildren(...rows);
    const isRight = isSorted(lists[list.value]);
    verdict.replaceChildren(`It writes ${written.join(" ")}: `, element("b", { className: isRight ? "is-right" : "is-wrong" }, isRight ? "right." : "wrong."), outside && ` This list lies outside the task: ${outside}.`);
  }

  document.getElementById("example-next").addEventListener("click", () => {
    list.selectedIndex = (list.selectedIndex + 1) % lists.length;
    draw();
  });
  for (const choice of [list, head]) choice.addEventListener("input", draw);
  addEventListener("pageshow", draw); // after Back, the browser may have changed the menus
  draw();
}
