// Filtering and sorting the cases of run.html. The choices live in the history entry, so Back restores them.
const $ = id => document.getElementById(id);
const headings = [...document.querySelectorAll("#table th")], body = document.querySelector("#table tbody");
const cases = [...body.rows].map(row => ({ row, card: $(row.dataset.card), text: row.textContent.toLowerCase() }));
const collator = new Intl.Collator("en", { numeric: true });
let order = null;

function remember() {
  history.replaceState({ words: $("words").value, subset: $("subset").value, order }, "");
}

function filter() {
  const words = $("words").value.toLowerCase().split(/\s+/), subset = $("subset").value || "*";
  for (const { row, card, text } of cases) {
    row.hidden = !row.matches(subset) || !words.every(word => text.includes(word));
    if (card) card.hidden = row.hidden;
  }
  const shown = cases.filter(({ row }) => !row.hidden);
  $("count").value = `${shown.length} of ${cases.length} cases`;
  $("nothing").hidden = shown.length > 0;
  $("table").hidden = !shown.length;
  if ($("pictures")) $("pictures").hidden = !shown.some(({ card }) => card);
  remember();
}

// Empty cells come last in both directions.
function sort({ column, sign }) {
  const isNumber = headings[column].matches(".number");
  const compare = isNumber ? (a, b) => a.replaceAll(",", "") - b.replaceAll(",", "") : collator.compare;
  const keyed = cases.map(each => ({ ...each, key: each.row.cells[column]?.textContent ?? "" }));
  keyed.sort((a, b) => (a.key && b.key ? sign * compare(a.key, b.key) : !a.key - !b.key));
  body.replaceChildren(...keyed.map(({ row }) => row));
  $("cards")?.replaceChildren(...keyed.map(({ card }) => card).filter(Boolean));
  headings.forEach((heading, n) => { heading.ariaSort = n !== column ? null : sign > 0 ? "ascending" : "descending"; });
  order = { column, sign };
  remember();
}

// On a phone, a picture is shown as its panels, one below the other, each at its own size.
function cutUp(card) {
  const [pieces, picture] = [...card.children].slice(-2), height = picture.getAttribute("height");
  for (let y = 0; y < height; y += PANEL) {
    for (let x = 0; x < picture.getAttribute("width"); x += PANEL) {
      const piece = pieces.appendChild(picture.cloneNode());
      Object.assign(piece.style, { objectPosition: `${-x}px ${-y}px`, height: `${Math.min(PANEL, height - y)}px` });
      if (x || y) piece.alt = "";
    }
  }
}

const nearing = new IntersectionObserver(entries => {
  for (const { target } of entries.filter(entry => entry.isIntersecting)) {
    nearing.unobserve(target);
    cutUp(target);
  }
}, { rootMargin: "100%" });
for (const { card } of cases) if (card) nearing.observe(card);

headings.forEach((heading, column) => {
  heading.onclick = () => sort({ column, sign: order?.column === column ? -order.sign : 1 });
});
$("words").oninput = $("subset").oninput = () => {
  filter();
  const top = $("table").hidden ? $("nothing") : $("table");
  if (top.getBoundingClientRect().top < 0) scrollBy(0, top.getBoundingClientRect().top - $("filter").offsetHeight);
};
// In a notebook's frame, a plain link to "#…" would load the notebook itself.
body.onclick = event => {
  if (!event.target.hash) return;
  event.preventDefault();
  location.hash = event.target.hash;
  $(event.target.hash.slice(1)).scrollIntoView();
};
addEventListener("hashchange", remember);

const remembered = history.state;
if (remembered) {
  [$("words").value, $("subset").value] = [remembered.words, remembered.subset];
  if (remembered.order) sort(remembered.order);
}
filter();
addEventListener("pageshow", () => setTimeout(filter));  // a browser may fill in the fields after this script
