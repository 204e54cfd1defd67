// The parts are one test file, so that they can share a browser and a daemon.
import "./page/finding.js";
import "./page/logs.js";
import "./page/acting.js";
import "./page/figures.js";
import "./page/views.js";
import "./page/work.js";
