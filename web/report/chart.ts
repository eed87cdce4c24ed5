import { addTabStops, all, element, moveByKeys, shape } from "./dom.ts";
import { type Chart, type Dot, Plot, setStroke } from "./plot.ts";

const NEAR_PIXELS = 36;

/** A chart whose points answer to a pointer, a finger or the keyboard. It is drawn anew at each width. */
export class ChartView {
  private static readonly views = new WeakMap<Element, ChartView>();
  private readonly chart: Chart;
  private readonly svg: SVGElement;
  private readonly tip = element("div", "tip");
  private readonly hidden = new Set<number>();
  private dots: Dot[] = [];
  private current: Dot | undefined;
  private width = 0;

  static of(figure: Element): ChartView | undefined {
    return ChartView.views.get(figure);
  }

  constructor(figure: HTMLElement) {
    ChartView.views.set(figure, this);
    this.chart = JSON.parse(figure.dataset.chart ?? "");
    const name = `${this.chart.y_label} against ${this.chart.x_label}`;
    this.svg = shape(figure, "svg", { role: "group", "aria-label": name });
    this.tip.hidden = true;
    figure.append(this.tip, this.legend(), this.caption());
    this.listen();
    const redraw = () => figure.clientWidth !== this.width && this.draw(figure.clientWidth);
    new ResizeObserver(() => requestAnimationFrame(redraw)).observe(figure);
  }

  draw(width: number): void {
    if (width === 0) return;
    this.width = width;
    const shown = [...this.chart.series.keys()].filter((index) => !this.hidden.has(index));
    this.dots = new Plot(this.svg, this.chart, shown, width).dots;
    const marked = this.dots.filter((dot) => dot.point.marked);
    for (const { node } of this.dots) node.tabIndex = -1;
    addTabStops((marked.length ? marked : this.dots.slice(0, 1)).map((dot) => dot.node));
    this.show(undefined);
    if (this.chart.rule) this.bringOut(shown[0]);
  }

  private listen(): void {
    const { svg } = this;
    svg.addEventListener("pointermove", (event) => event.pointerType !== "touch" && this.show(this.nearest(event)));
    svg.addEventListener("pointerleave", (event) => event.pointerType !== "touch" && this.show(undefined));
    // A click would otherwise focus whichever dot lies on top, which need not be the nearest.
    svg.addEventListener("mousedown", (event) => event.preventDefault());
    svg.addEventListener("click", (event) => this.click(event));
    // On the figure, since Chromium makes an SVG with such listeners a stop of its own.
    svg.parentElement?.addEventListener("focusin", (event) =>
      this.show(this.dots.find(({ node }) => node === event.target)),
    );
    svg.parentElement?.addEventListener("focusout", () => this.show(undefined));
    moveByKeys(svg, () => this.dots.map((dot) => dot.node));
  }

  /** Passes a click near a dot on to it. A finger cannot hover, so its first tap on a small dot shows the tip. */
  private click(event: MouseEvent): void {
    if (event.detail === 0) return;
    event.stopPropagation();
    const dot = this.nearest(event);
    const opens = dot?.point.marked || dot === this.current;
    this.show(dot);
    if (opens) dot?.node.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  }

  private nearest({ clientX, clientY }: MouseEvent): Dot | undefined {
    const { left, top } = this.svg.getBoundingClientRect();
    // A row of the answer wins over the small dots around it.
    const distance = ({ x, y, point }: Dot) =>
      Math.hypot(left + x - clientX, top + y - clientY) + (point.marked ? 0 : 5);
    const near = this.dots.filter((dot) => distance(dot) < NEAR_PIXELS);
    return near.sort((a, b) => distance(a) - distance(b))[0];
  }

  private show(dot: Dot | undefined): void {
    this.current?.node.classList.remove("current");
    this.current = dot;
    this.tip.hidden = !dot;
    if (!dot) return;
    dot.node.classList.add("current");
    this.bringOut(dot.series);
    this.tip.replaceChildren(element("b", "", this.chart.series[dot.series]?.name ?? ""), dot.point.tip.join("\n"));
    this.tip.style.left = `${Math.max(0, Math.min(dot.x + 12, this.width - this.tip.offsetWidth))}px`;
    this.tip.style.top = `${dot.y + 14}px`;
  }

  private bringOut(series: number | undefined): void {
    for (const group of all<SVGElement>(this.svg, ".series")) {
      group.classList.toggle("focus", group.dataset.series === String(series));
    }
  }

  private legend(): HTMLElement {
    const legend = element("div", "legend");
    legend.hidden = this.chart.series.length < 2;
    for (const [index, { name, overlay }] of this.chart.series.entries()) {
      const button = legend.appendChild(element("button", "", name));
      const sample = shape(button, "svg", { viewBox: "0 0 22 10", "aria-hidden": "true" });
      const isArea = this.chart.style === "stacked" && !overlay;
      shape(sample, "line", { x2: 22, y1: 5, y2: 5, "stroke-width": isArea ? 10 : 3 });
      button.prepend(sample);
      setStroke(button, this.chart, index);
      button.ariaPressed = "true";
      button.addEventListener("pointerenter", () => this.bringOut(index));
      button.addEventListener("click", () => {
        const wasHidden = this.hidden.delete(index);
        if (!wasHidden) this.hidden.add(index);
        button.ariaPressed = String(wasHidden);
        this.draw(this.width);
      });
    }
    return legend;
  }

  private caption(): HTMLElement {
    const points = this.chart.series.flatMap((series) => series.points);
    const meaning = [
      points.some((point) => point.band) && "Large dots are the ranked rows, and the band is the 80% range. ",
      this.chart.rule?.shade && "The shaded side misses the target. ",
    ];
    const use = [
      points.some((point) => point.detail !== null)
        ? "Click a dot for its details"
        : "Point at the chart for its figures",
      ", or move through it with the arrow keys.",
      this.chart.series.length > 1 && " Click a name to hide it.",
    ];
    const text = (parts: unknown[]) => parts.filter(Boolean).join("");
    return element("p", "aside", text(meaning), element("span", "control", text(use)));
  }
}
