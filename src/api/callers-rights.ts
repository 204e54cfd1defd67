import type { Socket } from "node:net";
import { inheritanceOf } from "../host/inheritance.js";
import { peerCredentials } from "../host/system.js";
import type { JobRequest } from "../model/job.js";
import { grantedTo } from "../model/resource-limits.js";

/**
 * A root daemon can give a job any limits and nice value, so another user's requests are cut down to what the process
 * that sent them could set for itself. If that process cannot be seen, the daemon's own stand in for its.
 */
export function withinCallersRights(requests: readonly JobRequest[], socket: Socket): readonly JobRequest[] {
  const peer = socket.destroyed ? null : peerCredentials(socket);
  if (peer?.uid === process.getuid!()) return requests;
  const callers = (peer && inheritanceOf(peer.pid, peer.uid)) ?? inheritanceOf("self")!;
  return requests.map((request) => ({ ...request, ...grantedTo(callers, request) }));
}
