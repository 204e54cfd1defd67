require("./fairwarp.js").runBundle("slurm");
