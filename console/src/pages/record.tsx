import { useMemo, useState } from "preact/hooks";
import type { Bytes, StoredRecord } from "../api";
import { decode, hex, hexDump, indentJson } from "../core/bytes";
import { bytes, dateTime } from "../core/format";
import { recordLink } from "../core/route";
import { Text } from "../core/text";
import { Icon } from "../ui/icons";

const PREVIEW_CHARACTERS = 240;
const BEFORE_A_MATCH = 24;

/** One line. It begins near the match, if that would be out of sight. */
export function Preview({ of, mark = "" }: { of: Bytes; mark?: string }) {
  const decoded = useMemo(() => of && decode(of), [of]);
  if (!decoded?.bytes.length) return <i class="muted">{decoded ? "empty" : "null"}</i>;
  const { text } = decoded;
  if (text === null) {
    return (
      <code>
        <span class="escape">hex</span> {hex(decoded.bytes.subarray(0, PREVIEW_CHARACTERS / 3))}
      </code>
    );
  }
  const match = mark ? text.toLowerCase().indexOf(mark.toLowerCase()) : 0;
  const from = match > 2 * BEFORE_A_MATCH ? match - BEFORE_A_MATCH : 0;
  return (
    <code>
      {from > 0 && "…"}
      <Text of={text.slice(from, from + PREVIEW_CHARACTERS)} mark={mark} />
      {text.length > from + PREVIEW_CHARACTERS && "…"}
    </code>
  );
}

function Copy({ text, what }: { text: string; what: string }) {
  const [label, setLabel] = useState("Copy");
  // Browsers give the clipboard only to HTTPS and loopback.
  if (!isSecureContext) return null;
  const copy = () =>
    void navigator.clipboard.writeText(text).then(
      () => setLabel("Copied"),
      () => setLabel("Not copied"),
    );
  return (
    <button class="quiet" aria-label={`${label} ${what}`} onClick={copy} onBlur={() => setLabel("Copy")}>
      {label}
    </button>
  );
}

function Content({ title, of }: { title: string; of: NonNullable<Bytes> }) {
  const { views, text, cut, length } = useMemo(() => {
    const { bytes, text, cut } = decode(of);
    const tokens = text === null ? null : indentJson(text);
    const views = {
      ...(tokens && {
        JSON: tokens.map((token) => (
          <span class={token.kind}>
            <Text of={token.text} lines />
          </span>
        )),
      }),
      ...(text !== null && { Text: <Text of={text} lines /> }),
      Hex: hexDump(bytes),
    };
    return { views: Object.entries(views), text: text ?? hex(bytes), cut, length: bytes.length };
  }, [of]);
  const [view, setView] = useState(0);
  return (
    <section aria-label={title}>
      <header>
        <h3>{title}</h3>
        <span class="muted">{cut ? `the first ${bytes(length)} of ${bytes(of.size)}` : bytes(of.size)}</span>
        <div class="segments">
          {views.map(([name], i) => (
            <button aria-pressed={i === view} onClick={() => setView(i)}>
              {name}
            </button>
          ))}
        </div>
        <Copy text={text} what={title.toLowerCase()} />
      </header>
      <pre>{views[view]?.[1]}</pre>
    </section>
  );
}

const Part = ({ title, of }: { title: string; of: Bytes }) =>
  of?.size ? (
    <Content title={title} of={of} />
  ) : (
    <section aria-label={title}>
      <header>
        <h3>{title}</h3> <Preview of={of} />
      </header>
    </section>
  );

export function RecordDetail({ topic, record, onClose }: { topic: string; record: StoredRecord; onClose: () => void }) {
  const { partition, offset, headers } = record;
  return (
    <aside class="record" aria-label="Record">
      <header>
        <div>
          <a href={recordLink(topic, partition, offset)} title="A link to this record">
            Partition {partition}, offset {offset}
          </a>
          <div class="muted">{dateTime(record.timestamp)}</div>
        </div>
        <button class="quiet" aria-label="Close the record" onClick={onClose}>
          <Icon name="close" />
        </button>
      </header>
      <Part title="Key" of={record.key} />
      <Part title="Value" of={record.value} />
      {headers.length > 0 && (
        <section aria-label="Headers">
          <header>
            <h3>Headers</h3>
          </header>
          <dl>
            {headers.map(([name, value]) => (
              <>
                <dt>
                  <Text of={name} />
                </dt>
                <dd>
                  <Preview of={value} />
                </dd>
              </>
            ))}
          </dl>
        </section>
      )}
    </aside>
  );
}
