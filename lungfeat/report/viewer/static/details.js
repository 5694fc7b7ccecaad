// The panel of the open case: its decision, flags and measures.

import { $, element, press } from "./dom.js";
import { tag } from "./list.js";

export class Details {
  #flags = [];
  #chosen = null;

  constructor(stage) {
    this.stage = stage;
  }

  showHeading(item) {
    $("case-id").textContent = item.id;
    $("note").value = item.note;
    this.showDecision(item);
    this.show({ flags: null, facts: [], measures: [] });
  }

  showDecision(item) {
    $("tags").replaceChildren(tag(item.decision && item.state === "review" ? "" : item.state), tag(item.decision));
    press("a", item.decision === "accept");
    press("r", item.decision === "reject");
  }

  // Returns the worst flag that has a place, where the case should open.
  show({ flags, message, facts, measures }) {
    this.#flags = flags ?? [];
    $("flags").replaceChildren(...this.#flags.map(flag => this.#button(flag)));
    if (flags?.length === 0) $("flags").append(element("p", { className: "muted" }, message || "None"));
    fill($("facts"), facts);
    fill($("measures"), measures);
    $("more").hidden = !measures.length;
    return this.#choose(this.#flags.find(flag => flag.point));
  }

  nextFlag() {
    const placed = this.#flags.filter(flag => flag.point);
    if (placed.length) this.#jump(placed[(placed.indexOf(this.#chosen) + 1) % placed.length]);
  }

  #button(flag) {
    const parts = [element("b", {}, flag.name), flag.message];
    if (flag.point) parts.push(element("small", {}, `Worst slices: ${flag.slices.map(z => z + 1).join(", ")}`));
    return element("button", { disabled: !flag.point, onclick: () => this.#jump(flag) }, ...parts);
  }

  #jump(flag) {
    this.#choose(flag);
    this.stage.setLook({ marks: true });
    this.stage.jump(flag.point, flag.box);
  }

  #choose(chosen) {
    this.#flags.forEach((flag, n) => { $("flags").children[n].ariaPressed = flag === chosen; });
    return (this.#chosen = chosen);
  }
}

function fill(list, pairs) {
  list.replaceChildren(...pairs.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}
