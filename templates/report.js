/**
 * Shows one view of a section at a time.
 * @param {HTMLElement} section
 */
function switchViews(section) {
  const views = [...section.querySelectorAll(".view")];
  const tabs = [...section.querySelectorAll(".tabs button")];
  const menu = section.querySelector("select");
  /** @param {number} chosen */
  const show = (chosen) => {
    views.forEach((view, index) => view.toggleAttribute("hidden", index !== chosen));
    tabs.forEach((tab, index) => tab.setAttribute("aria-pressed", String(index === chosen)));
    views[chosen].querySelectorAll(".chart").forEach((chart) => chart.dispatchEvent(new Event("shown")));
  };
  tabs.forEach((tab, index) => tab.addEventListener("click", () => show(index)));
  menu?.addEventListener("change", () => show(menu.selectedIndex));
  show(menu?.selectedIndex ?? 0);
}

/**
 * Orders two cells, with blanks last in either direction.
 * @param {HTMLTableCellElement} a
 * @param {HTMLTableCellElement} b
 * @param {number} direction 1 for ascending, -1 for descending.
 * @returns {number}
 */
function compareCells(a, b, direction) {
  const blanks = Number(a.matches(".blank")) - Number(b.matches(".blank"));
  const order = a.dataset.number && b.dataset.number
    ? Number(a.dataset.number) - Number(b.dataset.number)
    : a.innerHTML.localeCompare(b.innerHTML, "en", { numeric: true });
  return blanks || order * direction;
}

/** @param {HTMLTableElement} table */
function sortOnClick(table) {
  const headers = [...table.rows[0].cells];
  const rows = [...table.tBodies[0].rows];
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const ascending = header.ariaSort !== "ascending";
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = ascending ? "ascending" : "descending";
    const sorted = [...rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], ascending ? 1 : -1));
    table.tBodies[0].append(...sorted);
  }));
}

/**
 * Keeps the rows that hold every typed word.
 * @param {HTMLInputElement} input
 */
function filterOnInput(input) {
  const listing = /** @type {HTMLElement} */ (input.closest(".listing"));
  const output = /** @type {HTMLOutputElement} */ (listing.querySelector("output"));
  const rows = [...listing.querySelectorAll("tr")].slice(1);
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  input.addEventListener("input", () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => row.toggleAttribute("hidden", !words.every((word) => texts[index].includes(word))));
    output.value = input.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows` : "";
  });
}

/** @param {HTMLPreElement} code */
function addCopyButton(code) {
  const button = element("button", "copy", "Copy");
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    try {
      await navigator.clipboard.writeText(code.textContent ?? "");
      button.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages served over plain HTTP.
      code.closest("details")?.setAttribute("open", "");
      getSelection()?.selectAllChildren(code);
      button.textContent = "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  (code.previousElementSibling ?? code.parentElement)?.append(button);
}

document.body.classList.add("live");
document.querySelectorAll("figure").forEach((figure) => figure.dataset.chart && new ChartView(figure));
document.querySelectorAll("section").forEach(switchViews);
document.querySelectorAll("table").forEach((table) => table.tHead && sortOnClick(table));
document.querySelectorAll("input").forEach(filterOnInput);
document.querySelectorAll("pre").forEach(addCopyButton);
