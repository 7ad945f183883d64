// The table of contents, links into closed sections, and tables that sort.

for (const heading of document.querySelectorAll("section[id] h2, h2[id]")) {
  const href = `#${heading.closest("[id]").id}`;
  document.getElementById("contents").append(element("a", { href }, heading.textContent));
}

function openLinked() {
  const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  const fold = target?.closest("details");
  if (!fold) return;
  fold.open = true;
  target.scrollIntoView();
}
openLinked();
addEventListener("hashchange", openLinked);

// A number such as "1,250" or "99.5%" sorts as one. A cell with no value always comes last.
function sortKey(cell) {
  const text = (cell?.dataset.sort ?? cell?.firstChild?.textContent ?? "").trim() || cell?.textContent.trim();
  if (!text || text === "–") return null;
  const number = Number(text.replace(/[,%<]/g, ""));
  return Number.isNaN(number) ? text : number;
}

function sortBy(table, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (one, other) => {
    if (one === null || other === null) return (one === null) - (other === null);
    if (typeof one !== typeof other) return typeof one === "number" ? -1 : 1;
    return sign * (typeof one === "number" ? one - other : one.localeCompare(other, "en", { numeric: true }));
  };
  const keyed = [...table.tBodies[0].rows].map((row) => ({ row, key: sortKey(row.cells[heading.cellIndex]) }));
  table.tBodies[0].append(...keyed.sort((one, other) => compare(one.key, other.key)).map(({ row }) => row));
}

for (const heading of document.querySelectorAll("table.sortable thead th")) {
  heading.append(element("button", { onclick: () => sortBy(heading.closest("table"), heading) }, ...heading.childNodes));
}
