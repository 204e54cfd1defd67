import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import type { DaemonStatus, NodeStatus } from "../../model/lab.js";
import { plural } from "../../model/text.js";
import { Client } from "../client.js";
import { printResult } from "../output.js";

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
      let node = await client.call<NodeStatus>("PATCH", `/nodes/${encodeURIComponent(name)}`, {
        draining: !options.undo,
        reason: options.reason,
      });
      while (options.wait && node.state === "draining") {
        await sleep(POLL_MS);
        node = (await client.get<NodeStatus[]>("/nodes")).find((listed) => listed.name === name) ?? node;
      }
      printResult(
        options,
        node,
        ({ state, running }) => `${name} is ${state}, with ${plural(running, "job")} running.`,
      );
    });
}
