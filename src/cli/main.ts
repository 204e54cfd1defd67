import { runProgram } from "./program.js";

await runProgram((name) => import(`./commands/${name}.js`));
