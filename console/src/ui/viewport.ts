import { useLayoutEffect, useRef, useState } from "preact/hooks";

/** The width of an element and how far it is scrolled, for drawing only what shows. */
export function useViewport() {
  const ref = useRef<HTMLDivElement>(null);
  const [view, setView] = useState({ top: 0, width: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    if (!element) return;
    const measure = () => {
      const [top, width] = [element.scrollTop, element.clientWidth];
      setView((old) => (old.top === top && old.width === width ? old : { top, width }));
    };
    // In the next frame, since drawing may change the size again, which the observer reports as an error.
    const observer = new ResizeObserver(() => requestAnimationFrame(measure));
    observer.observe(element);
    element.addEventListener("scroll", measure, { passive: true });
    measure();
    return () => {
      observer.disconnect();
      element.removeEventListener("scroll", measure);
    };
  }, []);
  return { ref, ...view };
}
