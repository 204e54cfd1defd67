import type { VNode } from "preact";
import type { NodeStatus } from "../../../src/model/lab.js";
import { isNotable, programLabel } from "../../../src/model/outside.js";
import { printable } from "../../../src/model/text.js";
import { formatSize } from "../../../src/model/units.js";
import { Panel } from "./basics.js";

const MAX_ROWS = 8;

/** Shown only while something outside takes enough to matter. */
export function OutsidePanel({ node }: { node: NodeStatus }): VNode | null {
  const programs = node.outside.filter(isNotable).slice(0, MAX_ROWS);
  if (programs.length === 0) return null;
  const hasGpus = node.gpus.length > 0;
  return (
    <div class="grid">
      <Panel title="Who else is here?" detail="programs outside Fairwarp, which it does not slow">
        <div class="scroller">
          <table>
            <thead>
              <tr>
                <th>Program</th>
                <th>User</th>
                <th class="figure">Processes</th>
                <th class="figure">Cores</th>
                {hasGpus && <th class="figure">GPUs</th>}
                <th class="figure">Memory</th>
                {hasGpus && <th class="figure">GPU memory</th>}
              </tr>
            </thead>
            <tbody>
              {programs.map((each) => (
                <tr key={`${each.user} ${programLabel(each)}`}>
                  <td>{printable(programLabel(each))}</td>
                  <td>{printable(each.user)}</td>
                  <td class="figure">{each.processes}</td>
                  <td class="figure">{each.cores.toFixed(2)}</td>
                  {hasGpus && <td class="figure">{each.gpus.toFixed(2)}</td>}
                  <td class="figure">{formatSize(each.memoryBytes)}</td>
                  {hasGpus && <td class="figure">{formatSize(each.gpuMemoryBytes)}</td>}
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      </Panel>
    </div>
  );
}
