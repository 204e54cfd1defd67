import "uplot/dist/uPlot.min.css";
import "./style/base.css";
import "./style/shell.css";
import "./style/figures.css";
import "./style/log.css";
import { render } from "preact";
import { App } from "./app.js";
import { watchAddress } from "./data/address.js";
import { stayConnected } from "./data/live.js";
import { watchTheme } from "./data/theme.js";

watchTheme();
watchAddress();
stayConnected();
render(<App />, document.getElementById("app")!);
