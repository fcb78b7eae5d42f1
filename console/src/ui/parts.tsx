import type { ComponentChildren } from "preact";
import { clock, count } from "../core/format";
import type { ApiError } from "../core/http";
import type { Polled } from "../core/poll";
import { amend, link, type Query, useTitle } from "../core/route";
import { Text, visible } from "../core/text";
import { Icon, type IconName } from "./icons";

export type Tone = "good" | "warn" | "bad" | "plain";

interface Parent {
  children?: ComponentChildren;
}

export function Heading(
  props: Parent & { title: string; under?: [page: string, title: string]; beside?: ComponentChildren },
) {
  useTitle(props.title);
  return (
    <header class="heading">
      {props.under && (
        <a class="crumb" href={link(props.under[0])}>
          {props.under[1]}
        </a>
      )}
      <h1>
        <Text of={props.title} />
      </h1>
      {props.beside}
      <div class="actions">{props.children}</div>
    </header>
  );
}

export const Card = ({ title, children }: Parent & { title?: string }) => (
  <section class="card" aria-label={title}>
    {title && <h2>{title}</h2>}
    {children}
  </section>
);

export const Badge = ({ tone, children }: Parent & { tone: Tone }) => <span class={`badge ${tone}`}>{children}</span>;

export const Stats = ({ children }: Parent) => <dl class="stats">{children}</dl>;

export const Stat = ({ label, tone, children }: Parent & { label: string; tone?: Tone | false }) => (
  <div>
    <dt>{label}</dt>
    <dd class={tone || undefined}>{children}</dd>
  </div>
);

export const Meter = ({ share, tone }: { share: number; tone?: Tone | false }) => (
  <span class={`meter ${tone || ""}`} aria-hidden="true">
    <span style={{ width: `${100 * Math.min(share || 0, 1)}%` }} />
  </span>
);

export const Empty = ({ icon = "empty", title, children }: Parent & { icon?: IconName; title: string }) => (
  <div class="empty">
    <Icon name={icon} />
    <strong>{title}</strong>
    {children && <p>{children}</p>}
  </div>
);

export const Loading = ({ children = "Loading" }: Parent) => (
  <div class="empty" role="status">
    <span class="spinner" />
    <p>{children}</p>
  </div>
);

export const Notice = ({ tone, children }: Parent & { tone: Tone }) => (
  <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
    <Icon name={tone === "good" ? "check" : tone === "plain" ? "note" : "warning"} />
    <div>{children}</div>
  </div>
);

export const Refusal = ({ error }: { error?: ApiError }) =>
  error ? (
    <Notice tone="bad">
      <Text of={error.message} />
    </Notice>
  ) : null;

export function Failed({ error }: { error: ApiError }) {
  const titles: Partial<Record<number, string>> = { 400: "That cannot be shown", 403: "Not allowed", 404: "Not found" };
  return (
    <div role="alert">
      <Empty icon={error.status === 403 ? "lock" : "warning"} title={titles[error.status] ?? "No answer"}>
        <Text of={error.message} />
      </Empty>
    </div>
  );
}

export const Stale = ({ error, time }: { error: ApiError; time?: number }) => (
  <Notice tone="warn">
    <Text of={error.message} /> {time && `This is how things stood at ${clock(time)}.`} Trying again.
  </Notice>
);

/** Shows the data once there is any, and keeps showing it through a failure. */
export function Loaded<T>({ from, children }: { from: Polled<T>; children: (data: T) => ComponentChildren }) {
  if (from.data === undefined) return from.error ? <Failed error={from.error} /> : <Loading />;
  // The shell says so when the broker is gone altogether.
  return (
    <>
      {from.error && from.error.status !== 0 && <Stale error={from.error} time={from.time} />}
      {children(from.data)}
    </>
  );
}

export function Tabs(props: {
  page: string;
  name: string;
  open: string;
  tabs: [id: string, title: string, n?: number][];
}) {
  return (
    <nav class="tabs" aria-label="Sections">
      {props.tabs.map(([tab, title, n]) => (
        <a href={link(props.page, { name: props.name, tab })} aria-current={tab === props.open ? "page" : undefined}>
          {title} {n !== undefined && <span class="tally">{count(n)}</span>}
        </a>
      ))}
    </nav>
  );
}

/** These two keep their value in the address. */
export const FilterBox = ({ label, query }: { label: string; query: Query }) => (
  <label class="search">
    <Icon name="search" />
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={query.q ?? ""}
      onInput={(event) => amend({ q: event.currentTarget.value })}
    />
  </label>
);

export const Switch = ({ label, name, query }: { label: string; name: string; query: Query }) => (
  <label class="check">
    <input
      type="checkbox"
      checked={Boolean(query[name])}
      onChange={(event) => amend({ [name]: event.currentTarget.checked ? 1 : null })}
    />
    {label}
  </label>
);

export const NameLink = ({ page, name, tab }: { page: "topic" | "group"; name: string; tab?: string }) => (
  <a href={link(page, { name, tab })} title={visible(name)}>
    <Text of={name} />
  </a>
);

/** For a cell that may be too narrow. */
export const Clipped = ({ text }: { text: string }) => (
  <span title={visible(text)}>
    <Text of={text} />
  </span>
);
