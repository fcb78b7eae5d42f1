import { useRef, useState } from "preact/hooks";
import type { Group, Offset } from "../api";
import { clamp, count, dateTime, NONE, optionalNumber, plural, wholeNumber } from "../core/format";
import { get, post } from "../core/http";
import { visible } from "../core/text";
import { Field, type Fields, FormDialog } from "../ui/form";
import { Clipped, Notice } from "../ui/parts";
import { type Column, Table } from "../ui/table";

interface Move {
  topic: string;
  partition: number;
  from: Offset | null;
  to: bigint;
}

/** Targets outside the log are brought to its nearer end, as kafka-consumer-groups does. */
async function planTopic({ name, positions }: Group["topics"][0], field: Fields): Promise<Move[]> {
  const [mode, at] = [field("mode"), field("at")];
  const only = optionalNumber(field("partition"), "The partition");
  const { extents } = await get("topic", { name });
  const timed = mode === "time" ? await get("offsets", { topic: name, time: new Date(at).getTime() }) : null;
  const commits = new Map(positions.map(([partition, committed]) => [partition, committed]));
  return extents.flatMap((extent, partition) => {
    if (only !== null && partition !== only) return [];
    const from = commits.get(partition) ?? null;
    if (mode === "shift" && from === null) return [];
    const targets: Partial<Record<string, () => bigint | Offset | null | undefined>> = {
      start: () => extent?.[0],
      end: () => extent?.[1],
      time: () => timed?.offsets[partition],
      offset: () => wholeNumber(at, "The offset"),
      shift: () => BigInt(from ?? 0) + wholeNumber(at, "The shift", true),
    };
    const target = targets[mode]?.();
    if (!extent || target == null) throw new Error(`The leader of ${name}, partition ${partition}, does not answer.`);
    return [{ topic: name, partition, from, to: clamp(BigInt(target), BigInt(extent[0]), BigInt(extent[1])) }];
  });
}

const distance = ({ from, to }: Move) => (from === null ? 0n : to - BigInt(from));

function effect(move: Move): string {
  const n = distance(move);
  return move.from === null ? "First commit" : n < 0 ? `Back ${count(-n)}` : n > 0 ? `Ahead ${count(n)}` : "Stays";
}

const MOVES: Column<Move>[] = [
  { title: "Topic", width: 130, cell: (move) => <Clipped text={move.topic} /> },
  { title: "Partition", width: 80, cell: (move) => move.partition },
  { title: "Now", width: 100, numeric: true, cell: (move) => <Clipped text={move.from ?? NONE} /> },
  {
    title: "New",
    width: 100,
    numeric: true,
    cell: (move) => (
      <b>
        <Clipped text={String(move.to)} />
      </b>
    ),
  },
  { title: "Effect", width: 130, cell: effect },
];

function Plan({ moves }: { moves: Move[] }) {
  const total = (sign: bigint) =>
    moves.map((move) => sign * distance(move)).reduce((all, n) => (n > 0 ? all + n : all), 0n);
  const fresh = moves.filter((move) => move.from === null).length;
  return (
    <>
      <div class="card">
        <Table label="Preview" rows={moves} id={(move) => `${move.topic} ${move.partition}`} columns={MOVES} />
      </div>
      <Notice tone="warn">
        The group will read {plural(total(-1n), "offset")} again and skip {count(total(1n))}. Its present offsets are
        not kept.
        {fresh > 0 && ` These counts do not include ${plural(fresh, "partition")} with no commit yet.`}
      </Notice>
    </>
  );
}

export function ResetGroup({
  group,
  onReset,
  onClose,
}: {
  group: Group;
  onReset: (n: number) => void;
  onClose: () => void;
}) {
  const [mode, setMode] = useState("start");
  const [moves, setMoves] = useState<Move[]>();
  const [now] = useState(Date.now);
  // A preview is good only for the form as it was when it was asked for.
  const edits = useRef(0);
  const onChange = () => {
    edits.current++;
    setMoves(undefined);
  };
  const preview = async (field: Fields) => {
    const asked = edits.current;
    const planned: Move[][] = [];
    for (const topic of group.topics) {
      if (!field("topic") || field("topic") === topic.name) planned.push(await planTopic(topic, field));
    }
    if (planned.flat().length === 0) throw new Error("That leaves no partition to reset.");
    if (asked === edits.current) setMoves(planned.flat());
  };
  const apply = async (plan: Move[]) => {
    await post("reset-group", { group: group.name, offsets: plan.map((m) => [m.topic, m.partition, String(m.to)]) });
    onReset(plan.length);
  };
  const active = group.members.length;
  return (
    <FormDialog
      title="Reset offsets"
      verb={moves ? `Reset ${plural(moves.length, "partition")}` : "Preview"}
      grave={Boolean(moves)}
      disabled={active > 0}
      action={moves ? () => apply(moves) : preview}
      onChange={onChange}
      onClose={onClose}
    >
      {active > 0 && <Notice tone="warn">The group has {plural(active, "member")}. Stop its consumers first.</Notice>}
      <div class="row">
        <Field label="Topic">
          <select name="topic">
            <option value="">All of the group's</option>
            {group.topics.map(({ name }) => (
              <option key={name} value={name}>
                {visible(name)}
              </option>
            ))}
          </select>
        </Field>
        <Field label="Partition">
          <input name="partition" inputMode="numeric" placeholder="All" />
        </Field>
      </div>
      <div class="row">
        <Field label="Move to">
          <select name="mode" onInput={(event) => setMode(event.currentTarget.value)}>
            <option value="start">The oldest record</option>
            <option value="end">The end</option>
            <option value="time">A time</option>
            <option value="offset">An offset</option>
            <option value="shift">Back or ahead by a count</option>
          </select>
        </Field>
        {mode === "time" && (
          <Field label="Time">
            <input name="at" type="datetime-local" step={1} required defaultValue={dateTime(now).slice(0, 19)} />
          </Field>
        )}
        {(mode === "offset" || mode === "shift") && (
          <Field key={mode} label={mode === "offset" ? "Offset" : "Count"}>
            <input name="at" required placeholder={mode === "shift" ? "-100 goes back" : undefined} />
          </Field>
        )}
      </div>
      {moves && <Plan moves={moves} />}
    </FormDialog>
  );
}
