// Names and records come from clients. They are shown only as text, and with nothing in them hidden.

// Control, format and invisible characters, but for those that hold an emoji together.
const HIDDEN = String.raw`(?!(?<=[\p{ExtPict}\p{EMod}]\uFE0F?)(?:\u200D|\uFE0F))[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{DI}]`;
const IN_A_LINE = new RegExp(`((?:${HIDDEN})+)`, "u");
const IN_LINES = new RegExp(`((?:(?![\\n\\t])${HIDDEN})+)`, "u");
const SHORT: Partial<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escaped(run: string): string {
  const code = (c: string) => (c.codePointAt(0) ?? 0).toString(16).toUpperCase();
  const one = (c: string) => SHORT[c] ?? (c < "\xa0" ? `\\x${code(c).padStart(2, "0")}` : `\\u{${code(c)}}`);
  return Array.from(run, one).join("");
}

/** For titles and options, which cannot hold elements. */
export const visible = (text: string) =>
  text
    .split(IN_A_LINE)
    .map((part, i) => (i % 2 ? escaped(part) : part))
    .join("");

function marked(text: string, wanted: string) {
  const fold = (s: string) => s.replace(/[A-Z]/g, (c) => c.toLowerCase());
  const at = wanted ? fold(text).indexOf(fold(wanted)) : -1;
  if (at < 0) return text;
  return [text.slice(0, at), <mark>{text.slice(at, at + wanted.length)}</mark>, text.slice(at + wanted.length)];
}

/** `lines` lets line feeds and tabs be. `mark` is text to highlight. */
export function Text({ of, lines, mark = "" }: { of: string; lines?: boolean; mark?: string }) {
  const parts = of.split(lines ? IN_LINES : IN_A_LINE);
  return (
    <bdi dir="ltr">
      {parts.map((part, i) => (i % 2 ? <span class="escape">{escaped(part)}</span> : marked(part, mark)))}
    </bdi>
  );
}

export function matching<T>(items: T[], filter: string | undefined, name: (item: T) => string): T[] {
  const wanted = filter?.trim().toLowerCase();
  return wanted ? items.filter((item) => name(item).toLowerCase().includes(wanted)) : items;
}
