// The offline pack: keep the answers in this browser, and save them as a CSV file.

const $ = (id) => document.getElementById(id);
const study = JSON.parse($("data").textContent);
const { key: packKey, cells, pictures, items } = study;
let validator = "";
let answers = []; // as this tab shows them. Another tab may have stored more.
let isSaved = true;

const storageKey = () => packKey + validator.toLowerCase();
const readStored = () => JSON.parse(localStorage.getItem(storageKey())) ?? answers;

const view = new AnswerScreen({
  find: $,
  isBusy: () => false,
  answer: (value) => change([...answers, value]),
  undo: () => change(answers.slice(0, -1)),
});

// Takes over what another tab has stored, and returns whether that was new.
function catchUp() {
  const stored = readStored();
  if (JSON.stringify(stored) === JSON.stringify(answers)) return false;
  answers = stored;
  show();
  return true;
}

function change(changed) {
  if (catchUp()) return view.say("This tab was out of date, so nothing was changed. Here is your next image.", true);
  localStorage.setItem(storageKey(), JSON.stringify(changed));
  answers = changed;
  isSaved = false;
  view.say("");
  show();
}

async function show() {
  const item = items[answers.length];
  view.showProgress(answers.length, items.length, `${answers.length} of ${items.length} answered`);
  $(item ? "progress" : "closing").after($("action")); // at the end, saving is all that is left
  $("action").className = item ? "" : "primary";
  if (!item) return view.finish(answers.length > 0);
  const options = item.options?.map((label) => [label, item.has_pictures && pictures[label]]);
  try {
    await view.ask(item.file, { options, other_labels: item.other_labels }, answers.length > 0);
  } catch {
    view.say("An image is missing. Unpack the whole folder, and open this page from it.", true);
  }
}

function save() {
  catchUp();
  const quote = (text) => `"${text.replaceAll('"', '""')}"`;
  const name = /^['\s]*[=+\-@]/.test(validator) ? "'" + validator : validator; // no formula in a spreadsheet
  const rows = answers.map((value, place) => [items[place].id, name, cells[value], items[place].options?.join(" ") ?? ""]);
  const text = "\ufeffid,validator,answer,short_list\r\n" + rows.map((row) => row.map(quote).join(",") + "\r\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  make("a", { href, download: `answers-${validator}.csv` }).click();
  isSaved = true;
}

$("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  validator = $("name").value.trim();
  if (!validator) return;
  $("sign-in").hidden = true;
  if (event.submitter?.id === "practise") {
    await view.practise();
    view.say("Practice is over. Answers are now kept.");
  }
  answers = readStored();
  $("action").hidden = false;
  show();
};
Object.assign($("action"), { textContent: "Save answers", onclick: save, hidden: true });
view.open(study);
addEventListener("storage", () => validator && !view.practice && catchUp());
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());
