import { once } from "node:events";
import { closeSync, constants, openSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { basename, dirname } from "node:path";
import { codeOf } from "../../model/errors.js";
import { encodeFrame, TO_SUPERVISOR } from "./frames.js";

const O_PATH = 0o10000000;

/** Connects to a run's stream on this machine. Null means that its supervisor is not there, or no longer. */
export async function connectToStream(path: string): Promise<Socket | null> {
  let folder: number | undefined;
  try {
    // By way of a descriptor, because a socket's path may have only 107 bytes.
    folder = openSync(dirname(path), O_PATH | constants.O_DIRECTORY);
    const socket = connect(`/proc/self/fd/${folder}/${basename(path)}`);
    await once(socket, "connect");
    // Every later error ends in "close".
    return socket.on("error", () => {});
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ECONNREFUSED") return null;
    throw error;
  } finally {
    if (folder !== undefined) closeSync(folder);
  }
}

/** Tells a supervisor to keep no more output for a client that has gone, or that never came. */
export async function dismissClient(path: string, clientId: number): Promise<void> {
  (await connectToStream(path))?.resume().end(encodeFrame(TO_SUPERVISOR.leave, [clientId]));
}
