// The gallery: filters, pages, and a dialog for one image. Data reaches the page only as text.
// The filters and the page are kept in the address, as in #gallery?class=cat&page=2.

const PAGE = innerWidth < 600 ? 18 : 32, SMALL_SIDE = 96, CARD_SIDE = 128, FILTERED = "#gallery?";
const $ = (id) => document.getElementById(id);
const { pictures, items } = JSON.parse($("gallery-data").textContent);
const form = $("filters"), dialog = $("detail");
const fields = [...form.elements].filter((field) => field.name);
let matches = [], page = 0, opened = 0;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flatMap((child) => (typeof child === "string" ? withBreaks(child) : [child])));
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
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const listChosen = () => fields.filter((field) => field.value.trim());

function filter(number = 0) {
  const tags = listChosen().filter((field) => field.options).map((field) => `${field.name}=${field.value}`);
  const typed = form.elements.text.value.trim().toLowerCase();
  const listTexts = (item) => [item.id, item.title.join(" read as "), item.subtitle, ...item.facts.map((fact) => fact[1])];
  const hasText = (item) => listTexts(item).some((text) => text.toLowerCase().includes(typed));
  matches = items.filter((item) => tags.every((tag) => item.tags.includes(tag)) && (!typed || hasText(item)));
  showPage(Math.max(Math.min(number, Math.ceil(matches.length / PAGE) - 1), 0));
}

function describeMatches() {
  const errors = matches.filter((item) => item.is_extra).length, others = matches.length - errors, noun = $("count").dataset.noun;
  if (errors && others) return `${counted(matches.length, "image")}: ${counted(others, noun)} and ${counted(errors, "other error")}`;
  return errors ? counted(errors, "error") : counted(others, noun);
}

function showPage(number) {
  page = number;
  const start = page * PAGE;
  $("cards").replaceChildren(...matches.slice(start, start + PAGE).map((item, place) => make(
    "button", { type: "button", className: "card", onclick: () => open(start + place) },
    picture(item, item.pictures.at(-1)[0], CARD_SIDE, ""), make("span", {}, ...title(item)), make("small", {}, item.subtitle), badge(item),
  )));
  $("count").textContent = describeMatches() + (matches.length > PAGE ? `, page ${page + 1} of ${Math.ceil(matches.length / PAGE)}` : "");
  const describe = (field) => `${field.labels[0].firstChild.data}: ${field.selectedOptions?.[0].text ?? field.value}`;
  $("chosen").textContent = listChosen().map(describe).join(" · ");
  $("empty").hidden = matches.length > 0;
  $("previous-page").disabled = page === 0;
  $("next-page").disabled = start + PAGE >= matches.length;
}

function open(place) {
  const item = matches[place];
  if (!item) return;
  opened = place;
  if (!dialog.open) dialog.showModal();
  const across = Math.floor($("detail-body").clientWidth / item.pictures.length) - 6;
  const room = Math.min(across, Math.max(innerHeight - 130, 128), Math.max(...item.shape) > SMALL_SIDE ? 336 : 224);
  const strip = (list) => make("div", { className: "strip" }, ...list.map(([number, caption]) =>
    make("figure", {}, picture(item, number, room, caption), make("figcaption", {}, caption))));
  const bars = item.bars.map(([name, value]) => [`Probability of ${name}`, make("meter", { value }), ` ${(100 * value).toFixed(1)}%`]);
  const rows = [...bars, ...item.facts].flatMap(([name, ...value]) => [make("dt", {}, name), make("dd", {}, ...value)]);
  $("detail-title").replaceChildren(...title(item), " ", badge(item));
  $("detail-body").replaceChildren(strip(item.pictures), make("dl", {}, ...rows), strip(item.explanation));
  $("detail-id").replaceChildren(make("span", {}, item.id));
  $("previous").ariaDisabled = place === 0;
  $("next").ariaDisabled = place === matches.length - 1;
  $("copy").textContent = "Copy";
}

function setFilters(query) {
  const values = new URLSearchParams(query);
  for (const field of fields) {
    const value = values.get(field.name) ?? "";
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
  filter((parseInt(values.get("page")) || 1) - 1);
}

function remember() {
  const values = new URLSearchParams(listChosen().map((field) => [field.name, field.value]));
  if (page) values.set("page", page + 1);
  history.replaceState(null, "", FILTERED + values);
}

function openById(id) {
  if (!items.some((item) => item.id === id)) return false;
  if (!matches.some((item) => item.id === id)) setFilters("");
  open(matches.findIndex((item) => item.id === id));
  return true;
}

// An address names some filters, a candidate, or a section that may be folded away.
function follow(hash) {
  if (hash.startsWith(FILTERED)) {
    setFilters(hash.slice(FILTERED.length));
    $("browser").scrollIntoView();
  } else if (!openById(hash.slice(1))) {
    (hash ? $(hash.slice(1)) : null)?.closest("details")?.setAttribute("open", "");
  }
}

function followClick(event) {
  if (!dialog.contains(event.target)) dialog.wasOpenedFromCard = $("cards").contains(event.target);
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  const isNew = link.hash !== location.hash;
  if (link.hash.startsWith(FILTERED) && isNew) history.pushState(null, "", link.hash);
  follow(link.hash);
  if (link.hash.startsWith(FILTERED) || dialog.open) event.preventDefault();
}

function closeDialog() {
  if (!dialog.wasOpenedFromCard) return;
  turnTo(Math.floor(opened / PAGE));
  $("cards").children[opened % PAGE]?.focus();
}

function turnTo(number) {
  showPage(number);
  remember();
}

form.oninput = () => {
  filter();
  remember();
};
form.onsubmit = (event) => event.preventDefault();
form.onreset = () => setTimeout(form.oninput);
$("previous-page").onclick = () => turnTo(page - 1);
$("next-page").onclick = () => turnTo(page + 1);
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
document.addEventListener("click", followClick);
addEventListener("resize", () => dialog.open && open(opened));
addEventListener("hashchange", () => follow(location.hash));
filter();
follow(location.hash);
