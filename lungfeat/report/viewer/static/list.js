// The list of cases, worst first, and its filter.

import { $, element } from "./dom.js";

export const WORDS = {
  accept: "accepted", reject: "rejected", review: "to review", unusable: "unusable", failed: "failed",
};
const SUBSETS = {
  "": () => true,
  undecided: item => !item.decision && item.state !== "failed",
  flagged: item => item.state === "review" || item.state === "unusable",
  accept: item => item.decision === "accept",
  reject: item => item.decision === "reject",
  failed: item => item.state === "failed",
};

export function tag(name) {
  return WORDS[name] ? element("span", { className: `tag ${name}` }, WORDS[name]) : "";
}

export class CaseList {
  #buttons = new Map();
  current = null;

  constructor(items, open) {
    this.items = items;
    for (const item of items) {
      this.#buttons.set(item, element("button", { title: item.id, tabIndex: -1, onclick: () => open(item) }));
      this.#fill(item);
    }
    $("cases").replaceChildren(...[...this.#buttons.values()].map(button => element("li", {}, button)));
    $("filter").oninput = $("subset").oninput = () => this.#filter();
    this.#filter();
    this.#count();
  }

  select(item) {
    if (this.current) this.#buttons.get(this.current).ariaCurrent = false;
    this.current = item;
    this.#buttons.get(item).ariaCurrent = true;
    this.#buttons.get(item).parentElement.scrollIntoView({ block: "nearest" });
  }

  // A case stays listed after its decision, so that one key leads back to it.
  refresh(item) {
    this.#fill(item);
    this.#count();
  }

  // The listed case after (1) or before (-1) the current one.
  neighbour(step) {
    const at = this.items.indexOf(this.current);
    const further = step > 0 ? this.items.slice(at + 1) : this.items.slice(0, at).reverse();
    return further.find(item => this.listed.has(item));
  }

  #fill(item) {
    const name = element("b", {}, item.id), flags = element("small", {}, item.flags.join(", "));
    this.#buttons.get(item).replaceChildren(name, tag(item.decision || item.state), flags);
  }

  #count() {
    const done = this.items.filter(item => item.state !== "failed"), open = done.filter(SUBSETS.undecided);
    const flagged = open.filter(SUBSETS.flagged).length;
    $("progress").textContent = `${done.length - open.length} of ${done.length} decided, ${flagged} to review`;
  }

  #filter() {
    const words = $("filter").value.toLowerCase().split(/\s+/);
    this.listed = new Set(this.items.filter(item => {
      const text = [item.id, ...item.flags, item.note, WORDS[item.state], WORDS[item.decision]].join(" ").toLowerCase();
      return SUBSETS[$("subset").value](item) && words.every(word => text.includes(word));
    }));
    for (const [item, button] of this.#buttons) button.parentElement.hidden = !this.listed.has(item);
    $("nothing").hidden = this.listed.size > 0;
  }
}
