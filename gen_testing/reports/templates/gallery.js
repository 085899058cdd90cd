// The gallery: filters, pages, and a dialog for one image. Data reaches the page only as text.

const PAGE = innerWidth < 600 ? 18 : 32, SMALL_SIDE = 96;
const $ = (id) => document.getElementById(id);
const { pictures, items } = JSON.parse($("gallery-data").textContent);
const form = $("filters"), dialog = $("detail");
let matches = [], page = 0, opened = 0;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A small image is enlarged by whole pixels, and a photo is scaled smoothly.
function picture(item, number, room, alt) {
  const longest = Math.max(...item.shape), isSmall = longest <= Math.min(SMALL_SIDE, room);
  const scale = isSmall ? Math.floor(room / longest) : room / longest;
  const [height, width] = item.shape.map((side) => Math.round(side * scale));
  return make("img", { src: pictures[number], width, height, alt, className: isSmall ? "pixels" : "" });
}

const title = (item) => [make("b", {}, item.title[0]), " read as ", make("b", { className: "wrong" }, item.title[1])];
const badge = (item) => (item.badge ? make("span", { className: "badge " + item.badge[0] }, item.badge[1]) : "");

function filter() {
  const { text, ...chosen } = Object.fromEntries(new FormData(form));
  const tags = Object.entries(chosen).filter(([, value]) => value).map((pair) => pair.join("="));
  const typed = text.trim().toLowerCase();
  const wantsExtras = chosen.weakness || chosen.probe || chosen.origin || typed;
  const hasText = (item) => [item.id, ...item.facts.map((fact) => fact[1])].some((s) => s.toLowerCase().includes(typed));
  matches = items.filter(
    (item) => (wantsExtras || !item.is_extra) && tags.every((tag) => item.tags.includes(tag)) && (!typed || hasText(item)),
  );
  showPage(0);
}

function showPage(number) {
  page = number;
  const start = page * PAGE, shown = matches.slice(start, start + PAGE), room = innerWidth < 600 ? 98 : 128;
  $("cards").replaceChildren(...shown.map((item, place) => make(
    "button", { type: "button", className: "card", onclick: () => open(start + place) },
    picture(item, item.pictures.at(-1)[0], room, ""), make("span", {}, ...title(item)), make("small", {}, item.subtitle), badge(item),
  )));
  const extras = matches.filter((item) => item.is_extra).length, count = matches.length - extras;
  const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
  $("count").textContent = [(count || !extras) && counted(count, $("count").dataset.noun), extras && counted(extras, count ? "other error" : "error")]
    .filter(Boolean).join(" and ") + (matches.length > PAGE ? `, page ${page + 1} of ${Math.ceil(matches.length / PAGE)}` : "");
  $("previous-page").disabled = page === 0;
  $("next-page").disabled = start + PAGE >= matches.length;
}

function open(place) {
  const item = matches[place];
  if (!item) return;
  opened = place;
  if (!dialog.open) dialog.showModal();
  const room = Math.min(Math.floor($("detail-body").clientWidth / Math.max(item.pictures.length, 2)) - 6, Math.max(...item.shape) > SMALL_SIDE ? 336 : 224);
  const strip = (list) => make("div", { className: "strip" }, ...list.map(([number, caption]) =>
    make("figure", {}, picture(item, number, room, caption), make("figcaption", {}, caption))));
  const bars = item.bars.map(([name, value]) => [`Probability of ${name}`, make("meter", { value }), ` ${(100 * value).toFixed(1)}%`]);
  const rows = [...bars, ...item.facts].flatMap(([name, ...value]) => [make("dt", {}, name), make("dd", {}, ...value)]);
  $("detail-title").replaceChildren(...title(item), " ", badge(item));
  $("detail-body").replaceChildren(strip(item.pictures), make("dl", {}, ...rows), strip(item.explanation));
  $("detail-id").textContent = item.id;
  $("copy").textContent = "Copy";
}

function setFilters(values) {
  for (const field of form.elements) if (field.name) field.value = values[field.name] ?? "";
  filter();
}

function openById(id) {
  if (!items.some((item) => item.id === id)) return false;
  if (!matches.some((item) => item.id === id)) setFilters({ text: id });
  open(matches.findIndex((item) => item.id === id));
  return true;
}

// A link names a candidate, a filter, or a section that may be folded away.
function follow(event) {
  const link = event.target.closest("a[href^='#']"), id = link?.hash.slice(1);
  if (link?.dataset.filter) {
    const wanted = JSON.parse(link.dataset.filter);
    for (const [key, value] of Object.entries(wanted)) {
      const field = form.elements[key]; // a value that selects nothing has no option yet
      if (field && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    }
    setFilters(wanted);
  } else if (link && openById(id)) {
    event.preventDefault();
  } else if (link) {
    $(id)?.closest("details")?.setAttribute("open", "");
  }
}

function closeDialog() {
  showPage(Math.floor(opened / PAGE));
  if (dialog.wasOpenedFromCard) $("cards").children[opened % PAGE]?.focus();
}

form.oninput = filter;
form.onsubmit = (event) => event.preventDefault();
form.onreset = () => setTimeout(filter);
$("previous-page").onclick = () => showPage(page - 1);
$("next-page").onclick = () => showPage(page + 1);
$("previous").onclick = () => open(opened - 1);
$("next").onclick = () => open(opened + 1);
$("close").onclick = () => dialog.close();
$("copy").onclick = async () => {
  getSelection().selectAllChildren($("detail-id"));
  await navigator.clipboard.writeText($("detail-id").textContent);
  $("copy").textContent = "Copied";
};
dialog.onclose = closeDialog;
dialog.onkeydown = ({ key }) => key.match(/^Arrow(Left|Right)$/) && open(opened + (key === "ArrowLeft" ? -1 : 1));
document.addEventListener("click", (event) => {
  if (!dialog.contains(event.target)) dialog.wasOpenedFromCard = $("cards").contains(event.target);
  follow(event);
});
addEventListener("hashchange", () => openById(location.hash.slice(1)));
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
filter();
openById(location.hash.slice(1));
