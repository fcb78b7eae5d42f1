import { render } from "preact";
import "uplot/dist/uPlot.min.css";
import { App } from "./app";
import "./styles/base.css";
import "./styles/parts.css";
import "./styles/pages.css";

render(<App />, document.body);
