// Why the other layouts are not candidates.
import { plainBar } from "../../charts/bars.js";
import { h, span } from "../../core/dom.js";
import { counted, whole } from "../../core/format.js";
import { rejectionText } from "../../explain/rejections.js";
import { card } from "../../ui/blocks.js";

/** @type {(stats: SearchStats) => HTMLElement} */
export function rejectedCard({ space, evaluated, rejected }) {
  const reasons = Object.entries(rejected).sort(([, a], [, b]) => b - a);
  const rows = reasons.map(([code, count]) =>
    h(
      "li",
      {},
      span("", rejectionText(code) ?? ["They break the rule ", h("code", {}, code)]),
      span("numeric", whole(count)),
      plainBar(code === "out_of_memory" ? "bubble" : "host", count / reasons[0][1]),
    ),
  );
  return card(
    {
      title: "Why other layouts were rejected",
      note: `The search covered ${counted(space, "layout")}${evaluated > 0 ? `, and priced ${whole(evaluated)} of them in full` : ""}.`,
    },
    rows.length > 0 ? h("ul", { class: "tally" }, rows) : h("p", { class: "muted" }, "None was rejected."),
  );
}
