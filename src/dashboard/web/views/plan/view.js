// One plan: the verdict, the candidates side by side, and the chosen one in depth.
import { div, h, span, swap } from "../../core/dom.js";
import { capitalized } from "../../core/format.js";
import { rememberQuery } from "../../core/router.js";
import { nameOf, subjectsOf } from "../../core/subject.js";
import { layoutChips, settingsText } from "../../explain/layout.js";
import { notesBanner } from "../../ui/states.js";
import { searchPage } from "../searches.js";
import { candidatesCard } from "./candidates.js";
import { differenceCard, tradeOffCard } from "./comparison.js";
import { exportCard, exportChoices } from "./export.js";
import { memoryCard } from "./memory.js";
import { pipelineCard } from "./pipeline.js";
import { rejectedCard } from "./rejected.js";
import { trafficCard } from "./traffic.js";
import { noFitCard, whatIfLink, winnerCard } from "./verdict.js";

/** @type {(plan: Plan, visit: Visit) => Child} */
function showPlan(plan, { query, signal }) {
  const subjects = subjectsOf(plan);
  const verdict = plan.candidates?.length ? winnerCard(subjects, showWinnersExport) : noFitCard(plan, subjects);
  const rejected = plan.search_stats && rejectedCard(plan.search_stats);
  if (subjects.length === 0) {
    return [verdict, rejected];
  }
  const detail = div("stack");
  const choices = exportChoices(plan);
  const candidates = candidatesCard(subjects, choose);

  /** @type {(subject: Subject) => void} */
  function choose(subject) {
    rememberQuery({ candidate: subject.key });
    show(subject);
  }

  /** @type {(subject: Subject) => void} */
  function show(subject) {
    const { estimate } = subject;
    const rival = subjects[subject === subjects[0] ? 1 : 0];
    candidates.mark(subject);
    swap(
      detail,
      rival && div("columns", differenceCard(subject, rival), tradeOffCard(subjects, subject, choose)),
      div(
        "page-header",
        div(
          "",
          h("h2", { class: "section-title" }, `${capitalized(nameOf(subject))} in detail`),
          div("headline", layoutChips(estimate.strategy), span("muted", settingsText(estimate.strategy))),
        ),
        whatIfLink(subject),
      ),
      notesBanner("bad", estimate.violations),
      notesBanner("warn", estimate.warnings),
      memoryCard(subject, signal),
      pipelineCard(subject, signal),
      trafficCard(estimate),
      estimate.fits && exportCard(subject, choices, signal),
    );
  }

  function showWinnersExport() {
    choose(subjects[0]);
    const exported = /** @type {HTMLElement} */ (detail.lastElementChild);
    exported.querySelector("button")?.focus({ preventScroll: true });
    exported.scrollIntoView();
  }

  show(subjects.find(({ key }) => key === query.get("candidate")) ?? subjects[0]);
  return [verdict, (subjects.length > 1 || !plan.closest) && candidates.element, detail, rejected];
}

/** @type {View} */
export const planView = (visit) =>
  searchPage(
    "plans",
    visit,
    [
      h("a", { class: "button", href: `#/new?from=plans/${visit.id}` }, "Edit the job"),
      h("a", { class: "button", href: `#/sizings?from=plans/${visit.id}` }, "Try other sizes"),
    ],
    (/** @type {Plan} */ plan) => showPlan(plan, visit),
  );
