/** The form of a fleet: its GPUs, its services, and the file that they make. */

import type { ComponentChildren } from "preact";
import { useMemo, useRef, useState } from "preact/hooks";
import { NEW_SERVICE } from "./examples.ts";
import { FaultNote, Frame, KeyControl, Menu } from "./Field.tsx";
import {
  type Fleet,
  fieldName,
  keysOf,
  type Place,
  placed,
  readFleet,
  type Table,
  withEntry,
  withEntryKeys,
  withoutEntry,
} from "./fleet.ts";
import { FLEET_KEYS, LABELS } from "./labels.ts";
import { DocumentField, Fold, type FormProps, faultOf, Presets, Section, Segments } from "./parts.tsx";
import type { Key, Keys, Vocabulary } from "./protocol.ts";

const GPU = ["name", "owned", "price", "reserved_price"];
const SERVICE = ["name", "model", "input_tokens", "output_tokens", "ttft", "tpot"];
const TOP = ["growth", "headroom"];

/** The ways to give a service's demand. The first key of each tells it from the others. */
const DEMANDS: Record<string, string[]> = {
  "By the hour": ["demand"],
  Constant: ["request_rate"],
  "Daily volume": ["requests_per_day", "start", "deadline"],
};
const DEMAND_KEYS = Object.values(DEMANDS).flat();
/** Keys of a plan that a service cannot have. */
const NOT_OFFERED = ["concurrency", "requests", "price", "prefill_gpu", "top", ...DEMAND_KEYS];

interface EntryProps extends FormProps {
  place: Place;
  keys: Keys;
  startsOpen?: boolean;
}

export function FleetForm(given: FormProps) {
  const { question, vocabulary, onChange } = given;
  const fleet = useMemo(() => readFleet(question.document), [question.document]);
  const fields = ([table]: Place) => (table === "gpu" ? GPU : SERVICE);
  const faults = given.faults.map((fault) => (fleet && fault.field ? placed(fault, fleet, fields) : fault));
  const props = { ...given, faults };
  const [newest, setNewest] = useState("service.0");
  const add = (table: Table, name: string, keys: Keys) => {
    setNewest(fieldName([table, fleet?.[table].length ?? 0]));
    onChange(withEntry(question, table, name, keys));
  };
  const addGpu = (fleet: Fleet) => {
    const isFree = (name: string) => !fleet.gpu.some((gpu) => gpu.name === name);
    const name = ["h100", "h200", "b200", ...describe(vocabulary, ["gpu", 0], "name").choices].find(isFree);
    add("gpu", name ?? "h100", { owned: "8" });
  };
  const entries = (fleet: Fleet, table: Table, Entry: typeof GpuEntry) =>
    fleet[table].map((entry, index, all) => (
      // The entries that follow a removed one must not inherit its state.
      <Entry
        key={`${index} of ${all.length}`}
        {...props}
        place={[table, index]}
        keys={keysOf(entry)}
        startsOpen={fieldName([table, index]) === newest}
      />
    ));
  return (
    <>
      {fleet && (
        <>
          <Section title="GPUs that you own or can rent">
            {entries(fleet, "gpu", GpuEntry)}
            <button type="button" class="button" onClick={() => addGpu(fleet)}>
              Add a GPU type
            </button>
          </Section>
          <Section title="Services">
            {entries(fleet, "service", ServiceEntry)}
            <button type="button" class="button" onClick={() => add("service", "service", NEW_SERVICE)}>
              Add a service
            </button>
          </Section>
          <Section title="For every service">
            <Fields {...props} place={[]} keys={keysOf(fleet)} names={TOP} />
            <OtherFields {...props} place={[]} keys={keysOf(fleet)} shown={[...TOP, "format"]} />
          </Section>
        </>
      )}
      <section class="more">
        <Fold title="Fleet file" hasFault={!fleet || !!faultOf(faults, "document")}>
          <DocumentField {...props} label="fleet.toml" help="A change in the fields above drops its comments." />
        </Fold>
      </section>
    </>
  );
}

/** A key of the vocabulary, or one that only a fleet has. */
function describe(vocabulary: Vocabulary, [table]: Place, name: string): Key {
  const find = (name: string) => vocabulary.keys.find((key) => key.name === name);
  const own = table === "gpu" || name in FLEET_KEYS;
  const key: Key = {
    name,
    group: "",
    help: FLEET_KEYS[name]?.help ?? "",
    tasks: [],
    kind: name === "demand" ? "path" : "text",
    list: false,
    varies: false,
    replacedByTrace: false,
    choices: table === "gpu" && name === "name" ? (find("gpu")?.choices ?? []) : [],
  };
  return (own ? undefined : find(name)) ?? key;
}

