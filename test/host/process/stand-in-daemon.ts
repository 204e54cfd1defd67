// Holds one job to a low ceiling and keeps another paused, until a test kills or stops this process.
import { Rig, type RigKind } from "./rig.js";

const rig = new Rig(process.argv[2] as RigKind, process.argv[3]);
const [held, paused] = [rig.shell("while :; do :; done"), rig.start(["sleep", "60"])];
await Promise.all([held.started, paused.started]);
rig.processes.setPaused(paused.id, true);
await rig.control(60, [[held, { weight: 1, ceilingCores: 0.01 }]]);
