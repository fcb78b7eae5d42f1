import type { Failure, Gets, Posts } from "../api";

const LIMIT_MS = 60_000;

/** Status 0 means that no reply came. */
export class ApiError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

/** Fires "expired" when a call finds that the login is no longer good. */
export const login = new EventTarget();

export function asError(thrown: unknown): ApiError {
  if (thrown instanceof ApiError) return thrown;
  return new ApiError(400, "", thrown instanceof Error ? thrown.message : String(thrown));
}

// The broker's messages are clauses. One that begins with a name, such as retention.ms, keeps its case.
const sentence = (clause: string) => clause.replace(/^[a-z](?=[a-z]* )/, (c) => c.toUpperCase()).replace(/\.?$/, ".");

function failureIn(text: string, status: number): Failure {
  try {
    const { error } = JSON.parse(text) as { error?: Failure };
    if (error) return error;
  } catch {
    // A proxy's page.
  }
  return { code: "", message: `The server answered with status ${status}.` };
}

async function call(path: string, body: string | null, signal?: AbortSignal): Promise<string> {
  let reply: Response;
  let text: string;
  try {
    reply = await fetch(`api/${path}`, {
      method: body === null ? "GET" : "POST",
      headers: { "X-Millrace-Console": "1", ...(body !== null && { "Content-Type": "application/json" }) },
      body,
      signal: AbortSignal.any([AbortSignal.timeout(LIMIT_MS), ...(signal ? [signal] : [])]),
    });
    text = await reply.text();
  } catch {
    throw new ApiError(0, "", "The broker that serves this console does not answer.");
  }
  if (reply.ok) return text;
  if (reply.status === 401 && path !== "login" && path !== "session") login.dispatchEvent(new Event("expired"));
  const { code, message } = failureIn(text, reply.status);
  throw new ApiError(reply.status, code, sentence(message));
}

export type Arguments = Record<string, string | number | null | undefined>;

/** Leaves out what is empty. */
export function withQuery(path: string, values: Arguments): string {
  const pairs = Object.entries(values).filter(([, value]) => value != null && value !== "");
  const encode = ([name, value]: (typeof pairs)[0]) => new URLSearchParams({ [name]: String(value) }).toString();
  return pairs.length ? `${path}?${pairs.map(encode).join("&").replaceAll("+", "%20")}` : path;
}

export const getText = (path: string, signal?: AbortSignal) => call(path, null, signal);

export async function get<R extends keyof Gets>(route: R, values: Gets[R][0], signal?: AbortSignal) {
  return JSON.parse(await getText(withQuery(route, values), signal)) as Gets[R][1];
}

export async function post<R extends keyof Posts>(route: R, body: Posts[R][0], signal?: AbortSignal) {
  return JSON.parse(await call(route, JSON.stringify(body), signal)) as Posts[R][1];
}