function Fields({
  names,
  place,
  keys,
  vocabulary,
  question,
  faults,
  onChange,
  onFiles,
}: EntryProps & { names: string[] }) {
  const field = (name: string) => {
    const key = describe(vocabulary, place, name);
    const [label, blank] = FLEET_KEYS[name]?.label ?? LABELS[name] ?? [];
    const set = (text: string) => withEntryKeys(question, place, { [name]: text });
    const isWide =
      !label ||
      (key.choices.length > 0 && name !== "name") ||
      key.kind === "path" ||
      (name === "name" && place[0] === "service");
    return (
      <Frame
        key={name}
        name={fieldName(place, name)}
        label={label ? <span title={`${name}: ${key.help}`}>{label}</span> : <code>{name}</code>}
        help={!label || key.kind === "path" ? key.help : undefined}
        fault={faultOf(faults, fieldName(place, name))}
        wide={isWide}
      >
        {(ties) => (
          <KeyControl
            of={key}
            ties={ties}
            value={keys[name] ?? ""}
            placeholder={blank}
            onChange={(text) => onChange(set(text))}
            onFiles={(files) => onFiles(files, set)}
          />
        )}
      </Frame>
    );
  };
  return <>{names.map(field)}</>;
}

/** The entry's other keys, and a menu that adds one. A field stays when it is cleared, so that it can be typed in. */
function OtherFields({ shown, ...props }: EntryProps & { shown: string[] }) {
  const { vocabulary, place, keys } = props;
  const [added, setAdded] = useState<string[]>([]);
  const seen = useRef(new Set<string>()).current;
  for (const name of [...Object.keys(keys), ...added]) seen.add(name);
  const names = [...seen].filter((name) => !shown.includes(name));
  const offered = [
    ...vocabulary.keys.filter((key) => key.tasks.includes("plan")).map((key) => key.name),
    ...(place.length ? ["api_input_price", "api_output_price"] : []),
  ].filter((name) => ![shown, names, NOT_OFFERED].flat().includes(name));
  return (
    <>
      <Fields {...props} names={names} />
      <Frame name={fieldName(place, "more")} label="More options" wide>
        {(ties) => (
          <Menu
            ties={ties}
            choices={offered}
            blank="Add a key…"
            value=""
            onChange={(name) => setAdded([...added, name])}
          />
        )}
      </Frame>
    </>
  );
}

/** An entry that folds down to its name and a note. */
function Card({ note, children, ...props }: EntryProps & { note: string; children: ComponentChildren }) {
  const { place, keys, question, faults, onChange } = props;
  const own = fieldName(place);
  const hasFault = faults.some(({ field }) => field === own || field?.startsWith(`${own}.`));
  return (
    <div class="card wide" data-field={own}>
      <Fold title={keys.name ?? ""} note={note} startsOpen={props.startsOpen ?? false} hasFault={hasFault}>
        <FaultNote fault={faultOf(faults, own)} />
        {children}
        <button type="button" class="button" onClick={() => place.length && onChange(withoutEntry(question, ...place))}>
          Remove
        </button>
      </Fold>
    </div>
  );
}

function GpuEntry(props: EntryProps) {
  const { owned, price, reserved_price } = props.keys;
  const note = [owned && `${owned} owned`, (price || reserved_price) && "for rent"].filter(Boolean).join(", ");
  return (
    <Card {...props} note={note}>
      <Fields {...props} names={[...new Set([...GPU, ...Object.keys(props.keys)])]} />
    </Card>
  );
}

function ServiceEntry(props: EntryProps) {
  const { vocabulary, question, place, keys, onChange } = props;
  const set = (changes: Keys) => onChange(withEntryKeys(question, place, changes));
  const [chosen, setChosen] = useState("Constant");
  const given = Object.keys(DEMANDS).filter((name) => (DEMANDS[name]?.[0] ?? "") in keys);
  if (given[0] && given[0] !== chosen) setChosen(given[0]);
  const choose = (name: string) => {
    setChosen(name);
    const starts: Keys = { request_rate: "10", requests_per_day: "1000000" };
    set(Object.fromEntries(DEMAND_KEYS.map((key) => [key, DEMANDS[name]?.includes(key) ? (starts[key] ?? "") : ""])));
  };
  const demand = DEMANDS[chosen] ?? [];
  const shown = [...SERVICE, ...DEMAND_KEYS.filter((key) => demand.includes(key) || !(key in keys))];
  return (
    <Card {...props} note={keys.model?.split("/").at(-1) ?? ""}>
      <Fields {...props} names={SERVICE.slice(0, 2)} />
      <Presets vocabulary={vocabulary} keys={keys} onChoose={set} />
      <Fields {...props} names={SERVICE.slice(2)} />
      <Segments label="Demand" names={Object.keys(DEMANDS)} isChosen={(name) => name === chosen} onChoose={choose} />
      <Fields {...props} names={demand} />
      <OtherFields {...props} shown={shown} />
    </Card>
  );
}
