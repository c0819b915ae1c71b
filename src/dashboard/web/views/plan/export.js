// A layout as each framework's or scheduler's own file.
import { div, h, swap } from "../../core/dom.js";
import { fetchAbout, nameOf } from "../../core/subject.js";
import { card } from "../../ui/blocks.js";
import { copyButton, downloadButton, segmented } from "../../ui/buttons.js";
import { disclosure, field, fieldGrid, select, textInput } from "../../ui/fields.js";
import { loader } from "../../ui/states.js";

/** @typedef {{format: string, options: Record<string, string>}} Choices They outlast a change of candidate. */

const TRAINING_OPTIONS = ["steps", "data", "tokenizer"];

/** @type {Record<string, {label: string, file: string, options: string[]}>} */
const FORMATS = {
  megatron: { label: "Megatron-LM", file: "megatron.sh", options: [...TRAINING_OPTIONS, "script"] },
  mindspeed: { label: "MindSpeed", file: "mindspeed.sh", options: [...TRAINING_OPTIONS, "script"] },
  mindformers: { label: "MindFormers", file: "mindformers.yaml", options: TRAINING_OPTIONS },
  torchtitan: { label: "torchtitan", file: "torchtitan.toml", options: ["dialect", ...TRAINING_OPTIONS] },
  deepspeed: { label: "DeepSpeed", file: "ds_config.json", options: [] },
  slurm: {
    label: "Slurm",
    file: "train.sbatch",
    options: [...TRAINING_OPTIONS, "script", "name", "partition", "account", "time", "image"],
  },
  kubernetes: {
    label: "Kubernetes",
    file: "train.yaml",
    options: ["kind", ...TRAINING_OPTIONS, "script", "name", "namespace", "image"],
  },
};

/** @type {Record<string, {label: string, choices?: string[]}>} */
const OPTIONS = {
  steps: { label: "Steps" },
  data: { label: "Dataset path" },
  tokenizer: { label: "Tokenizer path" },
  script: { label: "Training program" },
  name: { label: "Job name" },
  partition: { label: "Partition" },
  account: { label: "Account" },
  time: { label: "Time limit" },
  image: { label: "Container image" },
  namespace: { label: "Namespace" },
  dialect: { label: "Dialect", choices: ["toml", "cli"] },
  kind: { label: "Kubeflow resource", choices: ["trainjob", "pytorchjob"] },
};

/** @type {(plan: Plan) => Choices} */
export const exportChoices = ({ spec }) => ({
  format: spec.training.framework in FORMATS ? spec.training.framework : "megatron",
  options: {},
});

/** @type {(subject: Subject, choices: Choices, signal: AbortSignal) => HTMLElement} */
export function exportCard(subject, choices, signal) {
  const optionsBox = div("stack");
  const output = loader(async () => {
    const { format } = choices;
    const options = Object.fromEntries(FORMATS[format].options.map((name) => [name, choices.options[name]]));
    const text = await fetchAbout(subject, "export", { format, ...options }, signal);
    const code = h("pre", { tabindex: 0, role: "group", "aria-label": "Exported text" }, text);
    const copy = copyButton(code);
    copy.classList.add("primary");
    return [
      div(
        "actions",
        copy,
        downloadButton(
          "Download",
          options.dialect === "cli" ? "torchtitan.sh" : FORMATS[format].file,
          async () => text,
        ),
      ),
      code,
    ];
  });

  /** @type {(name: string) => import("../../ui/fields.js").Field} */
  function optionField(name) {
    const { label, choices: values } = OPTIONS[name];
    const control = values ? select(values) : textInput();
    control.value = choices.options[name] ?? control.value;
    control.addEventListener("input", () => {
      choices.options[name] = control.value.trim();
      void output.load();
    });
    return field(`?${name}`, label, control);
  }

  /** @type {(format: string) => void} */
  function show(format) {
    choices.format = format;
    const { options } = FORMATS[format];
    swap(optionsBox, options.length > 0 && disclosure("Options", fieldGrid(options.map(optionField))));
    void output.load();
  }

  show(choices.format);
  return card(
    {
      title: "Export",
      note: `Launches ${nameOf(subject)}. It was planned for ${subject.plan.spec.training.framework}, and another framework may refuse it.`,
    },
    div(
      "",
      segmented(
        "Export format",
        Object.entries(FORMATS).map(([format, { label }]) => [format, label]),
        choices.format,
        show,
      ),
    ),
    optionsBox,
    div("export-output", output.element),
  );
}
