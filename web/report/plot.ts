/** A chart's data, as src/report/brief/charts.rs writes it, drawn as SVG. */

import { shape } from "./dom.ts";

export interface Point {
  x: number;
  y: number;
  band: [number, number] | null;
  marked: boolean;
  tip: string[];
  label: string | null;
  detail: number | null;
}

export interface Series {
  name: string;
  points: Point[];
  overlay: boolean;
  stroke: [colour: number, dashes: number] | null;
}

export interface Chart {
  x_label: string;
  y_label: string;
  series: Series[];
  rule: { x: number; label: string; shade: "left" | "right" | null } | null;
  style: "lines" | "steps" | "stacked";
}

/** A point as it was drawn. */
export interface Dot {
  series: number;
  point: Point;
  x: number;
  y: number;
  node: SVGElement;
}

interface Scale {
  ticks: number[];
  place(value: number): number;
}

const MARGIN = { left: 54, right: 20, top: 32, bottom: 44 };
const COLOURS = 10;
const DASHES = ["none", "7 4", "2 3", "9 3 2 3"];
const LABEL = { letter: 7, height: 12 };

export function setStroke(node: HTMLElement | SVGElement, chart: Chart, index: number): void {
  const series = chart.series[index];
  const [colour, dashes] = series?.stroke ?? [index, series?.overlay ? 1 : Math.floor(index / COLOURS)];
  node.style.setProperty("--colour", series?.overlay ? "var(--ink)" : `var(--series-${colour % COLOURS})`);
  node.style.setProperty("--dashes", DASHES[dashes % DASHES.length] ?? null);
}

