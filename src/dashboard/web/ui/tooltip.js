// One tooltip, for whichever element with a `data-tip` is pointed at or focused.
import { h } from "../core/dom.js";

const GAP_PX = 12;

export function startTooltips() {
  const tooltip = h("div", { class: "tooltip", "aria-hidden": "true", hidden: true });
  document.body.append(tooltip);

  /** @type {(event: Event) => void} */
  function follow(event) {
    const target = event.target instanceof Element ? event.target.closest("[data-tip]") : null;
    tooltip.textContent = target?.getAttribute("data-tip") ?? "";
    tooltip.hidden = tooltip.textContent === "";
    if (target) {
      const box = target.getBoundingClientRect();
      const [x, y] = event instanceof PointerEvent ? [event.clientX, event.clientY] : [box.x + box.width / 2, box.y];
      const left = Math.min(
        x - tooltip.offsetWidth / 2,
        document.documentElement.clientWidth - tooltip.offsetWidth - GAP_PX,
      );
      const above = y - tooltip.offsetHeight - GAP_PX;
      tooltip.style.translate = `${Math.round(Math.max(GAP_PX, left))}px ${Math.round(above > 0 ? above : y + 2 * GAP_PX)}px`;
    }
  }

  for (const type of ["pointermove", "pointerdown", "focusin"]) {
    addEventListener(type, follow);
  }
  for (const type of ["scroll", "hashchange", "keydown"]) {
    addEventListener(type, () => (tooltip.hidden = true), true);
  }
}
