// The validator's page. Gradio runs this once after the screen's script, with `element` as the component's root.
// Names reach the page only through textContent, so they stay text.

const RETRY_MS = 1000, POLL_MS = 3000, SAVING_MS = 300;

const $ = (id) => element.querySelector("#" + id);
const STUDY_ID = $("panel").dataset.study; // the server refuses requests that name another one
let login, study; // who is answering; the classes, examples and practice images
let turn = null; // the server's reply that is on the screen
let busy = false;

const view = new AnswerScreen({ find: $, isBusy: () => busy, answer, undo });
const say = (text, trouble) => view.say(text, trouble);

// Never resolves, so nothing more is sent or shown while the page is being replaced.
function reload() {
  location.reload();
  return new Promise(() => {});
}

// Repeats the request until the server takes it. An answer names its image, so that is safe.
async function call(route, values) {
  const body = JSON.stringify({ ...login, ...values, study: STUDY_ID, examples_id: study?.examples_id });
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
    if (reply.examples) {
      study.examples_id = reply.examples_id;
      view.showExamples(reply.examples);
    }
    const hasPractised = sessionStorage.getItem("practised") === study.name;
    if (reply.id && !reply.answered && route === "next" && !hasPractised && study.practice.length) {
      practise();
      return;
    }
    say(reply.stale ? "This page was out of date, so nothing was changed. Here is your next image." : "");
    if (reply.id) await view.ask(reply.image, reply, Boolean(reply.previous));
    else view.finish(Boolean(reply.previous));
    turn = reply;
    const toGo = turn.left ? ` · about ${turn.left} to go` : "";
    view.showProgress(turn.answered, turn.answered + turn.left, `${turn.answered} answered${toGo}`);
  } finally {
    $("work").querySelector(".pressed")?.classList.remove("pressed");
    busy = false;
  }
}

function answer(value, seconds) {
  $("work").querySelector(`[data-answer="${value}"]`)?.classList.add("pressed"); // until it is saved
  exchange("answer", { id: turn.id, answer: value, seconds, options: turn.options?.map(([label]) => label) });
}

function undo() {
  exchange("undo", { id: turn.previous });
}

async function practise() {
  turn = null;
  await view.practise();
  sessionStorage.setItem("practised", study.name);
  await exchange("next");
  if (turn?.id) say("Practice is over. Answers are now saved.");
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
  $("action").textContent = `${study.name} · sign out`;
  view.open(study);
  await exchange("next");
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn({ name: $("name").value, password: $("password").value });
};
$("action").onclick = async () => {
  sessionStorage.clear();
  busy = true; // so that no further image is asked for, which would be kept from others
  await Promise.race([call("leave"), new Promise((resume) => setTimeout(resume, RETRY_MS))]);
  location.reload();
};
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
