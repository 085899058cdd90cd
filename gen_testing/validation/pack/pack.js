// The offline pack: answer by key or button, and save a CSV. Names reach the page only as text.

const $ = (id) => document.getElementById(id);
const { key: packKey, names, cells, pictures, items } = JSON.parse($("data").textContent);
const NONE = -1, UNSURE = -2, KEYS = "0123456789abcdefghijklmopqrstv", SEEN_MS = 150;
let name, answers = [], saved = 0, keys = new Map(), shownAt = 0;

function button(text, key, action, source) {
  const node = Object.assign(document.createElement("button"), { type: "button", onclick: action });
  if (source) node.append(Object.assign(new Image(), { src: source, alt: "" }));
  node.append(text);
  if (key !== text.toLowerCase()) node.append(Object.assign(document.createElement("kbd"), { textContent: key, ariaHidden: "true" }));
  node.onmousedown = (event) => event.preventDefault(); // or Space would answer again
  keys.set(key, action);
  return node;
}

function show() {
  const item = items[answers.length], labels = item?.options ?? (item ? [...names.keys()] : []);
  // In a full list, a class that is named by one digit or letter gets that key.
  const own = labels.map((n) => (!item.options && /^[a-z0-9]$/i.test(names[n]) ? names[n].toLowerCase() : null));
  // As in the panel, the keys of a short list start at 1.
  const spare = [...KEYS].slice(item?.options ? 1 : 0).filter((key) => !own.includes(key));
  keys = new Map();
  $("classes").replaceChildren(...labels.map((label, place) => button(
    names[label], own.indexOf(own[place]) === place && own[place] ? own[place] : spare.shift() ?? "", () => answer(label), item.has_examples && pictures[label],
  )));
  const free = (letter, otherwise) => (keys.has(letter) ? otherwise : letter);
  const others = item ? [button("none of these", free("n", "-"), () => answer(NONE)), button("unsure", free("u", "?"), () => answer(UNSURE))] : [];
  $("others").replaceChildren(...others, button("undo", "backspace", () => change(answers.slice(0, -1))));
  $("progress").textContent = `${answers.length} of ${items.length} answered`;
  $("question").hidden = !item;
  $("finished").hidden = Boolean(item);
  shownAt = Infinity;
  if (item) $("image").src = item.file;
}

function change(changed) {
  answers = changed;
  saved = -1;
  localStorage.setItem(packKey + name.toLowerCase(), JSON.stringify(answers));
  show();
}

function answer(value) {
  if (performance.now() - shownAt >= SEEN_MS) change([...answers, value]); // sooner is a slip
}

function save() {
  const quote = (text) => `"${text.replaceAll('"', '""')}"`;
  const validator = /^['\s]*[=+\-@]/.test(name) ? "'" + name : name; // no formula in a spreadsheet
  const rows = answers.map((value, place) => [items[place].id, validator, cells.at(value), items[place].options?.join(" ") ?? ""]);
  const text = "\ufeffid,validator,answer,short_list\r\n" + rows.map((row) => row.map(quote).join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `answers-${name}.csv` }).click();
  saved = answers.length;
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  if (!(name = $("name").value.trim())) return;
  answers = JSON.parse(localStorage.getItem(packKey + name.toLowerCase())) ?? [];
  $("sign-in").hidden = true;
  $("work").hidden = false;
  show();
};
$("image").onload = () => (shownAt = performance.now());
$("image").onerror = () => ($("progress").textContent = "An image is missing. Unpack the whole folder, and open this page from it.");
$("save").onclick = save;
document.addEventListener("keydown", (event) => {
  // The digit row gives its digits on any layout, with or without Shift.
  const typed = event.key.toLowerCase(), digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  const action = keys.get(digit && !event.shiftKey ? digit : typed);
  if (!action || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
addEventListener("beforeunload", (event) => saved < 0 && event.preventDefault());
