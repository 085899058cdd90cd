// The validator's screen. Gradio runs this once, with `element` as the component's root.
// Names reach the page only through textContent, so they stay text.

const NONE = -1, UNSURE = -2;
const KEYS = "0123456789abcdefghijklmopqrstv"; // without n and u; more classes get a search box
// The same answer again within this time is a double press, not an answer to the next image.
const DOUBLE_MS = { key: 250, click: 500 };
const SEEN_MS = 150; // nobody judges an image sooner, so an earlier key is a slip
const RETRY_MS = 1000, POLL_MS = 3000, SAVING_MS = 300;
const ENLARGED = 280, PHOTO = 448, SMALL_SIDE = 96; // in pixels

const $ = (id) => element.querySelector("#" + id);
const STUDY_ID = $("panel").dataset.study; // the server refuses requests that name another one
let login, study; // who is answering; the classes, examples and practice images
let turn = null; // the server's reply that is on the screen
let options = null; // the short list on the screen, if there are many classes
let practice = []; // still to show
let shownAt = 0, busy = false, lastPress = {}, keys = new Map(), matches = [], marked = 0;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function say(text, trouble = false) {
  $("message").textContent = text;
  $("message").className = trouble ? "trouble" : "";
}

// Never resolves, so nothing more is sent or shown while the page is being replaced.
function reload() {
  location.reload();
  return new Promise(() => {});
}

