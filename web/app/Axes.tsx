import { Chips, FaultNote, Frame, Menu, TextInput } from "./Field.tsx";
import { splitPair } from "./lists.ts";
import { type FormProps, faultOf } from "./parts.tsx";
import { axisValues } from "./question.ts";

/** What a new axis starts with, in the order in which they are offered. */
const STEPS: Record<string, string> = {
  gpu: "h100,h200,b200",
  tpot: "10..40:10",
  input_tokens: "1000..16000:x4",
  request_rate: "50..400:x2",
  gpus: "2..16:x2",
  output_tokens: "250..2000:x2",
  ttft: "500ms,1s,2s",
};

/** A list of more choices than this is typed. */
const MOST_CHIPS = 16;

/** The keys to sweep, each with its values. */
export function Axes({ vocabulary, question, faults, onChange }: FormProps) {
  const keys = vocabulary.keys.filter((key) => key.varies && key.tasks.includes(question.task));
  const isFree = (name: string) => axisValues(question, name) === undefined;
  const start = (name: string) => `${name}=${STEPS[name] ?? question.keys[name] ?? ""}`;
  const next = (question.task === "plan" ? ["request_rate"] : []).concat(Object.keys(STEPS)).find(isFree);
  const replace = (at: number, ...axes: string[]) =>
    onChange({ ...question, vary: question.vary.toSpliced(at, 1, ...axes) });
  return (
    <>
      {question.vary.map(splitPair).map(([name, value], at) => {
        const choices = keys.find((key) => key.name === name)?.choices ?? [];
        const names = keys.map((key) => key.name).filter((other) => other === name || isFree(other));
        const control = { value, onChange: (text: string) => replace(at, `${name}=${text}`) };
        return (
          <Frame key={at} name={`vary.${at}`} label={`Axis ${at + 1}`} fault={faultOf(faults, `vary.${at}`)} wide>
            {(ties) => (
              <>
                <div class="pair">
                  <Menu
                    ties={{ ...ties, id: `${ties.id}-key` }}
                    choices={names}
                    value={name}
                    onChange={(other) => replace(at, start(other))}
                  />
                  <button type="button" class="button" aria-label={`Stop varying ${name}`} onClick={() => replace(at)}>
                    Remove
                  </button>
                </div>
                {choices.length > 0 && choices.length <= MOST_CHIPS ? (
                  <Chips ties={ties} choices={choices} {...control} />
                ) : (
                  <TextInput ties={ties} {...control} />
                )}
              </>
            )}
          </Frame>
        );
      })}
      <div class="field wide">
        <FaultNote fault={faultOf(faults, "vary")} />
        <p class="help">{vocabulary.varyHelp}</p>
        <button type="button" class="button" onClick={() => replace(question.vary.length, start(next ?? "model"))}>
          Add an axis
        </button>
      </div>
    </>
  );
}
