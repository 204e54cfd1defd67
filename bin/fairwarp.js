#!/usr/bin/env node
if (["run", "submit", "ps", "wait"].includes(process.argv[2])) require("../dist/cli/quick.cjs");
else import("../dist/cli/main.js");
