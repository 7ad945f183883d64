// The table of contents, links into closed sections, and tables that fit and sort.

for (const heading of document.querySelectorAll("h2[id]")) {
  document.getElementById("contents").append(element("a", { href: `#${heading.id}` }, heading.textContent));
}

function openLinked(hash) {
  const target = document.getElementById(decodeURIComponent(hash.slice(1)));
  const fold = target?.closest("details");
  if (!fold) return;
  fold.open = true;
  target.scrollIntoView();
}
openLinked(location.hash);
addEventListener("hashchange", () => openLinked(location.hash));
// A second click on a link does not change the address.
addEventListener("click", ({ target }) => openLinked(target.closest("a[href^='#']")?.hash ?? ""));

function fitTables() {
  for (const table of document.querySelectorAll(".scroll > table:not(details:not([open]) *)")) {
    table.classList.remove("stacked");
    if (table.offsetWidth <= table.parentNode.clientWidth + 1) continue;
    const headings = [...(table.tHead?.rows[0]?.cells ?? [])].map((cell) => cell.textContent.trim());
    for (const cell of table.querySelectorAll("tbody tr > *")) {
      if (headings[cell.cellIndex]) cell.dataset.heading = headings[cell.cellIndex];
    }
    table.classList.add("stacked");
  }
}
for (const change of ["DOMContentLoaded", "resize", "toggle"]) addEventListener(change, fitTables, true);
for (const change of ["input", "click"]) addEventListener(change, ({ target }) => target.closest(".example") && fitTables());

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
