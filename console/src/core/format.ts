const GROUPED = new Intl.NumberFormat("en");
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const SPANS = [
  [86_400_000, "d"],
  [3_600_000, "h"],
  [60_000, "min"],
  [1000, "s"],
] as const;

export const NONE = "–";

export const count = (n: number | bigint) => GROUPED.format(n);
export const compact = (n: number) => COMPACT.format(Math.round(n * 10) / 10);
export const plural = (n: number | bigint, noun: string) => `${count(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
export const perSecond = (n: number) => `${compact(n)}/s`;
export const bytesPerSecond = (n: number) => `${bytes(n)}/s`;
export const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);

export function bytes(n: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), UNITS.length - 1);
  const scaled = n / 1024 ** power;
  return `${Number(scaled.toFixed(power > 0 && scaled < 100 ? 1 : 0))} ${UNITS[power] ?? ""}`;
}

export function duration(ms: number): string {
  const [size, unit] = SPANS.find(([size]) => ms >= size) ?? [1, "ms"];
  return `${count(Number((ms / size).toFixed(ms < 10 * size ? 1 : 0)))} ${unit}`;
}

/** In the browser's time zone, as 2030-01-31 23:59:59.999. A record may carry any number, or -1 for none. */
export function dateTime(ms: number): string {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60_000);
  if (ms === -1) return NONE;
  return isNaN(local.getTime()) ? String(ms) : local.toISOString().replace("T", " ").slice(0, -1);
}

export const clock = (ms: number) => dateTime(ms).slice(11, 19);

/** Such as "1, 2, 3 and 7 more". */
export function some(items: (string | number)[], most = 6): string {
  const shown = items.slice(0, most).join(", ");
  return items.length > most ? `${shown} and ${count(items.length - most)} more` : shown;
}

/** Throws a sentence for the user unless the text is a whole number. */
export function wholeNumber(text: string, what: string, signed = false): bigint {
  if (!(signed ? /^[+-]?\d+$/ : /^\d+$/).test(text.trim())) throw new Error(`${what} must be a whole number.`);
  return BigInt(text.trim());
}

export const optionalNumber = (text: string, what: string) => (text.trim() ? Number(wholeNumber(text, what)) : null);

export const clamp = <T extends number | bigint>(n: T, low: T, high: T) => (n < low ? low : n > high ? high : n);

/** Lines of name=value. */
export function pairs(text: string, what: string): [string, string][] {
  const lines = text.split("\n").filter((line) => line.trim());
  return lines.map((line) => {
    const at = line.indexOf("=");
    if (at < 1) throw new Error(`Write each ${what} as name=value. "${line}" is not.`);
    return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
  });
}
