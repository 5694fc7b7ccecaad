// Opening cases, saving decisions, and the keys.

import { Details } from "./details.js";
import { $, warn } from "./dom.js";
import { CaseList, WORDS } from "./list.js";
import { address, get, post } from "./server.js";
import { OVERLAYS, Stage, WINDOWS } from "./stage.js";
import { Volume } from "./volume.js";

const NOTE_PAUSE_MS = 500;

addEventListener("unhandledrejection", ({ reason }) => reason.name === "AbortError" || warn(reason.message));

const stage = new Stage(), details = new Details(stage);
const list = new CaseList(await get("cases"), open);
let opening = new AbortController(), saving = Promise.resolve(), noteTimer = null, nextAfterNote = false;

async function open(item) {
  if (!item) return;
  saveNote();
  opening.abort();
  const { signal } = (opening = new AbortController()), { id } = item;
  list.select(item);
  details.showHeading(item);
  history.replaceState(null, "", `#${new URLSearchParams({ case: id })}`);
  stage.cover("Reading the scan…", { busy: true });
  try {
    const flag = details.show(await get("case", { id }, signal));
    const geometry = await get("volume", { id }, signal);
    await stage.open(new Volume(id, geometry, signal), flag);
  } catch (error) {
    if (!signal.aborted) stage.cover(error.message, { picture: address("picture", { id }) });
  }
  const next = list.neighbour(1);
  if (next && !signal.aborted) post("prefetch", { id: next.id }, {}).catch(() => {});  // opening it will say why
}

// Changes are sent in order, and show only once the server has them on its disk.
function save(item, change) {
  const saved = saving.then(async () => {
    Object.assign(item, await post("decision", { id: item.id }, change));
    list.refresh(item);
    if (item === list.current) details.showDecision(item);
    const decision = WORDS[item.decision] ?? "undecided";
    $("saved").textContent = `Saved: ${item.id}, ${decision}${item.note && ", with its note"}`;
    warn();
    return true;
  }).catch(error => warn(`Not saved (${item.id}). ${error.message}`));
  return (saving = saved);
}

function saveNote() {
  if (noteTimer === null) return;
  clearTimeout(noteTimer);
  noteTimer = null;
  list.current.note = $("note").value;
  save(list.current, { note: list.current.note });
}

// The note goes along, so that a decision also mends a note that could not be saved.
async function decide(decision, withNote) {
  const item = list.current;
  saveNote();
  if (withNote) $("note").focus();
  nextAfterNote = withNote;
  const saved = await save(item, item.note ? { decision, note: item.note } : { decision });
  if (saved && decision && !withNote && item === list.current) open(list.neighbour(1));
}

const ONCE = {
  a: event => decide("accept", event.shiftKey),
  r: event => decide("reject", event.shiftKey),
  u: () => decide("", false),
  n: () => $("note").focus(),
  f: () => details.nextFlag(),
  v: () => stage.enlarge(stage.panes[(stage.large.plane.axis + 1) % 3]),
  s: () => stage.savePicture(),
  0: () => stage.jump(stage.cursor, stage.box),
  "/": () => $("filter").select(),
  "?": () => $("help").showModal(),
  arrowright: () => open(list.neighbour(1)),
  arrowleft: () => open(list.neighbour(-1)),
};
for (const [key, preset] of Object.entries(WINDOWS)) ONCE[key] = () => stage.setLook(preset);
for (const [key, name] of Object.entries(OVERLAYS)) ONCE[key] = () => stage.setLook({ [name]: !stage.look[name] });

const WHILE_HELD = {
  arrowup: () => stage.scroll(stage.large, 1),
  arrowdown: () => stage.scroll(stage.large, -1),
  pageup: () => stage.scroll(stage.large, 10),
  pagedown: () => stage.scroll(stage.large, -10),
  "+": () => stage.zoom(1.25),
  "=": () => stage.zoom(1.25),
  "-": () => stage.zoom(0.8),
};

// Under a layout without Latin letters, such as Russian, a key stands for the letter at its place.
function keyOf({ key, code }) {
  return (/^[ -~]+$/.test(key) ? key : code.replace(/^(Key|Digit)/, "")).toLowerCase();
}

function leaveField(event) {
  if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey)) return;
  const goOn = event.key === "Enter" && nextAfterNote, item = list.current;
  event.preventDefault();
  event.target.blur();
  if (goOn) saving.then(saved => saved && item === list.current && open(list.neighbour(1)));
  if (event.key === "Enter" && event.target === $("filter")) open([...list.listed][0]);
}

addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("help").open || !list.current) return;
  if (event.target.matches("textarea, [type=search]")) return leaveField(event);
  if (event.target.matches("select, input") && event.key.length > 1) return;
  const key = keyOf(event);
  if (!ONCE[key] && !WHILE_HELD[key]) return;
  event.preventDefault();
  if (WHILE_HELD[key] || !event.repeat) (WHILE_HELD[key] ?? ONCE[key])(event);
});

for (const button of document.querySelectorAll("[data-key]")) button.onclick = ONCE[button.dataset.key];
// A clicked button would keep the focus, and the space bar would press it again for the next case.
addEventListener("click", event => event.detail && event.target.closest("button")?.blur());
$("subset").onchange = () => {
  $("subset").blur();
  if (!list.listed.has(list.current)) open([...list.listed][0]);
};
$("note").oninput = () => {
  clearTimeout(noteTimer);
  noteTimer = setTimeout(saveNote, NOTE_PAUSE_MS);
};
$("note").onblur = () => {
  saveNote();
  nextAfterNote = false;
};
addEventListener("pagehide", saveNote);

const asked = new URLSearchParams(location.hash.slice(1)).get("case");
if (!list.items.length) stage.cover("This run has no cases.");
open(list.items.find(item => item.id === asked) ?? list.items.find(item => !item.decision) ?? list.items[0]);
