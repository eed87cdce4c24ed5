import { useEffect, useMemo, useState } from "preact/hooks";
import { AnswerView } from "./AnswerView.tsx";
import { Compare } from "./Compare.tsx";
import { recognised, useDrop } from "./drop.ts";
import { EXAMPLE_FILES, EXAMPLES } from "./examples.ts";
import { FileButton, Words } from "./Field.tsx";
import { FleetForm } from "./FleetForm.tsx";
import { Form } from "./Form.tsx";
import { filesNamed, read, withAdded } from "./files.ts";
import type { OnAdvice } from "./flags.ts";
import { Header } from "./Header.tsx";
import { fromLink, toLink } from "./link.ts";
import type { Pin } from "./pins.ts";
import { Cancelled, type Planner } from "./planner.ts";
import type { Files, Question, Task, Vocabulary } from "./protocol.ts";
import { asked, carryOver, withKeys, withRemedy } from "./question.ts";
import { useSearch } from "./search.ts";
import { Toolbar } from "./Toolbar.tsx";

/** What the address asks. A question's bare name, or nothing, stands for its example. */
function opened(): { question: Question; files: Files } {
  const { question, files } = fromLink(location.hash) ?? { question: EXAMPLES.recommend, files: [] };
  return {
    question: location.hash.includes("?") ? question : EXAMPLES[question.task],
    files: new Map([...EXAMPLE_FILES, ...files]),
  };
}

export function App({ planner, vocabulary }: { planner: Planner; vocabulary: Vocabulary }) {
  const [{ question, files }, setInput] = useState(opened);
  const [others, setOthers] = useState(EXAMPLES);
  const [pins, setPins] = useState<Pin[]>([]);
  const [notice, setNotice] = useState("");
  const [isEditing, setEditing] = useState(false);

  const toAsk = useMemo(() => asked(question, vocabulary), [question]);
  const needed = useMemo(() => filesNamed(toAsk, files), [toAsk, files]);
  const link = useMemo(() => toLink(toAsk, needed), [toAsk, needed]);
  const [search, searchAgain] = useSearch(planner, toAsk, needed);

  const change = (question: Question, added: Files = new Map()) => {
    setNotice("");
    setInput(({ files }) => ({ question, files: added.size ? withAdded(files, added) : files }));
  };
  const report = (error: unknown) =>
    error instanceof Cancelled || setNotice(error instanceof Error ? error.message : String(error));
  const take = async (chosen: File[], naming?: (name: string) => Question) => {
    try {
      const taken = await read(chosen);
      planner.cancel();
      change(naming && chosen[0] ? naming(chosen[0].name) : await recognised(planner, question, taken), taken);
    } catch (error) {
      report(error);
    }
  };
  const follow: OnAdvice = (key, value) => {
    if (value !== undefined) return change(withKeys(question, { [key]: value }));
    setEditing(true);
    requestAnimationFrame(() => {
      const control = document.querySelector<HTMLElement>(`[data-field="${key}"] :is(input, select, button)`);
      control?.closest("details")?.setAttribute("open", "");
      control?.focus();
    });
  };
  const switchTo = (task: Task) => {
    setOthers({ ...others, [question.task]: question });
    change(carryOver(question, others[task], vocabulary));
    scrollTo(0, 0);
  };
  const togglePin = (pin: Pin) =>
    setPins((pins) => (pins.some(({ id }) => id === pin.id) ? pins.filter(({ id }) => id !== pin.id) : [...pins, pin]));

  const isDragging = useDrop(take);
  useEffect(() => history.replaceState(null, "", link.fragment), [link]);
  useEffect(() => {
    addEventListener("hashchange", () => {
      const { question, files } = opened();
      change(question, files);
    });
  }, []);
  const hasFieldFault = search.faults.some((fault) => fault.field !== null);
  useEffect(() => {
    if (hasFieldFault) setEditing(true);
  }, [hasFieldFault]);

  const { found, faults, state } = search;
  const Fields = question.task === "fleet" ? FleetForm : Form;
  const errors = [notice, ...faults.filter((fault) => fault.field === null).map((fault) => fault.message)];
  const warnings = [
    ...(state === "answered" ? (found?.warnings ?? []) : []),
    ...link.leftOut.map((name) => `${name} is too large for the link, so send the file with it.`),
  ];
  return (
    <>
      <Header task={question.task} onTask={switchTo} />
      <div class="layout">
        <button
          type="button"
          class="button edit control"
          aria-expanded={isEditing}
          aria-controls="form"
          onClick={() => setEditing(!isEditing)}
        >
          {isEditing ? "Hide the question" : "Change the question"}
        </button>
        <form
          id="form"
          class={isEditing ? "form control editing" : "form control"}
          aria-label="Question"
          onSubmit={(event) => event.preventDefault()}
        >
          <Fields vocabulary={vocabulary} question={question} faults={faults} onChange={change} onFiles={take} />
          <div class="drop">
            <p>Drop a config.json, a trace, a scenario or a fleet anywhere on this page. It stays in your browser.</p>
            <FileButton onFiles={take}>Open a file…</FileButton>
          </div>
        </form>
        <main id="answer" tabindex={-1} data-state={state} aria-busy={state === "searching"}>
          <Toolbar planner={planner} search={search} task={question.task} onRetry={searchAgain} onError={report} />
          {errors.filter(Boolean).map((text) => (
            <p key={text} class="notice error control" role="alert">
              <Words text={text} />
            </p>
          ))}
          {warnings.map((text) => (
            <p key={text} class="notice omitted">
              <Words text={text} />
            </p>
          ))}
          {found && (
            <div class="found" inert={found.question.task !== question.task}>
              <AnswerView
                planner={planner}
                found={found}
                pins={pins}
                keys={vocabulary.keys.filter((key) => key.tasks.includes(found.question.task))}
                onAdvice={follow}
                onPin={togglePin}
                onRemedy={(remedy) => change(withRemedy(question, remedy))}
              />
            </div>
          )}
        </main>
      </div>
      {pins.length > 0 && <Compare pins={pins} onChange={setPins} />}
      {isDragging && <div class="dropping">Drop to open. Nothing is uploaded.</div>}
    </>
  );
}
