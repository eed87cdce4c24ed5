// Uses the page as a reader would, and leaves what it finds in an <xmp> element.

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {any[]} The matches that are on show.
 */
const visible = (selector, within = document) =>
  [...within.querySelectorAll(selector)].filter((node) => node.checkVisibility());

/** @param {() => object} probe */
function report(probe) {
  const { errors } = /** @type {any} */ (window);
  let result = null;
  try {
    result = probe();
  } catch (error) {
    errors.push(String(error));
  }
  const overflows = document.documentElement.scrollWidth > innerWidth;
  const found = document.createElement("xmp");
  found.textContent = JSON.stringify({ errors, overflows, result }).replaceAll("<", "\\u003c");
  document.body.append(found);
}

/** @returns {object} */
function overview() {
  const tiles = visible(".tile");
  return {
    title: visible("h1")[0].textContent,
    obeyed: "obeyed" in window || document.images.length > 0,
    tiles: { feasible: tiles.length, infeasible: visible(".none").length },
    shades: new Set(tiles.map((tile) => getComputedStyle(tile).backgroundColor)).size,
    charts: visible("svg:has(polyline)").map((svg) => svg.ariaLabel),
    bars: visible(".bars").length,
  };
}

/** @returns {object} */
function recommendation() {
  return { ...sortAndFilter(), ...exploreFrontier(), copied: copyTwoCommands() };
}

/** @returns {object} */
function sortAndFilter() {
  const [listing] = visible(".listing:has(input)");
  const header = visible("th", listing).find((cell) => cell.textContent === "output\ntok/s");
  const sort = () => {
    header.querySelector("button").click();
    return visible("tbody tr", listing).map((row) => Number(row.cells[header.cellIndex].textContent.replace(",", "")));
  };
  /** @param {string} words */
  const filter = (words) => {
    const input = listing.querySelector("input");
    input.value = words;
    input.dispatchEvent(new Event("input"));
    return visible("tbody tr", listing).length;
  };
  return { rising: sort(), falling: sort(), filtered: ["SGLang →", "nothing", ""].map(filter) };
}

/** @returns {object} */
function exploreFrontier() {
  const [chart] = visible(".chart");
  const dot = chart.querySelector('[data-series="0"] circle[r="6"]').getBoundingClientRect();
  const [clientX, clientY] = [dot.x + dot.width / 2, dot.y + dot.height / 2];
  chart.querySelector("svg").dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
  const found = {
    tip: visible(".tip")[0].textContent,
    bandWidth: chart.querySelector(".focus .band").getBBox().width,
    winnerMeetsTarget: clientX + 1 >= chart.querySelector(".missed").getBoundingClientRect().right,
    series: [visible(".series").length],
    rules: [visible(".rule-label")[0].textContent],
  };
  visible(".legend button")[1].click();
  found.series.push(visible(".series").length);
  visible(".tabs button").find((tab) => tab.textContent === "TTFT").click();
  found.rules.push(visible(".rule-label")[0].textContent);
  return found;
}

/** @returns {string[]} */
function copyTwoCommands() {
  /** @type {string[]} */
  const copied = [];
  navigator.clipboard.writeText = async (text) => void copied.push(text);
  const [menu] = visible("select");
  for (const rank of [0, 1]) {
    menu.selectedIndex = rank;
    menu.dispatchEvent(new Event("change"));
    visible(".command + .copy")[0].click();
  }
  return copied;
}
