import type { Command } from "commander";
import { defineJobAction } from "../each-job.js";

export function define(command: Command): void {
  defineJobAction(command, "pause");
}
