/**
 * @typedef {{x: number, y: number, band: ?[number, number], marked: boolean, tip: string[]}} Point
 * @typedef {{name: string, points: Point[]}} Series
 * @typedef {{x: number, label: string, shade: ?("left" | "right")}} Rule
 * @typedef {{x_label: string, y_label: string, series: Series[], rule: ?Rule}} Chart
 * @typedef {{ticks: number[], place: (value: number) => number}} Scale
 */

const COLOURS = [
  "#1a5fb4", "#e07b00", "#26864a", "#9141ac", "#0f9bb0",
  "#c2407e", "#7a6a1c", "#5e6b7a", "#7fb024", "#8a4b2d",
];
const MARGIN = { left: 58, right: 22, top: 30, bottom: 44 };
const HOVER_PIXELS = 40;

/**
 * @param {string} tag
 * @param {string} className
 * @param {string} [text]
 * @returns {HTMLElement}
 */
function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/**
 * Appends an SVG element.
 * @param {Element} parent
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {string} [text]
 * @returns {SVGElement}
 */
function shape(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, String(value)));
  node.textContent = text;
  return parent.appendChild(node);
}

/**
 * Runs from zero to a round number that holds every value.
 * @param {number[]} values
 * @param {number} from The pixel of zero.
 * @param {number} to The pixel of the last tick.
 * @returns {Scale}
 */
function scale(values, from, to) {
  const most = values.reduce((a, b) => Math.max(a, b), 0) || 1;
  const rough = most / Math.max(3, Math.min(8, Math.abs(to - from) / 60));
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((round) => round * decade >= rough) ?? 10);
  const steps = Math.ceil(most / step);
  return {
    ticks: Array.from({ length: steps + 1 }, (_, index) => index * step),
    place: (value) => from + ((to - from) * value) / (steps * step),
  };
}

/** A chart whose series can be hovered and hidden. It is drawn anew at each width. */
class ChartView {
  /** @param {HTMLElement} figure */
  constructor(figure) {
    /** @type {Chart} */
    this.chart = JSON.parse(figure.dataset.chart ?? "");
    this.figure = figure;
    /** @type {Set<number>} */
    this.hidden = new Set();
    /** @type {{series: number, point: Point, x: number, y: number}[]} */
    this.placed = [];
    this.svg = shape(figure, "svg", { role: "img", "aria-label": `${this.chart.y_label} against ${this.chart.x_label}` });
    this.tip = element("div", "tip");
    this.tip.hidden = true;
    figure.append(this.tip, this.legend(), element("p", "aside", this.caption()));
    this.svg.addEventListener("pointermove", (event) => this.hover(event));
    this.svg.addEventListener("pointerdown", (event) => this.hover(event));
    this.svg.addEventListener("mouseleave", () => (this.tip.hidden = true));
    figure.addEventListener("shown", () => this.draw());
    addEventListener("resize", () => this.draw());
  }

  /** @returns {string} */
  caption() {
    const { series, rule } = this.chart;
    return [
      series[0]?.points.some((point) => point.band) && "Large dots are the rows of this report, and the band is the 80% range.",
      rule?.shade && "The shaded side misses the target.",
      series.length > 1 ? "Point at a dot for its figures; click a name to hide it." : "Point at a dot for its figures.",
    ].filter(Boolean).join(" ");
  }

  /** @returns {HTMLElement} */
  legend() {
    const legend = element("div", "legend");
    legend.hidden = this.chart.series.length < 2;
    this.chart.series.forEach(({ name }, index) => {
      const button = legend.appendChild(element("button", "", name));
      button.prepend(element("i", ""));
      button.style.setProperty("--colour", COLOURS[index]);
      button.ariaPressed = "true";
      button.addEventListener("pointerenter", () => this.focus(index));
      button.addEventListener("click", () => {
        const wasHidden = this.hidden.delete(index);
        if (!wasHidden) this.hidden.add(index);
        button.ariaPressed = String(wasHidden);
        this.draw();
      });
    });
    return legend;
  }

  draw() {
    const width = this.figure.clientWidth;
    if (width === 0) return;
    const height = Math.max(280, Math.min(420, width * 0.6));
    const { series, rule } = this.chart;
    const shown = [...series.keys()].filter((index) => !this.hidden.has(index));
    const points = shown.flatMap((index) => series[index].points);
    const reach = points.flatMap((point) => (point.marked && point.band ? point.band : [point.x]));
    const x = scale([...reach, rule?.x ?? 0], MARGIN.left, width - MARGIN.right);
    const y = scale(points.map((point) => point.y), height - MARGIN.bottom, MARGIN.top);
    this.svg.replaceChildren();
    Object.entries({ width, height, viewBox: `0 0 ${width} ${height}` })
      .forEach(([name, value]) => this.svg.setAttribute(name, String(value)));
    this.drawAxes(x, y, width, height);
    if (rule) this.drawRule(rule, x.place(rule.x), width, height);
    this.placed = [];
    [...shown].reverse().forEach((index) => this.drawSeries(index, x, y, width - MARGIN.right));
    this.focus(shown[0]);
  }

