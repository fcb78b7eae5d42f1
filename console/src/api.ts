// The contract between the console and the broker's HTTP listener (src/http). Types only.
//
// A GET takes its arguments in the query string, and a POST as an application/json body. Names never appear in
// a path, since a group may be called anything. The server keeps no history: the console polls, and derives
// rates and charts itself. Text that is not UTF-8 arrives with U+FFFD in place of the bad bytes.

/** A 64-bit offset in decimal. A JSON number is exact only up to 2^53. */
export type Offset = string;
/** Any bytes, in base64 with padding. */
export type Base64 = string;
/** Milliseconds since 1970. */
export type Millis = number;

/**
 * The body of every reply but a 200, as `{"error": Failure}`. The status gives the kind: 400 bad input, 401 login
 * needed or refused, 403 denied, 404 no such thing, 409 conflict, 429 too busy, 503 the cluster did not answer.
 */
export interface Failure {
  /** Kafka's name for the error, such as TOPIC_ALREADY_EXISTS, or one of the listener's own. */
  code: string;
  /** A sentence for the user. */
  message: string;
}

export interface Session {
  /** The SASL mechanisms that a login may use, best first. Empty if no login is needed. */
  mechanisms: string[];
  /** Who is logged in, if anyone. */
  user: string | null;
  /** The broker that serves the console. */
  broker: number;
  version: string;
}

export interface Broker {
  id: number;
  host: string;
  port: number;
  rack: string | null;
}

/** The leader is -1 while there is none. A partition's number is its place in the list. */
export type Placement = [leader: number, replicas: number[], inSync: number[]];

export interface TopicLayout {
  name: string;
  internal: boolean;
  partitions: Placement[];
}

export interface Cluster {
  id: string;
  /** The live ones. A broker that is down appears only among the replicas. */
  brokers: Broker[];
  /** Those that the user may describe, by name. */
  topics: TopicLayout[];
}

/** Counts since the broker started. */
export interface BrokerTraffic {
  broker: number;
  /** When they were read, on any one clock. */
  time: Millis;
  bytes_in: number;
  bytes_out: number;
  records_in: number;
  /** These two are -1 for a user who may not describe the cluster. Connections are those open now. */
  requests: number;
  connections: number;
}

export interface Folder {
  broker: number;
  path: string;
  failed: boolean;
  /** These two are -1 if unknown. */
  total_bytes: number;
  free_bytes: number;
}

export interface Storage {
  folders: Folder[];
  /** Bytes on disk over all replicas, of the topics that the user may describe. */
  topics: [name: string, bytes: number][];
}

export interface Config {
  name: string;
  /** Null for a secret, or if it has no value. */
  value: string | null;
  /** Set on this topic, not inherited. */
  overridden: boolean;
}

/** The end is the high watermark. */
export type Extent = [start: Offset, end: Offset];

export interface Topic extends TopicLayout {
  /** By partition. Null where the leader is missing or did not answer. */
  extents: (Extent | null)[];
}

export interface NewTopic {
  name: string;
  /** Null asks for the broker's default. */
  partitions: number | null;
  replicas: number | null;
  configs: Record<string, string>;
}

/** From `from` up to but without `to`. A `from` before the start of the log means its start. */
export type Range = [partition: number, from: Offset, to: Offset];

/** Reads forward and never waits for new records. The server may stop early, to bound its time and the reply. */
export interface Scan {
  topic: string;
  /** At most 200, each of another partition. */
  ranges: Range[];
  /** The most records to return from EACH range. At most 500. */
  limit: number;
  /** Keeps the records whose key, value, or a header's name or value holds this text. Ignores ASCII case. 256 bytes at most. */
  search: string;
  /** Leaves out aborted records, and stops at an open transaction. */
  committed_only: boolean;
}

/** The first 64 KiB at most, and the size of the whole. Null is Kafka's null, which is not the same as empty. */
export type Bytes = { data: Base64; size: number } | null;

export interface StoredRecord {
  partition: number;
  offset: Offset;
  timestamp: Millis;
  key: Bytes;
  value: Bytes;
  headers: [name: string, value: Bytes][];
}

export interface Scanned {
  records: StoredRecord[];
  /** For each range, in order: where to go on. It is `to` once the range is done, and `from` if nothing was read. */
  next: Offset[];
  /** How many records were looked at, matching or not. */
  scanned: number;
}

export interface NewRecord {
  topic: string;
  /** Null leaves it to the key, as a producer does. */
  partition: number | null;
  key: Base64 | null;
  value: Base64 | null;
  headers: [name: string, value: Base64 | null][];
}

export interface GroupSummary {
  name: string;
  /** As Kafka spells it, such as "Stable" or "Empty". */
  state: string;
  /** "classic" or "consumer". */
  protocol: string;
  coordinator: number;
}

export interface Member {
  id: string;
  instance_id: string | null;
  client_id: string;
  host: string;
}

/** `member` is an index into `members`, or -1. `end` is null where the leader is missing or did not answer. */
export type Position = [partition: number, committed: Offset | null, end: Offset | null, member: number];

export interface Rebalance {
  kind: "other" | "joined" | "left" | "silent" | "slow" | "asked";
  member_id: string;
  event: string;
  age_ms: number;
  took_ms: number;
  held_by: string;
  held_for_ms: number;
}

export interface Group extends GroupSummary {
  assignor: string;
  members: Member[];
  /** The partitions that are assigned or have a commit. */
  topics: { name: string; positions: Position[] }[];
  /** Oldest first. */
  rebalances: Rebalance[];
  running: Rebalance | null;
  awaited: string[];
}

export interface Finding {
  severity: "problem" | "note";
  code: string;
  text: string;
  /** Empty if there is nothing to do. */
  fix: string;
}

export interface Report {
  summary: string;
  findings: Finding[];
  unseen: string[];
}

type Nothing = Record<string, never>;

/** Under /api/, each as [arguments, reply]. All but `session` and `login` answer 401 until a needed login. */
export interface Gets {
  session: [Nothing, Session];
  cluster: [Nothing, Cluster];
  /** A broker that does not answer is left out of these two. */
  traffic: [Nothing, { brokers: BrokerTraffic[] }];
  storage: [Nothing, Storage];
  topic: [{ name: string }, Topic];
  configs: [{ topic: string }, { configs: Config[] }];
  /** By partition: the first offset at or after the time, or else the end. Null where the leader did not answer. */
  offsets: [{ topic: string; time: Millis }, { offsets: (Offset | null)[] }];
  groups: [Nothing, { groups: GroupSummary[] }];
  group: [{ name: string }, Group];
  "explain/topic": [{ name: string; partition?: number; offset?: Offset }, Report];
  /** Watches a group that lags for two seconds, to see whether it moves. */
  "explain/group": [{ name: string }, Report];
}

export interface Posts {
  /** Sets an HttpOnly cookie. Without a mechanism the server picks one that the user has. */
  login: [{ user: string; password: string; mechanism?: string }, Session];
  logout: [Nothing, Nothing];
  "create-topic": [NewTopic, Nothing];
  scan: [Scan, Scanned];
  produce: [NewRecord, { partition: number; offset: Offset }];
  /** 409 if the group has members. */
  "reset-group": [{ group: string; offsets: [topic: string, partition: number, offset: Offset][] }, Nothing];
}