// Repeats the request until the server takes it. An answer names its image, so that is safe.
async function call(route, values) {
  const body = JSON.stringify({ ...login, ...values, study: STUDY_ID });
  for (;;) {
    let cause = "The server is not answering.";
    try {
      const headers = { "Content-Type": "application/json" };
      const signal = AbortSignal.timeout(15000);
      const response = await fetch("panel/" + route, { method: "POST", headers, body, signal });
      // Another study is being served, or the login that worked until now was changed.
      if (response.status === 409 || (response.status === 401 && route !== "start")) return await reload();
      const reply = await response.json();
      if (response.status < 500) return reply;
      cause = reply.error ?? cause;
    } catch {
      // unreachable for now
    }
    say(cause + (route === "answer" ? " This answer is not saved yet." : "") + " Trying again…", true);
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

// One request at a time; keys and clicks in between are dropped.
async function exchange(route, values) {
  if (busy) return;
  busy = true;
  const slow = setTimeout(() => route !== "next" && $("message").className !== "trouble" && say("Saving…"), SAVING_MS);
  try {
    const reply = await call(route, values);
    clearTimeout(slow);
    if (reply.error) return say(reply.error, true);
    if (reply.id && !reply.answered && route === "next" && sessionStorage.getItem("practised") !== study.name && study.practice.length) {
      turn = null;
      return await startPractice();
    }
    say(reply.stale ? "This page was out of date, so nothing was changed. Here is your next image." : "");
    if (reply.image) await display(reply.image, reply.options);
    turn = reply;
    $("progress").textContent = `${turn.answered} answered` + (turn.left ? ` · about ${turn.left} to go` : "");
    Object.assign($("bar"), { max: turn.answered + turn.left || 1, value: turn.answered });
    showState(Boolean(turn.id), Boolean(turn.previous));
  } finally {
    $("work").querySelector(".pressed")?.classList.remove("pressed");
    busy = false;
  }
}

function showState(asking, canUndo) {
  $("question").hidden = $("none").hidden = $("unsure").hidden = !asking;
  $("finished").hidden = asking;
  $("undo").disabled = !canUndo;
  $("work").hidden = false;
  resize();
  if (asking && !$("search").hidden) {
    $("search").value = "";
    listClasses();
    $("search").focus({ preventScroll: true });
  }
}

async function display(source, offered) {
  $("enlarged").src = $("actual").src = source;
  await $("enlarged").decode();
  if (offered) listOptions(offered);
  shownAt = performance.now();
}

// The image takes the height that the buttons leave. A photo is scaled smoothly, and a small image
// by a whole number of screen pixels, whatever the zoom.
function resize() {
  if (!study) return;
  const isSmall = study.size <= SMALL_SIDE, [height, width] = study.shape;
  const isBeside = getComputedStyle($("question")).display === "grid";
  const rest = isBeside ? 80 : $("work").offsetHeight - $("images").offsetHeight + 40;
  const high = Math.max(innerHeight - rest, 112), wide = $("panel").clientWidth * (isBeside ? 0.4 : 1) - 26;
  $("panel").classList.toggle("pixels", isSmall);
  if (!isSmall) {
    const scale = Math.min(high / height, wide / width, Math.max(PHOTO / study.size, 1));
    $("actual").parentElement.hidden = true;
    [$("enlarged").style.height, $("enlarged").style.width] = study.shape.map((side) => side * scale + "px");
    return;
  }
  const unit = Number.isInteger(devicePixelRatio) ? 1 : devicePixelRatio;
  const room = Math.min(ENLARGED, wide - Math.max(width, 60) - 14, high);
  const factor = Math.max(Math.floor((room * unit) / study.size), 1);
  $("actual").parentElement.hidden = factor === 1;
  for (const [id, times] of [["enlarged", factor], ["actual", 1]]) {
    [$(id).style.height, $(id).style.width] = study.shape.map((side) => (side * times) / unit + "px");
  }
}

function isDouble(what, kind) {
  const now = performance.now();
  if (lastPress.what === what && now - lastPress.at < DOUBLE_MS[kind]) return true;
  lastPress = { what, at: now };
  return false;
}

function answer(value, kind) {
  if (busy || $("question").hidden) return;
  if (performance.now() - shownAt < SEEN_MS || isDouble(value, kind)) {
    return say("That came too soon after the last answer, and was ignored.", true);
  }
  if (practice.length) return answerPractice(value);
  const seconds = Math.round(performance.now() - shownAt) / 1000;
  $("work").querySelector(`[data-answer="${value}"]`)?.classList.add("pressed"); // until it is saved
  exchange("answer", { id: turn.id, answer: value, seconds, options });
}

function undo(kind) {
  if (practice.length || !turn?.previous || busy || isDouble("undo", kind)) return;
  exchange("undo", { id: turn.previous });
}

async function answerPractice(value) {
  const [label] = practice[0];
  if (value !== label) return say(`This one is “${study.classes[label]}”. Choose that to go on.`, true);
  practice.shift();
  if (practice.length) return showPractice("Right.");
  await endPractice();
}

async function startPractice() {
  practice = study.practice.map((pair, place) => [...pair, study.practice_options?.[place]]);
  $("help").open = true;
  await showPractice("First, a few images to practise on.");
}

async function showPractice(remark) {
  const number = study.practice.length - practice.length + 1;
  const skip = make("button", { className: "link", type: "button", onclick: endPractice }, "skip");
  $("progress").replaceChildren(`Practice ${number} of ${study.practice.length}, not recorded`, skip);
  await display(...practice[0].slice(1));
  showState(true, false);
  say(remark);
}

async function endPractice() {
  practice = [];
  sessionStorage.setItem("practised", study.name);
  $("help").open = false;
  await exchange("next");
  if (turn?.id) say("Practice is over. From here on, your answers count.");
}

function answerButton(value, text, key, id) {
  const button = make("button", { type: "button", onclick: () => answer(value, "click") }, text);
  if (id) button.id = id;
  button.dataset.answer = value;
  if (key && key !== text.toLowerCase()) button.append(make("kbd", { ariaHidden: "true" }, key));
  if (key) keys.set(key, value);
  return button;
}

// The keys 1, 2, 3 and so on choose from a short list, which has an example of each class.
function listOptions(offered) {
  options = offered.map(([label]) => label);
  for (const key of keys.keys()) if (keys.get(key) >= 0) keys.delete(key);
  $("classes").replaceChildren(...offered.map(([label, src], place) => {
    const button = answerButton(label, study.classes[label], KEYS[place + 1]);
    if (src) button.prepend(make("img", { src, alt: "" }));
    return button;
  }));
}

function listClasses() {
  const typed = $("search").value.trim().toLowerCase();
  const rank = (name) => (name === typed ? 0 : name.startsWith(typed) ? 1 : name.includes(typed) ? 2 : 3);
  const ranked = study.classes.map((name, label) => [rank(name.toLowerCase()), label]);
  matches = ranked.filter(([place]) => place < 3).sort((a, b) => a[0] - b[0]).map(([, label]) => label);
  matches = matches.slice(0, 120);
  $("classes").replaceChildren(...matches.map((label) => answerButton(label, study.classes[label])));
  mark(typed ? 0 : -1);
}

function mark(place) {
  marked = Math.min(place, matches.length - 1);
  [...$("classes").children].forEach((button, index) => button.classList.toggle("chosen", index === marked));
  $("classes").children[marked]?.scrollIntoView({ block: "nearest" });
}

// A key for each class, or null if there are too few. A class named by one digit or letter gets that key.
function assignKeys(names) {
  const spare = [...KEYS].filter((key) => !names.includes(key));
  const isOwnKey = (name) => /^[a-z0-9]$/.test(name) && names.indexOf(name) === names.lastIndexOf(name);
  const assigned = names.map((name) => (isOwnKey(name) ? name : spare.shift()));
  return assigned.includes(undefined) ? null : assigned;
}

function buildButtons() {
  const names = study.classes.map((name) => name.toLowerCase());
  const isShort = Boolean(study.practice_options), classKeys = assignKeys(names), searching = !classKeys && !isShort;
  keys = new Map([["-", NONE], ["?", UNSURE]]);
  $("search").hidden = !searching;
  $("classes").className = isShort ? "options" : searching ? "searching" : names.every((name) => name.length < 4) ? "short" : "";
  if (!searching && !isShort) {
    const buttons = study.classes.map((name, label) => answerButton(label, name, classKeys[label]));
    $("classes").replaceChildren(...buttons);
  }
  const free = (letter, otherwise) => (searching || keys.has(letter) ? otherwise : letter);
  const undoKey = make("kbd", { ariaHidden: "true" }, searching ? "←" : "backspace");
  $("others").replaceChildren(
    answerButton(NONE, "none of these", free("n", "-"), "none"),
    answerButton(UNSURE, "unsure", free("u", "?"), "unsure"),
    make("button", { id: "undo", type: "button", onclick: () => undo("click") }, "undo", undoKey),
  );
}

function buildExamples() {
  const side = study.size <= 96 ? study.size * Math.max(Math.floor(32 / study.size), 1) : 96;
  const [height, width] = study.shape.map((length) => Math.round((side * length) / study.size));
  const figures = study.classes.map((name) => make("figure", {}, make("figcaption", {}, name)));
  for (const [label, src] of study.examples) {
    figures[label].lastChild.before(make("img", { src, width, height, alt: "" }));
  }
  $("examples").replaceChildren(...figures.filter((figure) => figure.childElementCount > 1));
}

async function signIn(candidate) {
  login = candidate;
  const reply = await call("start");
  $("sign-in").hidden = !reply.error;
  say(reply.error ?? "", true);
  if (reply.error) return;
  study = reply;
  // Kept for this tab alone, so that two validators can share a browser.
  sessionStorage.setItem("login", JSON.stringify(login));
  $("sign-out").textContent = `${study.name} · sign out`;
  buildButtons();
  buildExamples();
  $("help").hidden = false;
  await exchange("next");
}

// The digit on a key of the number pad or the digit row, whichever character it sends. Without Shift, the
// row sends "&é…-" on AZERTY and "+ěš…" on a Czech keyboard. Without Num Lock, the pad's 4 sends ArrowLeft.
function printedDigit(event) {
  const [, block, digit] = /^(Digit|Numpad)(\d)$/.exec(event.code) ?? [];
  if (!digit || /^\d$/.test(event.key) || event.getModifierState("AltGraph")) return null;
  if (event.key.toLowerCase() === "ö") return null; // Hungarian, whose 0 is at the other end of the row
  // With Caps Lock on, AZERTY's 6 sends "-" when Shift is down.
  return block === "Numpad" || !event.shiftKey || event.key === "-" ? digit : null;
}

// The key that the validator meant, in lower case.
function intendedKey(event, searching) {
  const key = event.key.toLowerCase(), digit = printedDigit(event);
  if (searching) {
    const typed = $("search").value.trimStart().toLowerCase();
    const names = study.classes.map((name) => name.toLowerCase());
    const digitFits = digit && names.some((name) => name.includes(typed + digit));
    return digitFits && !names.some((name) => name.startsWith(typed + key)) ? digit : key;
  }
  // "-" stays "none of these" only where that button shows it and the digit is no class's key.
  if (digit) return key === "-" && keys.get("n") !== NONE && !keys.has(digit) ? key : digit;
  // Keyboards for other scripts, such as Cyrillic or Greek, have the Latin letters printed as on QWERTY.
  const isOtherScript = /^[\p{L}\p{M}]$/u.test(key) && !/\p{Script=Latin}/u.test(key);
  return isOtherScript && /^Key[A-Z]$/.test(event.code) ? event.code[3].toLowerCase() : key;
}

// A held key acts once. The browser itself would click the focused button or submit the form at each repeat.
function onRepeat(event) {
  const activates = event.key === "Enter" || (event.key === " " && event.target.tagName === "BUTTON");
  const hasAnswered = event.target === $("search") && $("search").value === "" && keys.has(event.key);
  if (activates || hasAnswered) event.preventDefault();
}

function onKey(event) {
  if (event.repeat) return onRepeat(event);
  if (!study || $("work").hidden || event.metaKey || event.isComposing) return;
  if ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph")) return;
  if (event.key === " " && event.target.tagName === "BUTTON") return; // the browser clicks it
  const searching = !$("search").hidden && !$("question").hidden;
  const key = intendedKey(event, searching);
  const typing = searching && $("search").value !== "";
  if (searching && key === "enter" && event.target === $("search")) {
    if (marked >= 0) answer(matches[marked], "key");
  } else if (searching && (key === "arrowdown" || key === "arrowup")) {
    mark(Math.max(marked + (key === "arrowdown" ? 1 : -1), 0));
  } else if (!typing && (key === "arrowleft" || (key === "backspace" && !searching))) {
    undo("key");
  } else if (!typing && keys.has(key)) {
    answer(keys.get(key), "key");
  } else if (searching && key !== event.key.toLowerCase()) {
    $("search").value += key;
    $("search").focus({ preventScroll: true });
    listClasses();
  } else {
    if (searching && key.length === 1) $("search").focus({ preventScroll: true });
    return;
  }
  event.preventDefault();
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn({ name: $("name").value, password: $("password").value });
};
$("sign-out").onclick = async () => {
  sessionStorage.clear();
  busy = true; // so that no further image is asked for, which would be kept from others
  await Promise.race([call("leave"), new Promise((resume) => setTimeout(resume, RETRY_MS))]);
  location.reload();
};
$("search").oninput = listClasses;
// A click must not leave the focus on a button, where Space or Enter would answer again.
$("work").onmousedown = (event) => event.target.closest("button") && event.preventDefault();
document.addEventListener("keydown", onKey);
addEventListener("resize", resize);
setInterval(() => turn && !turn.id && exchange("next"), POLL_MS);

const remembered = sessionStorage.getItem("login");
const hasStudyChanged = ![null, STUDY_ID].includes(sessionStorage.getItem("study"));
sessionStorage.setItem("study", STUDY_ID);
if (hasStudyChanged) sessionStorage.removeItem("practised");
if (remembered) {
  signIn(JSON.parse(remembered)).then(() => {
    if (!hasStudyChanged || !study) return;
    say("The study has changed, so this page was reloaded. An answer given on the old page since then was not saved.", true);
  });
} else {
  $("sign-in").hidden = false;
  $("name").focus();
}
