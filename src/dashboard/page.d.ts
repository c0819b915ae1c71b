// Types that the page's modules share.

/** What an element takes as content. Strings become text; false, null and undefined are left out. */
type Child = Node | string | number | false | null | undefined | Child[];

/** A view gets its URL's parts, and a signal that aborts when the user leaves. */
type Visit = { id: string; query: URLSearchParams; signal: AbortSignal };
type View = (visit: Visit) => Promise<Child>;

/** One estimate of a plan. `candidate` is its index there, unless it is a baseline, a closest miss or a what-if. */
type Subject = { plan: Plan; estimate: Estimate; key: string; label: string; candidate?: number };

/** A part of a whole. `color` names a `c-` class of styles/charts.css. */
type Part = { key: string; label: string; color: string };
