/** One key of the vocabulary as a control, with its help and its fault. */

import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { joinList, splitList } from "./lists.ts";
import type { Key } from "./protocol.ts";

/** Text in which what stands between backticks is set as code. */
export function Words({ text }: { text: string }) {
  const pieces = text.split("`");
  return <>{pieces.length % 2 ? pieces.map((piece, at) => (at % 2 ? <code key={at}>{piece}</code> : piece)) : text}</>;
}

export function FaultNote({ fault }: { fault: string | undefined }) {
  return fault ? (
    <p class="fault wide" role="alert">
      <Words text={fault} />
    </p>
  ) : null;
}

/** The attributes that tie a control to its label, help and fault. */
export interface Ties {
  id: string;
  "aria-labelledby": string;
  "aria-describedby": string;
  "aria-invalid": boolean;
}

interface FrameProps {
  name: string;
  label: ComponentChildren;
  help?: string | undefined;
  fault?: string | undefined;
  wide?: boolean;
  children(ties: Ties): ComponentChildren;
}

export function Frame({ name, label, help, fault, wide, children }: FrameProps) {
  const id = useId();
  const [labelled, described] = [`${id}-label`, `${id}-notes`];
  return (
    <div class={wide ? "field wide" : "field"} data-field={name}>
      <label for={id} id={labelled}>
        {label}
      </label>
      {children({ id, "aria-labelledby": labelled, "aria-describedby": described, "aria-invalid": !!fault })}
      <div id={described}>
        <FaultNote fault={fault} />
        {help && (
          <p class="help">
            <Words text={help} />
          </p>
        )}
      </div>
    </div>
  );
}

export interface ControlProps {
  ties: Ties;
  value: string;
  onChange(value: string): void;
}

export function TextInput({ ties, value, onChange, placeholder }: ControlProps & { placeholder?: string | undefined }) {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;
  return (
    <input
      {...ties}
      {...plain}
      placeholder={placeholder}
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

export function Menu({
  ties,
  value,
  onChange,
  choices,
  blank,
}: ControlProps & { choices: string[]; blank?: string | undefined }) {
  const isListed = choices.includes(value) || (value === "" && blank !== undefined);
  return (
    <select {...ties} autocomplete="off" value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {blank !== undefined && <option value="">{blank}</option>}
      {(isListed ? choices : [value, ...choices]).map((choice) => (
        <option key={choice} value={choice}>
          {choice}
        </option>
      ))}
    </select>
  );
}

/** Any number of the choices, and whatever else the value names. */
export function Chips({ ties, value, onChange, choices }: ControlProps & { choices: string[] }) {
  const chosen = splitList(value);
  const toggle = (choice: string) =>
    chosen.includes(choice) ? chosen.filter((other) => other !== choice) : [...chosen, choice];
  return (
    <fieldset {...ties} class="chips">
      {[...new Set([...choices, ...chosen])].map((choice) => (
        <button
          key={choice}
          type="button"
          aria-pressed={chosen.includes(choice)}
          onClick={() => onChange(joinList(toggle(choice)))}
        >
          {choice}
        </button>
      ))}
    </fieldset>
  );
}

export function FileButton({ onFiles, children }: { onFiles(files: File[]): void; children: ComponentChildren }) {
  const choose = () => {
    const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
    input.addEventListener("change", () => onFiles([...(input.files ?? [])]));
    input.click();
  };
  return (
    <button type="button" class="button" onClick={choose}>
      {children}
    </button>
  );
}

interface KeyControlProps extends ControlProps {
  of: Key;
  placeholder?: string | undefined;
  onFiles(files: File[]): void;
}

/** The control that suits a key's kind. */
export function KeyControl({ of: key, placeholder, onFiles, ...control }: KeyControlProps) {
  const { ties, value, onChange } = control;
  if (key.kind === "switch") {
    const checked = /^(true|yes|1)$/i.test(value);
    return <input {...ties} type="checkbox" checked={checked} onChange={() => onChange(checked ? "" : "true")} />;
  }
  if (key.kind === "path") {
    return (
      <div class="pair">
        <TextInput {...control} placeholder="No file" />
        <FileButton onFiles={onFiles}>Choose…</FileButton>
      </div>
    );
  }
  if (key.choices.length === 0) return <TextInput {...control} placeholder={placeholder} />;
  if (key.list) return <Chips {...control} choices={key.choices} />;
  const isNeeded = ["model", "name"].includes(key.name);
  return <Menu {...control} choices={key.choices} blank={isNeeded ? undefined : "Default"} />;
}
