import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { clamp } from "../core/format";
import { useViewport } from "./viewport";

// The same as in the style sheet.
const ROW_HEIGHT = 38;
const SPARE_ROWS = 10;
const NARROWEST = 150;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** In pixels. Columns without one share what is left. */
  width?: number;
  numeric?: boolean;
  sort?: (row: Row) => string | number | null | undefined;
}

interface Props<Row> {
  label: string;
  rows: Row[];
  columns: Column<Row>[];
  id: (row: Row) => string | number;
  empty?: ComponentChildren;
  chosen?: string;
  onChoose?: (row: Row) => void;
}

interface Order {
  title: string;
  descending: boolean;
}

// Rows without a value go last either way.
function sorted<Row>(rows: Row[], by: Column<Row>["sort"], descending = false): Row[] {
  if (!by) return rows;
  const keyed = rows.map((row) => ({ row, key: by(row) }));
  keyed.sort(({ key: a }, { key: b }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    return (a < b ? -1 : a > b ? 1 : 0) * (descending ? -1 : 1);
  });
  return keyed.map(({ row }) => row);
}

function Header<Row>(props: { column: Column<Row>; order?: Order; setOrder: (order: Order) => void }) {
  const { title, width, numeric = false, sort } = props.column;
  const mine = props.order?.title === title ? props.order : undefined;
  const choose = () => props.setOrder({ title, descending: mine ? !mine.descending : numeric });
  return (
    <th
      scope="col"
      class={numeric ? "numeric" : undefined}
      style={{ width: width && `${width}px` }}
      aria-sort={mine && (mine.descending ? "descending" : "ascending")}
    >
      {sort ? (
        <button type="button" onClick={choose}>
          {title}
        </button>
      ) : (
        title
      )}
    </th>
  );
}

const Gap = ({ rows }: { rows: number }) => <tr aria-hidden="true" style={{ height: `${rows * ROW_HEIGHT}px` }} />;

/** Only the rows in view exist, so the length of the list hardly matters. */
export function Table<Row>({ label, rows, columns, id, empty, chosen, onChoose }: Props<Row>) {
  const [order, setOrder] = useState<Order>();
  const { ref, top } = useViewport();
  const all = sorted(rows, columns.find((column) => column.title === order?.title)?.sort, order?.descending);
  const room = Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
  const first = clamp(Math.floor(top / ROW_HEIGHT) - SPARE_ROWS, 0, Math.max(0, all.length - room));
  const shown = all.slice(first, first + room);
  const width = columns.reduce((total, column) => total + (column.width ?? NARROWEST), 0);
  return (
    <div class="scroller" ref={ref}>
      <table aria-label={label} aria-rowcount={all.length + 1} style={{ minWidth: `${width}px` }}>
        <thead>
          <tr>
            {columns.map((column) => (
              <Header key={column.title} column={column} order={order} setOrder={setOrder} />
            ))}
          </tr>
        </thead>
        <tbody>
          <Gap key={-1} rows={first} />
          {shown.map((row, i) => (
            <tr
              key={id(row)}
              class={onChoose && "choosable"}
              aria-rowindex={first + i + 2}
              aria-current={id(row) === chosen || undefined}
              onClick={() => onChoose?.(row)}
            >
              {columns.map((column) => (
                <td class={column.numeric ? "numeric" : undefined}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
          <Gap key={-2} rows={all.length - first - shown.length} />
        </tbody>
      </table>
      {all.length === 0 && empty}
    </div>
  );
}
