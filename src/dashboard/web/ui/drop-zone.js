// A place to drop files, which is also a file picker.
import { h, span } from "../core/dom.js";

/** @type {(text: {title: string, hint: string, multiple?: boolean}, onFiles: (files: File[]) => unknown) => HTMLElement} */
export function dropZone({ title, hint, multiple }, onFiles) {
  const input = h("input", { type: "file", class: "unseen", multiple });
  const zone = h("label", { class: "drop-zone" }, input, h("strong", {}, title), span("muted", hint));
  /** @type {(files: FileList | null | undefined) => unknown} */
  const take = (files) => files?.length && onFiles([...files]);
  input.addEventListener("change", () => {
    take(input.files);
    input.value = ""; // so that the same file can be picked again
  });
  zone.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    take(event.dataTransfer?.files);
  });
  return zone;
}
