import { expect, test } from "vitest";
import { cudaEnvironment } from "../../../src/host/gpu/environment.js";
import type { HookRequest } from "../../../src/host/hooks.js";

function jaxVariables(gpuMemoryBytes: number | null, submitted: Record<string, string>) {
  const request = { gpuUuids: [], gpuMemoryBytes, profiling: false } as unknown as HookRequest;
  const added = cudaEnvironment(request, [], { built: true, cuptiLibraries: [] }, (name) => submitted[name]);
  return Object.fromEntries(Object.entries(added).filter(([name]) => name.startsWith("XLA_")));
}

const ON_DEMAND = { XLA_PYTHON_CLIENT_PREALLOCATE: "false" };
const WHOLE_CAP = { XLA_PYTHON_CLIENT_MEM_FRACTION: "1.0" };

test.for<[Record<string, string>, Record<string, string>]>([
  [{}, { ...ON_DEMAND, ...WHOLE_CAP }],
  [{ XLA_PYTHON_CLIENT_PREALLOCATE: "False" }, WHOLE_CAP],
  [{ XLA_PYTHON_CLIENT_PREALLOCATE: "true" }, {}],
  [{ XLA_PYTHON_CLIENT_MEM_FRACTION: ".5" }, ON_DEMAND],
  [{ XLA_CLIENT_MEM_FRACTION: ".5" }, ON_DEMAND],
])("JAX may use its whole cap, unless the job says otherwise: %j", ([submitted, added]) => {
  expect(jaxVariables(2 ** 33, submitted)).toEqual(added);
});

test("JAX is left alone in a job with no cap", () => expect(jaxVariables(null, {})).toEqual({}));
