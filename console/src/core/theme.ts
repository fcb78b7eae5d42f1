import { createContext } from "preact";
import { useState } from "preact/hooks";

type Theme = "light" | "dark";
const KEY = "millrace.theme";

/** What draws on a canvas reads this, to draw again when it changes. */
export const ThemeContext = createContext<Theme>("light");

export const colour = (name: string) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// A browser that blocks storage throws on any use of it.
function stored(theme?: Theme): string | null {
  try {
    if (theme) localStorage.setItem(KEY, theme);
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

const apply = (theme: Theme) => (document.documentElement.dataset.theme = theme);

/** The system's, until the user chooses. */
export function useThemeChoice(): [Theme, () => void] {
  const [theme, setTheme] = useState(() => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    return apply((stored() ?? system) === "dark" ? "dark" : "light");
  });
  const toggle = () => {
    const other = theme === "dark" ? "light" : "dark";
    stored(other);
    setTheme(apply(other));
  };
  return [theme, toggle];
}
