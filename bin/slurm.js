require("./fairwarp.js").runBundle("slurm-commands");