/** Runs from zero, at the pixel `from`, to a round number that holds every value, at `to`. */
function scale(values: number[], from: number, to: number): Scale {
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

/** Each point of the shown series with the values that it spans: from zero, or from the stack below it. */
function spans(chart: Chart, shown: number[]) {
  const stack = new Map<number, number>();
  return shown.map((index) => {
    const series = chart.series[index];
    const stacked = chart.style === "stacked" && !series?.overlay;
    const points = (series?.points ?? []).map((point) => {
      const low = stacked ? (stack.get(point.x) ?? 0) : 0;
      if (stacked) stack.set(point.x, low + point.y);
      return { point, low, high: low + point.y };
    });
    return { index, stacked, points };
  });
}

export class Plot {
  readonly dots: Dot[] = [];
  private readonly svg: SVGElement;
  private readonly chart: Chart;
  private readonly right: number;
  private readonly bottom: number;
  private readonly x: Scale;
  private readonly y: Scale;

  constructor(svg: SVGElement, chart: Chart, shown: number[], width: number) {
    const height = Math.max(280, Math.min(380, width * 0.5));
    [this.svg, this.chart, this.right, this.bottom] = [svg, chart, width - MARGIN.right, height - MARGIN.bottom];
    const lines = spans(chart, shown);
    const points = lines.flatMap((line) => line.points);
    const reach = points.flatMap(({ point }) => (point.marked && point.band ? point.band : [point.x]));
    this.x = scale([...reach, chart.rule?.x ?? 0], MARGIN.left, this.right);
    this.y = scale(
      points.map(({ high }) => high),
      this.bottom,
      MARGIN.top,
    );
    svg.replaceChildren();
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.drawAxes();
    this.drawRule();
    // The first series lies on top, except in a stack, whose overlays do.
    const order = chart.style === "stacked" ? lines.toSorted((a, b) => +b.stacked - +a.stacked) : lines.toReversed();
    for (const line of order) this.drawLine(line);
    for (const line of lines) this.drawDots(line);
    this.drawLabels();
  }

  private drawAxes(): void {
    const { svg, x, y, right, bottom } = this;
    const label = (tick: number, { ticks }: Scale) => {
      const notation = Math.max(...ticks) < 1e5 ? "standard" : "compact";
      return tick.toLocaleString("en", { maximumSignificantDigits: 4, notation });
    };
    for (const tick of y.ticks) {
      const at = y.place(tick);
      shape(svg, "line", { class: "grid", x1: MARGIN.left, x2: right, y1: at, y2: at });
      shape(svg, "text", { x: MARGIN.left - 7, y: at + 4, "text-anchor": "end" }, label(tick, y));
    }
    for (const tick of x.ticks) {
      shape(svg, "text", { x: x.place(tick), y: bottom + 17, "text-anchor": "middle" }, label(tick, x));
    }
    shape(svg, "text", { x: 0, y: 12 }, this.chart.y_label);
    shape(svg, "text", { x: right, y: bottom + MARGIN.bottom - 6, "text-anchor": "end" }, this.chart.x_label);
  }

  private drawRule(): void {
    const { svg, right, bottom } = this;
    const { rule } = this.chart;
    if (!rule) return;
    const at = this.x.place(rule.x);
    if (rule.shade) {
      const [from, to] = rule.shade === "left" ? [MARGIN.left, at] : [at, right];
      shape(svg, "rect", { class: "missed", x: from, y: MARGIN.top, width: to - from, height: bottom - MARGIN.top });
    }
    shape(svg, "line", { class: "rule", x1: at, x2: at, y1: MARGIN.top, y2: bottom });
    const place = at > right / 2 ? { x: at - 6, "text-anchor": "end" } : { x: at + 6, "text-anchor": "start" };
    shape(svg, "text", { class: "rule-label", y: MARGIN.top - 4, ...place }, rule.label);
  }

  private group(className: string, index: number): SVGElement {
    const group = shape(this.svg, "g", { class: className, "data-series": index });
    setStroke(group, this.chart, index);
    return group;
  }

  private drawLine({ index, stacked, points }: ReturnType<typeof spans>[number]): void {
    const group = this.group("series", index);
    const corner = (x: number, y: number) => `${Math.min(this.x.place(x), this.right)},${this.y.place(y)}`;
    const edge = (side: "low" | "high") =>
      points.flatMap((span, at) => {
        const next = this.chart.style === "lines" ? undefined : points[at + 1];
        return [span, ...(next ? [next] : [])].map(({ point }) => corner(point.x, span[side]));
      });
    const band = (end: 0 | 1) => points.flatMap(({ point }) => (point.band ? [corner(point.band[end], point.y)] : []));
    const outline = (one: string[], other: string[]) => [...one, ...other.reverse()].join(" ");
    if (stacked) {
      shape(group, "polygon", { class: "area", points: outline(edge("high"), edge("low")) });
      return;
    }
    shape(group, "polygon", { class: "band", points: outline(band(0), band(1)) });
    shape(group, "polyline", { class: `line ${this.chart.style}`, points: edge("high").join(" ") });
    for (const { band, marked, y } of points.map(({ point }) => point)) {
      const ends = marked && band?.map((end) => corner(end, y));
      if (ends) shape(group, "polyline", { class: "whisker", points: ends.join(" ") });
    }
  }

  private drawDots({ index, points }: ReturnType<typeof spans>[number]): void {
    const group = this.group("dots", index);
    const name = this.chart.series[index]?.name;
    for (const { point, high } of points) {
      const [x, y] = [this.x.place(point.x), this.y.place(high)];
      const [kind, r] = point.marked ? ["marked", 5.5] : point.band ? ["small", 2.5] : ["unseen", 4];
      const label = [name, ...point.tip].filter(Boolean).join(". ");
      const node = shape(group, "circle", { class: kind, cx: x, cy: y, r, role: "button", "aria-label": label });
      if (point.detail !== null) node.dataset.detail = String(point.detail);
      this.dots.push({ series: index, point, x, y, node });
    }
  }

  /** A label that would cover an earlier one is left to the point's tip. */
  private drawLabels(): void {
    const taken: { x: number; y: number; width: number }[] = [];
    for (const { point, x, y } of this.dots) {
      if (!point.label) continue;
      const width = point.label.length * LABEL.letter;
      const isFree = (at: number) =>
        taken.every(
          (other) => Math.abs(other.y - y) > LABEL.height || at + width < other.x || other.x + other.width < at,
        );
      const at = [x + 9, x - 9 - width].find((at) => at + width < this.right + MARGIN.right && isFree(at));
      if (at === undefined) continue;
      taken.push({ x: at, y, width });
      shape(this.svg, "text", { class: "dot-label", x: at, y: y + 4 }, point.label);
    }
  }
}
