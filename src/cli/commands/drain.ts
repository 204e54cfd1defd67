import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { RefusedError } from "../../model/errors.js";
import type { DaemonStatus, NodeStatus } from "../../model/lab.js";
import { plural, urlSegment } from "../../model/text.js";
import { Client } from "../client.js";
import { printResult, printWarning } from "../output.js";

const POLL_MS = 500;

interface Options {
  undo?: boolean;
  reason?: string;
  wait?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .description("Start no new jobs on a machine. Running jobs finish, submissions queue, and it lasts over restarts.")
    .argument("[node]", "the machine (default: this one)")
    .option("--reason <text>", "shown by `nodes`")
    .option("--wait", "return when the last job has ended")
    .option("--undo", "start jobs again")
    .option("--json", "print the machine as JSON")
    .action(async (given: string | undefined, options: Options) => {
      const client = new Client();
      const name = given ?? (await client.get<DaemonStatus>("/status")).node;
      let node = await client.call<NodeStatus>("PATCH", `/nodes/${urlSegment(name)}`, {
        draining: !options.undo,
        reason: options.reason,
      });
      if (options.wait && !options.undo) node = await whenDrained(client, node);
      printResult(
        options,
        node,
        ({ state, running }) => `${name} is ${state}, with ${plural(running, "job")} running.`,
      );
    });
}

/** Whoever waits will reboot the machine next, so nothing but its own word that it is empty will do. */
async function whenDrained(client: Client, node: NodeStatus): Promise<NodeStatus> {
  const { name } = node;
  while (node.state !== "drained") {
    await sleep(POLL_MS);
    const latest = (await client.get<NodeStatus[]>("/nodes")).find((listed) => listed.name === name);
    if (!latest) throw new RefusedError(`${name} has left the pool, and its jobs may still be running.`);
    if (latest.state === "up") throw new RefusedError(`The drain was undone, so ${name} is starting jobs again.`);
    if (latest.state === "down" && node.state !== "down") {
      printWarning(`${name} does not answer, and its jobs may still be running. Waiting for it to return.`);
    }
    node = latest;
  }
  return node;
}
