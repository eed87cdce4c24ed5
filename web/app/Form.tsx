/** The form of a scenario, built from the vocabulary. The common keys stand first, and the rest are folded away. */

import { Axes } from "./Axes.tsx";
import { Frame, KeyControl, TextInput, type Ties } from "./Field.tsx";
import { LABELS } from "./labels.ts";
import { joinList, splitList, splitPair } from "./lists.ts";
import { DocumentField, Fold, type FormProps, faultOf, Presets, Section } from "./parts.tsx";
import type { Key, Question } from "./protocol.ts";
import { axisValues, gpusInPlay, overriddenBy, pricesInPlay, withKeys } from "./question.ts";

/** The keys that are not folded away. */
function sections(question: Question): [title: string, keys: string[]][] {
  const { task, keys } = question;
  const demand: [string, string[]] = ["Demand", ["request_rate", "concurrency", "headroom", "spare"]];
  const laterTurns = keys.turns || axisValues(question, "turns") ? ["turn_tokens", "think_time"] : [];
  return [
    ["Model and GPUs", ["model", "gpu", "engine", ...(task === "plan" ? [] : ["gpus"])]],
    ["Traffic", ["input_tokens", "output_tokens", "shared_prefix_tokens", "turns", ...laterTurns]],
    ...(task === "plan" ? [demand] : []),
    ["Targets", ["ttft", "tpot", "percentile", "confidence"]],
    ["Prices", ["price"]],
  ];
}

export function Form(props: FormProps) {
  const { vocabulary, question, faults, onChange } = props;
  const named = (name: string) => vocabulary.keys.filter((key) => key.name === name);
  const shown = sections(question).flatMap(([, names]) => names);
  // A key that the question does not take is shown if a link or a file has set it, so that it can be cleared.
  const applies = (key: Key) => key.tasks.includes(question.task) || key.name in question.keys;
  const folded = vocabulary.keys.filter((key) => applies(key) && !shown.includes(key.name));
  const unknown = Object.keys(question.keys).filter((name) => named(name).length === 0);
  return (
    <>
      {unknown.map((name) => (
        <Frame key={name} name={name} label={<code>{name}</code>} fault={faultOf(faults, name)} wide>
          {(ties) => (
            <TextInput
              ties={ties}
              value={question.keys[name] ?? ""}
              onChange={(text) => onChange(withKeys(question, { [name]: text }))}
            />
          )}
        </Frame>
      ))}
      {question.task === "sweep" && (
        <Section title="What to vary">
          <Axes {...props} />
        </Section>
      )}
      {sections(question).map(([title, names]) => (
        <Section key={title} title={title}>
          {title === "Traffic" && (
            <Presets
              vocabulary={vocabulary}
              keys={question.keys}
              onChoose={(keys) => onChange(withKeys(question, keys))}
            />
          )}
          {names.flatMap(named).map((key) => (
            <KeyField key={key.name} of={key} isCommon {...props} />
          ))}
        </Section>
      ))}
      <section class="more">
        <h2>More options</h2>
        {question.task !== "sweep" && (question.task === "plan" || question.vary.length > 0) && (
          <Fold
            title="What to vary"
            set={question.vary.length}
            hasFault={faults.some(({ field }) => field?.startsWith("vary"))}
          >
            <Axes {...props} />
          </Fold>
        )}
        {[...new Set(folded.map((key) => key.group))].map((group) => {
          const keys = folded.filter((key) => key.group === group);
          const set = keys.filter((key) => key.name in question.keys).length;
          return (
            <Fold key={group} title={group} set={set} hasFault={keys.some((key) => faultOf(faults, key.name))}>
              {keys.map((key) => (
                <KeyField key={key.name} of={key} isCommon={false} {...props} />
              ))}
            </Fold>
          );
        })}
        <Fold title="Scenario file" set={Number(!!question.document)} hasFault={!!faultOf(faults, "document")}>
          <DocumentField
            {...props}
            label="scenario.toml"
            help="TOML for what has no field here. The fields above override it."
          />
        </Fold>
      </section>
    </>
  );
}

function KeyField({ of: key, isCommon, ...props }: FormProps & { of: Key; isCommon: boolean }) {
  const { question, faults, onChange, onFiles } = props;
  const [label, blank] = (isCommon && LABELS[key.name]) || [];
  const overridden = overriddenBy(question, key);
  const value = question.keys[key.name] ?? "";
  const searchesAll =
    key.name === "engine" && !value && !overridden ? "With none chosen, all are searched." : undefined;
  const control = (ties: Ties) => {
    if (overridden) return <input {...ties} disabled value={overridden === "axis" ? "Varied" : "From the trace"} />;
    if (key.kind === "price") return <Prices ties={ties} {...props} />;
    const set = (text: string) => withKeys(question, { [key.name]: text });
    return (
      <KeyControl
        of={key}
        ties={ties}
        value={value}
        placeholder={blank}
        onChange={(text) => onChange(set(text))}
        onFiles={(files) => onFiles(files, set)}
      />
    );
  };
  return (
    <Frame
      name={key.name}
      label={label ? <span title={`${key.name}: ${key.help}`}>{label}</span> : <code>{key.name}</code>}
      help={isCommon ? searchesAll : key.help}
      fault={faultOf(faults, key.name)}
      wide={!isCommon || key.choices.length > 0 || key.kind === "price"}
    >
      {control}
    </Frame>
  );
}

/** An input for each GPU in play. */
function Prices({ ties, vocabulary, question, onChange }: FormProps & { ties: Ties }) {
  const prices = new Map(splitList(question.keys.price).map(splitPair));
  const priced = pricesInPlay(question, vocabulary).map((price) => splitPair(price)[0]);
  const set = (gpu: string, usd: string) => {
    const given = [...new Map(prices).set(gpu, usd)].filter(([, usd]) => usd !== "");
    onChange(withKeys(question, { price: joinList(given.map((pair) => pair.join("="))) }));
  };
  return (
    <fieldset {...ties} class="prices">
      {[...new Set([...gpusInPlay(question), ...priced])].map((gpu) => (
        <label key={gpu}>
          <span>{gpu}</span>
          <input
            inputmode="decimal"
            placeholder="None"
            value={prices.get(gpu) ?? ""}
            onInput={(event) => set(gpu, event.currentTarget.value)}
          />
        </label>
      ))}
      <p class="help">The prices that the app opens with are only examples.</p>
    </fieldset>
  );
}
