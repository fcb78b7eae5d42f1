import type { Base64, Bytes } from "../api";

export type Encoding = "text" | "hex" | "base64";

export interface Decoded {
  bytes: Uint8Array;
  /** Null unless it is UTF-8. */
  text: string | null;
  /** Whether the record holds more than came. */
  cut: boolean;
}

export function decode({ data, size }: NonNullable<Bytes>): Decoded {
  const binary = atob(data);
  const bytes = new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
  const cut = bytes.length < size;
  try {
    // As a stream, so that a character cut in two is no error.
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: cut });
    return { bytes, text, cut };
  } catch {
    return { bytes, text: null, cut };
  }
}

export function encode(text: string, encoding: Encoding, what: string): Base64 {
  const packed = text.replace(/\s/g, "");
  const base64 = (bytes: Iterable<number>) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  if (encoding === "text") return base64(new TextEncoder().encode(text));
  if (encoding === "hex") {
    if (/[^0-9a-f]/i.test(packed) || packed.length % 2) throw new Error(`${what} is not pairs of hex digits.`);
    return base64((packed.match(/../g) ?? []).map((pair) => parseInt(pair, 16)));
  }
  try {
    return btoa(atob(packed));
  } catch {
    throw new Error(`${what} is not base64.`);
  }
}

export const hex = (bytes: Uint8Array) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

export function hexDump(bytes: Uint8Array): string {
  const WIDTH = 8;
  const letter = (byte: number) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".");
  return Array.from({ length: Math.ceil(bytes.length / WIDTH) }, (_, line) => {
    const part = bytes.subarray(line * WIDTH, (line + 1) * WIDTH);
    const place = (line * WIDTH).toString(16).padStart(4, "0");
    return `${place}  ${hex(part).padEnd(3 * WIDTH)} ${Array.from(part, letter).join("")}`;
  }).join("\n");
}

export interface Token {
  kind: "name" | "string" | "literal" | "layout";
  text: string;
}

/** Indents a JSON object or array. It works on the tokens, since parsing would round numbers and drop names. */
export function indentJson(text: string): Token[] | null {
  const DEEPEST = 24;
  if (!/^\s*[[{]/.test(text)) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  const words = text.match(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s{}[\],:]+/g) ?? [];
  let depth = 0;
  const line = (change: number) => `\n${"  ".repeat(Math.min((depth += change), DEEPEST))}`;
  return words.map((word, i): Token => {
    if (word === "{" || word === "[") return { kind: "layout", text: word + line(1) };
    if (word === "}" || word === "]") return { kind: "layout", text: line(-1) + word };
    if (word === "," || word === ":") return { kind: "layout", text: word + (word === "," ? line(0) : " ") };
    if (word.startsWith('"')) return { kind: words[i + 1] === ":" ? "name" : "string", text: word };
    return { kind: "literal", text: word.replace(/\s/g, "") };
  });
}
