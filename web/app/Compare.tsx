import { useEffect, useRef, useState } from "preact/hooks";
import { addCopyButtons } from "../report/copy.ts";
import { all } from "../report/dom.ts";
import type { Pin } from "./pins.ts";

interface Props {
  pins: Pin[];
  onChange(pins: Pin[]): void;
}

/** A tray of the pinned rows, which opens them side by side. */
export function Compare({ pins, onChange }: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <aside class="tray control" aria-label="Pinned rows">
      <span role="status">{pins.length === 1 ? "1 row pinned" : `${pins.length} rows pinned`}</span>
      <button type="button" class="button primary" onClick={() => setOpen(true)}>
        Compare
      </button>
      <button type="button" class="button" onClick={() => onChange([])}>
        Clear
      </button>
      {isOpen && <Comparison pins={pins} onChange={onChange} onClose={() => setOpen(false)} />}
    </aside>
  );
}

function Comparison({ pins, onChange, onClose }: Props & { onClose(): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => dialog.current?.showModal(), []);
  const names = [...new Set(pins.flatMap((pin) => [...pin.cells.keys()]))];
  return (
    <dialog ref={dialog} class="drawer comparison" aria-label="Pinned rows, side by side" onClose={onClose}>
      <header>
        <h2>Pinned rows, side by side</h2>
        <button type="button" class="button" onClick={() => dialog.current?.close()}>
          Close
        </button>
      </header>
      <div>
        <table>
          <thead>
            <tr>
              <td class="aside">Bold values differ.</td>
              {pins.map((pin) => (
                <th key={pin.id} scope="col">
                  <p>{pin.view.querySelector(".view-name")?.textContent}</p>
                  <button type="button" class="button" onClick={() => onChange(pins.filter((other) => other !== pin))}>
                    Unpin
                  </button>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {names.map((name) => (
              <tr key={name} class={new Set(pins.map((pin) => pin.cells.get(name))).size > 1 ? "differs" : ""}>
                <th scope="row">{name}</th>
                {pins.map((pin) => (
                  <td key={pin.id}>{pin.cells.get(name) ?? "-"}</td>
                ))}
              </tr>
            ))}
            <Blocks name="time and memory" selector=".bars" pins={pins} />
            <Blocks name="launch" selector="h4, .code:has(.command)" pins={pins} />
          </tbody>
        </table>
      </div>
    </dialog>
  );
}

/** A row that holds copies of some blocks of each pin's details. */
function Blocks({ name, selector, pins }: { name: string; selector: string; pins: Pin[] }) {
  const fill = (pin: Pin) => (cell: HTMLElement | null) => {
    cell?.replaceChildren(...all(pin.view, selector).map((block) => block.cloneNode(true)));
    if (cell) addCopyButtons(cell);
  };
  return (
    <tr>
      <th scope="row">{name}</th>
      {pins.map((pin) => (
        <td key={pin.id} class="blocks" ref={fill(pin)} />
      ))}
    </tr>
  );
}
