import { useContext, useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { clock, NONE } from "../core/format";
import type { Sample } from "../core/history";
import type { ApiError } from "../core/http";
import { Text } from "../core/text";
import { colour, ThemeContext } from "../core/theme";
import { Failed } from "./parts";
import { useViewport } from "./viewport";

export const MOST_LINES = 6;
const HEIGHT = 200;
const SHORTEST_MS = 30_000;
const BINARY_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const WHOLE_STEPS = Array.from({ length: 19 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();

export interface Line<T> {
  label: string;
  value: (sample: T) => number | null | undefined;
}

interface Props<T> {
  title: string;
  samples: Sample<T>[];
  lines: Line<T>[];
  /** Must be the same function on every render. */
  format: (n: number) => string;
  /** Puts the grid at powers of two. */
  binary?: boolean;
  error?: ApiError;
}

function series(index: number, filled: boolean): uPlot.Series {
  const stroke = colour(`line-${index}`);
  const fill = ({ ctx, bbox }: uPlot) => {
    const fade = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
    fade.addColorStop(0, `${stroke}30`);
    fade.addColorStop(1, `${stroke}00`);
    return fade;
  };
  return { stroke, fill: filled ? fill : undefined, width: 2, points: { show: false } };
}

function options(lines: number, format: (n: number) => string, binary: boolean): Omit<uPlot.Options, "width"> {
  const font = `11px ${getComputedStyle(document.body).fontFamily}`;
  const axis = { stroke: colour("muted"), font, ticks: { show: false } };
  const now = Date.now;
  return {
    height: HEIGHT,
    ms: 1,
    padding: [10, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: {
      x: { range: ({ data: [x] }) => [Math.min(x[0] ?? now(), (x.at(-1) ?? now()) - SHORTEST_MS), x.at(-1) ?? now()] },
      y: { range: (_plot, _min, max) => [0, Math.max(1.15 * max || 0, 4)] },
    },
    axes: [
      { ...axis, size: 28, space: 90, grid: { show: false }, values: (_, ticks) => ticks.map(clock) },
      {
        ...axis,
        size: binary ? 78 : 58,
        space: 32,
        incrs: binary ? BINARY_STEPS : WHOLE_STEPS,
        grid: { stroke: colour("border"), width: 1 },
        values: (_, ticks) => ticks.map(format),
      },
    ],
    series: [{}, ...Array.from({ length: lines }, (_, i) => series(i, lines <= 2))],
  };
}

/** The legend gives the newest values, or those under the pointer. */
export function Chart<T>({ title, samples, lines, format, binary = false, error }: Props<T>) {
  const theme = useContext(ThemeContext);
  const { ref, width } = useViewport();
  const [pointed, setPointed] = useState<number | null>();
  const plot = useRef<uPlot>();

  useEffect(() => {
    if (!ref.current || !width) return;
    const hooks = { setCursor: [(made: uPlot) => setPointed(made.cursor.idx)] };
    const made = new uPlot({ ...options(lines.length, format, binary), width, hooks }, undefined, ref.current);
    plot.current = made;
    return () => {
      plot.current = undefined;
      made.destroy();
    };
  }, [ref, width, theme, lines.length, format, binary]);

  useEffect(() => {
    const values = lines.map((line) => samples.map((sample) => line.value(sample.value) ?? null));
    plot.current?.setData([samples.map((sample) => sample.time), ...values]);
  }, [samples, lines, width, theme]);

  const sample = samples.at(pointed ?? -1);
  const figure = (line: Line<T>) => {
    const value = sample && line.value(sample.value);
    return value == null ? NONE : format(value);
  };
  return (
    <section class="card chart" aria-label={title}>
      <h2>
        {title} {pointed != null && sample && <span class="muted">at {clock(sample.time)}</span>}
      </h2>
      <ul class="legend">
        {lines.map((line, i) => (
          <li>
            <span class="swatch" style={{ background: `var(--line-${i})` }} />
            <Text of={line.label} /> <b>{figure(line)}</b>
          </li>
        ))}
      </ul>
      <div class="plot" ref={ref} aria-hidden="true" />
      {error && samples.length === 0 && (
        <div class="cover">
          <Failed error={error} />
        </div>
      )}
    </section>
  );
}
