// Reading a dropped file into a job spec.
import { call, notesOf } from "../core/api.js";
import { div, h, swap } from "../core/dom.js";
import { isObject } from "../core/pointer.js";
import { dropZone } from "../ui/drop-zone.js";
import { banner, loadingState, notesBanner } from "../ui/states.js";

const LARGEST_SPEC_BYTES = 4 << 20;

/** @type {Record<string, string>} */
const FORMAT_NAMES = {
  huggingface: "a Hugging Face config",
  mindformers: "a MindFormers config",
  megatron: "a Megatron-LM launch script",
  mindspeed: "a MindSpeed launch script",
  spec: "a job spec",
};

/** A job spec needs no importing. @type {(file: File) => Promise<Import>} */
async function read(file) {
  const json =
    file.size > LARGEST_SPEC_BYTES
      ? null
      : await file
          .text()
          .then(JSON.parse)
          .catch(() => null);
  return isObject(json) && json.model && isObject(json.cluster)
    ? { format: "spec", spec: json, missing: [], warnings: [] }
    : call("POST", "imports", { body: file });
}

/** @type {(onImport: (imported: Import) => void) => Child} */
export function importZone(onImport) {
  const outcome = h("div", { class: "stack", "aria-live": "polite" });
  const text = {
    title: "Drop a file here, or choose one",
    hint: "A Hugging Face config.json, a MindFormers YAML, a Megatron or MindSpeed launch script, or a job spec",
  };
  const zone = dropZone(text, async ([file]) => {
    swap(outcome, loadingState());
    try {
      const imported = await read(file);
      onImport(imported);
      const next = imported.missing.length > 0 ? " Check the fields that it leaves open." : "";
      swap(
        outcome,
        banner(
          "good",
          div(
            "",
            "Read ",
            h("strong", {}, file.name),
            ` as ${FORMAT_NAMES[imported.format] ?? imported.format}.${next}`,
          ),
        ),
        notesBanner("warn", imported.warnings),
      );
    } catch (error) {
      swap(outcome, h("p", {}, h("strong", {}, file.name), " could not be read:"), notesBanner("bad", notesOf(error)));
    }
  });
  return [zone, outcome];
}
