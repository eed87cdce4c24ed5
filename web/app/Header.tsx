import { TASKS, type Task } from "./protocol.ts";

const TITLES: Record<Task, [name: string, asks: string]> = {
  recommend: ["Recommend", "The best deployment on these GPUs"],
  sweep: ["Sweep", "How the answer changes"],
  plan: ["Plan", "The cheapest way to meet a demand"],
  fleet: ["Fleet", "Many services, hour by hour"],
};

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

export function Header({ task, onTask }: { task: Task; onTask(task: Task): void }) {
  return (
    <header class="masthead control">
      <button type="button" class="button skip" onClick={() => document.getElementById("answer")?.focus()}>
        Skip to the answer
      </button>
      <p class="brand">
        <img src="icon.svg" alt="" width="24" height="24" />
        inferplan
      </p>
      <nav aria-label="Kind of question">
        {TASKS.map((each) => (
          <button key={each} type="button" aria-current={each === task} onClick={() => each !== task && onTask(each)}>
            {TITLES[each][0]}
            <small>{TITLES[each][1]}</small>
          </button>
        ))}
      </nav>
      <button
        type="button"
        class="button theme"
        aria-label="Switch between light and dark"
        title="Light or dark"
        onClick={switchTheme}
      />
    </header>
  );
}
