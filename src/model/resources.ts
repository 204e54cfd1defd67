/** A resource whose time is shared: "cpu", or "gpu0", "gpu1" and so on. */
export type ResourceId = string;

/** An amount for each resource, in cores for the CPU and in devices for a GPU. An absent key means none. */
export type PerResource = Record<ResourceId, number>;

export const CPU: ResourceId = "cpu";

export function gpuResource(index: number): ResourceId {
  return `gpu${index}`;
}
