/** The parts that every form is made of. */

import type { ComponentChildren } from "preact";
import { Frame } from "./Field.tsx";
import type { Fault, Question, Vocabulary } from "./protocol.ts";

export interface FormProps {
  vocabulary: Vocabulary;
  question: Question;
  faults: Fault[];
  onChange(question: Question): void;
  /** Takes files that the user chose for a key. */
  onFiles(files: File[], key?: string): void;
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
  hasFault: boolean;
  children: ComponentChildren;
}

/** A fault opens it, and only the user closes it. */
export function Fold({ title, set = 0, hasFault, children }: FoldProps) {
  const reveal = (details: HTMLDetailsElement | null) => {
    if (details && hasFault) details.open = true;
  };
  return (
    <details class="fold" ref={reveal}>
      <summary>
        {title}
        {set > 0 && <small>{set} set</small>}
      </summary>
      <div class="fields">{children}</div>
    </details>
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