  /**
   * @param {Scale} x
   * @param {Scale} y
   * @param {number} width
   * @param {number} height
   */
  drawAxes(x, y, width, height) {
    /** @param {number} tick */
    const label = (tick) => tick.toLocaleString("en", { maximumSignificantDigits: 4, notation: tick < 1e6 ? "standard" : "compact" });
    for (const tick of y.ticks) {
      const at = y.place(tick);
      shape(this.svg, "line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: at, y2: at });
      shape(this.svg, "text", { x: MARGIN.left - 7, y: at + 4, "text-anchor": "end" }, label(tick));
    }
    for (const tick of x.ticks) {
      shape(this.svg, "text", { x: x.place(tick), y: height - MARGIN.bottom + 17, "text-anchor": "middle" }, label(tick));
    }
    shape(this.svg, "text", { x: 0, y: 12 }, this.chart.y_label);
    shape(this.svg, "text", { x: width - MARGIN.right, y: height - 6, "text-anchor": "end" }, this.chart.x_label);
  }

  /**
   * @param {Rule} rule
   * @param {number} at
   * @param {number} width
   * @param {number} height
   */
  drawRule({ label, shade }, at, width, height) {
    const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
    if (shade) {
      const [from, to] = shade === "left" ? [MARGIN.left, at] : [at, width - MARGIN.right];
      shape(this.svg, "rect", { class: "missed", x: from, y: top, width: to - from, height: bottom - top });
    }
    shape(this.svg, "line", { class: "rule", x1: at, x2: at, y1: top, y2: bottom });
    const place = at > width / 2 ? { x: at - 6, "text-anchor": "end" } : { x: at + 6, "text-anchor": "start" };
    shape(this.svg, "text", { class: "rule-label", y: top - 4, ...place }, label);
  }

  /**
   * @param {number} index
   * @param {Scale} x
   * @param {Scale} y
   * @param {number} right The pixel that bands stop at.
   */
  drawSeries(index, x, y, right) {
    const { points } = this.chart.series[index];
    const group = shape(this.svg, "g", { class: "series", "data-series": index });
    group.style.setProperty("--colour", COLOURS[index]);
    /** @type {(value: number, point: Point) => string} */
    const corner = (value, point) => `${Math.min(x.place(value), right)},${y.place(point.y)}`;
    /** @param {number} end */
    const edge = (end) => points.flatMap((point) => (point.band ? [corner(point.band[end], point)] : []));
    shape(group, "polygon", { class: "band", points: [...edge(0), ...edge(1).reverse()].join(" ") });
    shape(group, "polyline", { class: "line", points: points.map((point) => corner(point.x, point)).join(" ") });
    for (const point of points) {
      if (point.marked && point.band) {
        shape(group, "polyline", { class: "whisker", points: point.band.map((end) => corner(end, point)).join(" ") });
      }
      const [cx, cy] = [x.place(point.x), y.place(point.y)];
      if (point.marked || point.band) shape(group, "circle", { cx, cy, r: point.marked ? 6 : 2.5 });
      this.placed.push({ series: index, point, x: cx, y: cy });
    }
  }

  /**
   * Brings out one series and its band.
   * @param {number} index
   */
  focus(index) {
    for (const group of this.svg.querySelectorAll("g")) {
      group.classList.toggle("focus", group.dataset.series === String(index));
    }
  }

  /** @param {PointerEvent} event */
  hover(event) {
    const box = this.svg.getBoundingClientRect();
    const distances = this.placed.map(({ x, y }) => Math.hypot(box.left + x - event.clientX, box.top + y - event.clientY));
    const least = distances.reduce((a, b) => Math.min(a, b), Infinity);
    this.tip.hidden = least > HOVER_PIXELS;
    if (this.tip.hidden) return;
    // The first series is drawn last, so it wins where dots coincide.
    const { series, point, x, y } = this.placed[distances.lastIndexOf(least)];
    this.focus(series);
    this.tip.textContent = [this.chart.series[series].name, ...point.tip].filter(Boolean).join("\n");
    this.tip.style.left = `${Math.max(0, Math.min(x + 12, box.width - this.tip.offsetWidth))}px`;
    this.tip.style.top = `${y + 14}px`;
  }
}

