import { render } from "preact";
import { startPage } from "../report/answer.ts";
import { App } from "./App.tsx";
import { Planner } from "./planner.ts";

const root = document.getElementById("app") as HTMLElement;
try {
  const planner = await Planner.load();
  const vocabulary = await planner.call(new Map(), "form");
  startPage();
  root.replaceChildren();
  render(<App planner={planner} vocabulary={vocabulary} />, root);
} catch (error) {
  root.querySelector("progress")?.remove();
  root.querySelector("p")?.replaceChildren(`The planner could not be loaded: ${(error as Error).message}`);
}
