/** The parts that every form is made of. */

import type { ComponentChildren } from "preact";
import { PRESETS } from "./examples.ts";
import { Frame } from "./Field.tsx";
import type { Fault, Keys, Question, Vocabulary } from "./protocol.ts";
import { presetKeys } from "./question.ts";

export interface FormProps {
  vocabulary: Vocabulary;
  question: Question;
  faults: Fault[];
  onChange(question: Question): void;
  /** Takes files that the user chose for a field. `naming` gives the question that names one there. */
  onFiles(files: File[], naming: (name: string) => Question): void;
}

export function faultOf(faults: Fault[], field: string): string | undefined {
  return faults.find((fault) => fault.field === field)?.message;
}

export function Section({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section>
      <h2>{title}</h2>
      <div class="fields">{children}</div>
    </section>
  );
}

interface FoldProps {
  title: string;
  /** How many of its keys have a value. */
  set?: number;
  note?: string;
  startsOpen?: boolean;
  hasFault: boolean;
  children: ComponentChildren;
}

/** A fault opens it, and only the user closes it. */
export function Fold({ title, set = 0, note, startsOpen = false, hasFault, children }: FoldProps) {
  const reveal = (details: HTMLDetailsElement | null) => {
    if (details && hasFault) details.open = true;
  };
  return (
    <details class="fold" open={startsOpen} ref={reveal}>
      <summary>
        {title}
        {set > 0 && <small class="count">{set} set</small>}
        {note && <small>{note}</small>}
      </summary>
      <div class="fields">{children}</div>
    </details>
  );
}

interface SegmentsProps {
  label: string;
  names: string[];
  isChosen(name: string): boolean;
  onChoose(name: string): void;
}

export function Segments({ label, names, isChosen, onChoose }: SegmentsProps) {
  return (
    <fieldset class="segments wide" aria-label={label}>
      {names.map((name) => (
        <button key={name} type="button" aria-pressed={isChosen(name)} onClick={() => onChoose(name)}>
          {name}
        </button>
      ))}
    </fieldset>
  );
}

export function Presets({
  vocabulary,
  keys,
  onChoose,
}: {
  vocabulary: Vocabulary;
  keys: Keys;
  onChoose(changes: Keys): void;
}) {
  return (
    <Segments
      label="Presets"
      names={Object.keys(PRESETS)}
      isChosen={(name) =>
        Object.entries(presetKeys(name, vocabulary)).every(([key, text]) => (keys[key] ?? "") === text)
      }
      onChoose={(name) => onChoose(presetKeys(name, vocabulary))}
    />
  );
}

export function DocumentField({
  question,
  faults,
  onChange,
  label,
  help,
}: FormProps & { label: string; help: string }) {
  const rows = Math.min(24, Math.max(4, question.document.split("\n").length));
  return (
    <Frame name="document" label={<code>{label}</code>} help={help} fault={faultOf(faults, "document")} wide>
      {(ties) => (
        <textarea
          {...ties}
          rows={rows}
          spellcheck={false}
          value={question.document}
          onInput={(event) => onChange({ ...question, document: event.currentTarget.value })}
        />
      )}
    </Frame>
  );
}
