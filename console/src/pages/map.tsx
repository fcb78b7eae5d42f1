import { useContext, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { clamp, count, plural } from "../core/format";
import { go, link, type Query } from "../core/route";
import { type BrokerSurvey, isDegraded, isOffline, type Survey } from "../core/survey";
import { matching, Text } from "../core/text";
import { ThemeContext } from "../core/theme";
import { Badge, Card, Empty, FilterBox, Heading, NameLink, Switch } from "../ui/parts";
import { Replicas, RoleLegend } from "../ui/status";
import { useViewport } from "../ui/viewport";
import {
  type Band,
  bandsOf,
  type Cell,
  cellAt,
  cellBeyond,
  type Grid,
  gridFor,
  LABEL_WIDTH,
  paint,
} from "./map_layout";

const SPARE_PIXELS = 200;
const HEADER_HEIGHT = 58;

function open(cell: Cell | undefined) {
  if (cell) go(link("topic", { name: cell.topic, tab: "partitions", q: cell.partition }));
}

function BandView(props: {
  band: Band;
  grid: Grid;
  cells: Cell[];
  brokers: BrokerSurvey[];
  chosen?: number;
  choose: (cell?: number) => void;
}) {
  const { band, grid, cells, brokers } = props;
  const chosen =
    props.chosen === clamp(props.chosen ?? -1, band.first, band.first + band.count - 1) ? props.chosen : undefined;
  const theme = useContext(ThemeContext);
  const canvas = useRef<HTMLCanvasElement>(null);
  useLayoutEffect(() => {
    if (canvas.current) paint(canvas.current, band, grid, cells, brokers, chosen);
  }, [band, grid, cells, brokers, chosen, theme]);
  const under = (event: MouseEvent) => cellAt(band, grid, event.offsetX, event.offsetY);
  return (
    <div class={band.heads ? "band head" : "band"} style={{ top: `${band.top}px`, height: `${band.height}px` }}>
      <div class="label" style={{ width: `${LABEL_WIDTH}px` }}>
        {band.heads && (
          <>
            <NameLink page="topic" name={band.topic} tab="partitions" /> <span class="muted">{count(band.heads)}</span>
          </>
        )}
      </div>
      <canvas
        ref={canvas}
        class={chosen === undefined ? undefined : "choosable"}
        style={{ width: `${brokers.length * grid.columnWidth}px`, height: `${band.height}px` }}
        onMouseMove={(event) => props.choose(under(event))}
        onClick={(event) => open(cells[under(event) ?? -1])}
      />
    </div>
  );
}

const Inspector = ({ cell }: { cell?: Cell }) => (
  <footer class="inspector" role="status" aria-label="Chosen partition">
    {cell ? (
      <span>
        <b>
          <Text of={cell.topic} />
        </b>{" "}
        partition {cell.partition} <Replicas placement={cell.placement} />{" "}
        {isOffline(cell.placement) ? "No leader" : `Leader ${cell.placement[0]}`}, ISR{" "}
        {cell.placement[2].join(", ") || "empty"}
      </span>
    ) : (
      <span>Point at a partition, or use the arrow keys. A click or Enter opens it.</span>
    )}
    <RoleLegend />
  </footer>
);

const BrokerHead = ({ broker, width }: { broker: BrokerSurvey; width: number }) => (
  <div style={{ width: `${width}px` }}>
    <div>
      <b>Broker {broker.id}</b>{" "}
      {broker.live ? (
        <span class="muted">
          <Text of={broker.live.rack ?? ""} />
        </span>
      ) : (
        <Badge tone="bad">Down</Badge>
      )}
    </div>
    <div class="muted">
      {plural(broker.leaders, "leader")}, {plural(broker.replicas, "replica")}
    </div>
  </div>
);

function Board({ topics, brokers }: { topics: Cell[][]; brokers: BrokerSurvey[] }) {
  const { ref, top, width } = useViewport();
  const [chosen, choose] = useState<number>();
  const cells = useMemo(() => topics.flat(), [topics]);
  const grid = useMemo(() => gridFor(cells.length, brokers.length, width), [cells, brokers, width]);
  const bands = useMemo(() => bandsOf(topics, grid), [topics, grid]);
  const last = bands.at(-1);
  const inView = (band: Band) => band.top + band.height > top - SPARE_PIXELS && band.top < top + innerHeight;

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.target !== ref.current || event.altKey) return;
    const from = chosen ?? 0;
    if (event.key === "Enter") open(cells[chosen ?? -1]);
    const moves: Partial<Record<string, number>> = {
      ArrowLeft: from - 1,
      ArrowRight: chosen === undefined ? 0 : from + 1,
      ArrowUp: cellBeyond(bands, grid, from, -1),
      ArrowDown: chosen === undefined ? 0 : cellBeyond(bands, grid, from, 1),
      Home: 0,
      End: cells.length - 1,
    };
    const move = moves[event.key];
    const band = bands.findLast((band) => band.first <= Math.max(move ?? 0, 0));
    if (move === undefined || !band || !ref.current) return;
    event.preventDefault();
    choose(clamp(move, 0, cells.length - 1));
    const room = ref.current.clientHeight - HEADER_HEIGHT;
    ref.current.scrollTop = clamp(ref.current.scrollTop, band.top + band.height - room, band.top);
  };

  const whole = { width: `${LABEL_WIDTH + brokers.length * grid.columnWidth}px` };
  return (
    <>
      <div class="board" ref={ref} tabIndex={0} role="application" aria-label="Partition map" onKeyDown={onKeyDown}>
        <div class="brokers" style={{ ...whole, height: `${HEADER_HEIGHT}px` }}>
          <div class="muted" style={{ width: `${LABEL_WIDTH}px` }}>
            {plural(cells.length, "partition")}
          </div>
          {brokers.map((broker) => (
            <BrokerHead broker={broker} width={grid.columnWidth} />
          ))}
        </div>
        <div class="bands" style={{ ...whole, height: `${last ? last.top + last.height : 0}px` }}>
          {bands.filter(inView).map((band) => (
            <BandView key={band.first} {...{ band, grid, cells, brokers, chosen, choose }} />
          ))}
        </div>
      </div>
      <Inspector cell={cells[chosen ?? -1]} />
    </>
  );
}

export function PartitionMap({ cluster, query }: { cluster: Survey; query: Query }) {
  const { q, internal, troubled } = query;
  const topics = useMemo(
    () =>
      matching(cluster.topics, q, (topic) => topic.name)
        .filter((topic) => internal ?? !topic.internal)
        .map((topic) =>
          topic.partitions
            .map((placement, partition): Cell => ({ topic: topic.name, partition, placement }))
            .filter(({ placement }) => !troubled || isOffline(placement) || isDegraded(placement)),
        )
        .filter((cells) => cells.length > 0),
    [cluster, q, internal, troubled],
  );
  return (
    <>
      <Heading title="Partitions" />
      <Card>
        <div class="toolbar">
          <FilterBox label="Filter topics" query={query} />
          <Switch label="Only those in trouble" name="troubled" query={query} />
          <Switch label="Internal topics" name="internal" query={query} />
        </div>
        {topics.length > 0 ? (
          <Board topics={topics} brokers={cluster.brokers} />
        ) : troubled ? (
          <Empty icon="check" title="None of these partitions is in trouble" />
        ) : (
          <Empty title={q ? "No topic matches" : "No partitions yet"} />
        )}
      </Card>
    </>
  );
}
