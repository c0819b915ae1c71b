// Building elements. Strings only ever become text nodes or attribute values, never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/** @type {(content: Child) => (Node | string)[]} */
function nodesOf(content) {
  if (Array.isArray(content)) {
    return content.flatMap(nodesOf);
  }
  if (content === false || content === null || content === undefined) {
    return [];
  }
  return [typeof content === "number" ? String(content) : content];
}

/** @type {<E extends Element>(element: E, attributes: Attributes, content: Child) => E} */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.replace(/^on/, ""), value);
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodesOf(content));
  return element;
}

/**
 * An HTML element. A function among the attributes, such as `onclick`, is a listener.
 * @type {<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes?: Attributes, ...content: Child[]) => HTMLElementTagNameMap[Tag]}
 */
export const h = (tag, attributes = {}, ...content) => fill(document.createElement(tag), attributes, content);

/** @type {(tag: keyof SVGElementTagNameMap, attributes?: Attributes, ...content: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...content) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);

/** @type {(className: string, ...content: Child[]) => HTMLDivElement} */
export const div = (className, ...content) => h("div", { class: className || null }, content);

/** @type {(className: string, ...content: Child[]) => HTMLSpanElement} */
export const span = (className, ...content) => h("span", { class: className || null }, content);

/**
 * Replaces an element's content. Focus moves to the new element that has the same `data-key`, and tables stay scrolled.
 * @type {(parent: Element, ...content: Child[]) => void}
 */
export function swap(parent, ...content) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const offsets = [...parent.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  parent.replaceChildren(...nodesOf(content));
  parent.querySelectorAll(".scroll").forEach((box, i) => offsets[i] && box.scrollTo(offsets[i], 0));
  const successor = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (successor instanceof HTMLElement || successor instanceof SVGElement) {
    successor.focus({ preventScroll: true });
  }
}

/** An element of index.html. @type {(selector: string) => HTMLElement} */
export const frame = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

let idCount = 0;

/** @type {() => string} */
export const uniqueId = () => `id-${++idCount}`;
