// The map has a column for each broker. A partition is a cell, at the same place in every column.
import type { Placement } from "../api";
import { type BrokerSurvey, roleOf, ROLES } from "../core/survey";
import { colour } from "../core/theme";

export const LABEL_WIDTH = 210;
export const PADDING = 10;
const NARROWEST_COLUMN = 110;
const LINES_IN_A_BAND = 12;

export interface Cell {
  topic: string;
  partition: number;
  placement: Placement;
}

export interface Grid {
  /** From one cell to the next, in pixels. */
  pitch: number;
  perLine: number;
  columnWidth: number;
}

/** Some lines of one topic. Each is a canvas, and only those in view exist. */
export interface Band {
  topic: string;
  /** The topic's count of cells, on its first band. */
  heads?: number;
  /** Its part of the list of all cells. */
  first: number;
  count: number;
  top: number;
  height: number;
  /** Room above the first line. */
  inset: number;
}

export function gridFor(cells: number, brokers: number, width: number): Grid {
  const columnWidth = Math.max(NARROWEST_COLUMN, Math.floor((width - LABEL_WIDTH) / Math.max(brokers, 1)));
  const pitch = cells <= 600 ? 20 : cells <= 3000 ? 12 : 7;
  return { pitch, columnWidth, perLine: Math.floor((columnWidth - 3 * PADDING) / pitch) };
}

export function bandsOf(topics: Cell[][], { pitch, perLine }: Grid): Band[] {
  const SHORTEST = 38;
  const most = perLine * LINES_IN_A_BAND;
  const bands: Band[] = [];
  let [first, top] = [0, 0];
  for (const cells of topics) {
    for (let done = 0; done < cells.length; done += most) {
      const count = Math.min(most, cells.length - done);
      const inset = done === 0 ? PADDING : 0;
      const filled = inset + Math.ceil(count / perLine) * pitch + (done + count === cells.length ? PADDING - 2 : 0);
      const height = done === 0 ? Math.max(SHORTEST, filled) : filled;
      bands.push({
        topic: cells[0]?.topic ?? "",
        heads: done === 0 ? cells.length : undefined,
        first,
        count,
        top,
        height,
        inset,
      });
      first += count;
      top += height;
    }
  }
  return bands;
}

/** Gives a place in the list of all cells. */
export function cellAt(band: Band, { pitch, perLine, columnWidth }: Grid, x: number, y: number): number | undefined {
  const across = Math.floor(((x % columnWidth) - PADDING) / pitch);
  const index = Math.floor((y - band.inset) / pitch) * perLine + across;
  return across >= 0 && across < perLine && index >= 0 && index < band.count ? band.first + index : undefined;
}

/** One line up or down, which may be in another topic. */
export function cellBeyond(bands: Band[], { perLine }: Grid, from: number, step: 1 | -1): number {
  const at = bands.findLastIndex((band) => band.first <= from);
  const [band, next] = [bands[at], bands[at + step]];
  if (!band) return from;
  const across = (from - band.first) % perLine;
  const line = Math.floor((from - band.first) / perLine) + step;
  const within = (of: Band, line: number) => of.first + Math.min(line * perLine + across, of.count - 1);
  if (line >= 0 && line * perLine < band.count) return within(band, line);
  return next ? within(next, step > 0 ? 0 : Math.ceil(next.count / perLine) - 1) : from;
}

export function paint(
  canvas: HTMLCanvasElement,
  band: Band,
  grid: Grid,
  cells: Cell[],
  brokers: BrokerSurvey[],
  chosen?: number,
) {
  const { pitch, perLine, columnWidth } = grid;
  // Browsers refuse a canvas much wider than this.
  const scale = Math.min(devicePixelRatio, 16_000 / (brokers.length * columnWidth));
  canvas.width = brokers.length * columnWidth * scale;
  canvas.height = band.height * scale;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(scale, scale);
  const colours = Object.fromEntries(
    [...Object.keys(ROLES), "vacant", "surface", "text"].map((name) => [name, colour(name)]),
  );
  const size = pitch - (pitch > 12 ? 3 : pitch > 7 ? 2 : 1);
  const square = (x: number, y: number, margin: number, name: string) => {
    pen.fillStyle = colours[name] ?? "";
    if (pitch <= 7) {
      pen.fillRect(x + margin, y + margin, size - 2 * margin, size - 2 * margin);
      return;
    }
    pen.beginPath();
    pen.roundRect(x + margin, y + margin, size - 2 * margin, size - 2 * margin, Math.max(1, size / 5 - margin));
    pen.fill();
  };
  cells.slice(band.first, band.first + band.count).forEach(({ placement }, i) => {
    const y = band.inset + Math.floor(i / perLine) * pitch;
    brokers.forEach((broker, column) => {
      const x = column * columnWidth + PADDING + (i % perLine) * pitch;
      const role = roleOf(placement, broker.id);
      if (role && band.first + i === chosen) square(x, y, -2, "text");
      square(x, y, 0, role ?? "vacant");
      // Trouble differs in shape too, for those who cannot tell the colours apart.
      if (role === "behind") square(x, y, Math.max(1.5, size / 6), "surface");
      if (role === "offline") {
        pen.fillStyle = colours.surface ?? "";
        pen.fillRect(x + size / 5, y + 0.42 * size, 0.6 * size, 0.16 * size);
      }
    });
  });
}
