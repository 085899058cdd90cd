// Answering by key or button.
// Names reach the page only as text.

const NONE = -1, UNSURE = -2;
const CLASS_KEYS = "0123456789abcdefghijklmopqrstv"; // without n and u; more classes get a search box
const LABEL_KEYS = "wxyz"; // for the model's labels that follow the classes
// The same button again within this time is a double press, not an answer to the next image.
const DOUBLE_MS = { key: 250, click: 500 };
const SAME_PLACE = 16; // in pixels. Another button may have moved under the pointer.
const SEEN_MS = 150; // nobody judges an image sooner, so an earlier key is a slip
const MAX_MATCHES = 120;
const MANY = 12; // more classes get lower buttons
const MIN_WIDTH = { short: 48, usual: 88 }; // of a button, in pixels

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// Returns the answers on offer, each as { value, name, picture, key }. A key may be undefined.
// `question` may have a short list in `options`, and the names of other labels in `other_labels`.
function listChoices(classes, question) {
  const otherLabels = new Map(question.other_labels ?? []);
  if (question.options) {
    return question.options.map(([value, picture], place) => (
      { value, name: classes[value] ?? otherLabels.get(value), picture, key: CLASS_KEYS[place + 1] }
    ));
  }
  // A class that is named by one digit or letter gets that key.
  const names = classes.map((name) => name.toLowerCase());
  const isOwnKey = (name) => /^[a-z0-9]$/.test(name) && names.indexOf(name) === names.lastIndexOf(name);
  const listSpare = (keys) => [...keys].filter((key) => !names.includes(key));
  const spare = listSpare(CLASS_KEYS);
  const choices = classes.map((name, value) => (
    { value, name, key: isOwnKey(names[value]) ? names[value] : spare.shift() }
  ));
  spare.push(...listSpare(LABEL_KEYS));
  for (const [value, name] of otherLabels) choices.push({ value, name, key: spare.shift() });
  return choices;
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

// Fills #classes and #others, and listens to the keyboard. `page` has these functions:
//   find(id)                the page's element
//   isBusy()                whether presses are dropped for now
//   answer(value, seconds)  and undo()
//   warn(text)
class Controls {
  constructor(page) {
    this.page = page;
    this.search = page.find("search");
    this.list = page.find("classes");
    this.choices = [];
    this.keys = new Map(); // the button of each key
    this.marked = -1; // the place of the match that Enter chooses
    this.shownAt = Infinity;
    this.lastPress = {};
    this.none = this.makeButton({ value: NONE, name: "none of these" }, "none");
    this.unsure = this.makeButton({ value: UNSURE, name: "unsure" }, "unsure");
    this.undo = this.makeButton({ name: "undo" }, "undo");
    page.find("others").replaceChildren(this.none, this.unsure, this.undo);

    this.search.oninput = () => this.listMatches();
    this.list.onscroll = () => this.markOverflow();
    // A click must not leave the focus on a button, where Space or Enter would answer again.
    page.find("work").onmousedown = (event) => event.target.closest("button") && event.preventDefault();
    document.addEventListener("keydown", (event) => this.onKey(event));
    document.addEventListener("click", (event) => this.onOtherClick(event), true);
  }

  get isSearching() {
    return !this.search.hidden && !this.none.hidden;
  }

  // Call when the image is on the screen.
  ask(classes, question) {
    const choices = listChoices(classes, question);
    // Buttons that stay as they are keep the focus.
    if (JSON.stringify(choices) !== JSON.stringify(this.choices)) this.build(choices, Boolean(question.options));
    this.none.hidden = false;
    this.unsure.hidden = false;
    if (this.isSearching) {
      this.search.value = "";
      this.listMatches();
      this.search.focus({ preventScroll: true });
    }
    this.list.scrollTop = 0;
    this.shownAt = performance.now();
  }

  // Call when no image is left. Only undo remains.
  finish() {
    this.none.hidden = true;
    this.unsure.hidden = true;
    this.shownAt = Infinity;
  }

  build(choices, isShortList) {
    const needsSearch = choices.some((choice) => !choice.key);
    this.choices = choices;
    this.search.hidden = !needsSearch;
    this.keys = new Map([["-", this.none], ["?", this.unsure]]);
    if (needsSearch) {
      this.list.className = "searching";
    } else {
      const hasShortNames = choices.every((choice) => choice.name.length < 4);
      this.list.className = isShortList ? "options" : hasShortNames ? "short" : "";
      this.list.replaceChildren(...choices.map((choice) => this.bindKey(this.makeButton(choice), choice.key)));
    }
    this.list.classList.toggle("many", choices.length > MANY);
    const isFree = (letter) => !needsSearch && !this.keys.has(letter);
    this.bindKey(this.none, isFree("n") ? "n" : "-");
    this.bindKey(this.unsure, isFree("u") ? "u" : "?");
    this.bindKey(this.undo, needsSearch ? "←" : "backspace");
  }

  // Uses even rows of as many columns as the longest word allows, so that no word is broken.
  arrange() {
    const { list } = this;
    const count = list.children.length;
    if (!count) return;
    list.style.gridTemplateColumns = "min-content";
    const least = Math.max(list.firstChild.offsetWidth + 1, MIN_WIDTH[list.matches(".short") ? "short" : "usual"]);
    const gap = parseFloat(getComputedStyle(list).columnGap);
    const most = Math.max(Math.floor((list.clientWidth + gap) / (least + gap)), 1);
    const columns = Math.ceil(count / Math.ceil(count / most));
    list.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    this.markOverflow();
  }

  // Where the classes must scroll, a label says so.
  markOverflow() {
    const { scrollTop, clientHeight, scrollHeight } = this.list;
    this.list.classList.toggle("has-more", scrollTop + clientHeight < scrollHeight - 2);
  }

  makeButton({ value, name, picture }, id) {
    const button = make("button", { type: "button" }, name);
    button.onclick = (event) => this.press(button, "click", event);
    if (id) button.id = id;
    if (value !== undefined) button.dataset.answer = value;
    if (picture) button.prepend(make("img", { src: picture, alt: "" }));
    return button;
  }

  bindKey(button, key) {
    button.querySelector("kbd")?.remove();
    if (key !== button.textContent.toLowerCase()) button.append(make("kbd", { ariaHidden: "true" }, key));
    this.keys.set(key, button);
    return button;
  }

  listMatches() {
    const typed = this.search.value.trim().toLowerCase();
    const rank = (name) => (name === typed ? 0 : name.startsWith(typed) ? 1 : name.includes(typed) ? 2 : 3);
    const ranked = this.choices.map((choice) => [rank(choice.name.toLowerCase()), choice]);
    const matches = ranked.filter(([place]) => place < 3).sort((a, b) => a[0] - b[0]);
    this.list.replaceChildren(...matches.slice(0, MAX_MATCHES).map(([, choice]) => this.makeButton(choice)));
    this.arrange();
    this.mark(typed ? 0 : -1);
  }

  mark(place) {
    const buttons = [...this.list.children];
    this.marked = Math.min(place, buttons.length - 1);
    buttons.forEach((button, index) => button.classList.toggle("chosen", index === this.marked));
    buttons[this.marked]?.scrollIntoView({ block: "nearest" });
  }

  press(button, kind, event) {
    if (this.page.isBusy() || button.disabled) return;
    if (button === this.undo) {
      if (!this.isDouble(button, kind, event)) this.page.undo();
      return;
    }
    if (this.none.hidden) return;
    const shownFor = performance.now() - this.shownAt;
    if (shownFor < SEEN_MS || this.isDouble(button, kind, event)) {
      this.page.warn("That came too soon after the last answer, and was ignored.");
      return;
    }
    this.page.answer(Number(button.dataset.answer), Math.round(shownFor) / 1000);
  }

  // By the button's place and not by its answer, since the next image has another short list.
  isDouble(button, kind, event) {
    const last = this.lastPress;
    const press = describePress(event, button.id || [...this.list.children].indexOf(button));
    const isSamePlace = press.slot === last.slot || Math.hypot(press.x - last.x, press.y - last.y) < SAME_PLACE;
    if (isSamePlace && press.at - last.at < DOUBLE_MS[kind]) return true;
    this.lastPress = press;
    return false;
  }

  // A double click on "Start" must not answer with the button that appears in its place.
  onOtherClick(event) {
    const button = event.target.closest?.("button");
    if (button && !button.closest("#classes, #others")) this.lastPress = describePress(event, null);
  }

  // The key that the validator meant, in lower case.
  readKey(event) {
    const key = event.key.toLowerCase();
    const digit = printedDigit(event);
    if (this.isSearching) {
      const typed = this.search.value.trimStart().toLowerCase();
      const names = this.choices.map((choice) => choice.name.toLowerCase());
      const digitFits = digit && names.some((name) => name.includes(typed + digit));
      return digitFits && !names.some((name) => name.startsWith(typed + key)) ? digit : key;
    }
    // "-" stays "none of these" only where that button shows it and the digit is no class's key.
    if (digit) return key === "-" && this.keys.get("n") !== this.none && !this.keys.has(digit) ? key : digit;
    // Keyboards for other scripts, such as Cyrillic or Greek, have the Latin letters printed as on QWERTY.
    const isOtherScript = /^[\p{L}\p{M}]$/u.test(key) && !/\p{Script=Latin}/u.test(key);
    return isOtherScript && /^Key[A-Z]$/.test(event.code) ? event.code[3].toLowerCase() : key;
  }

  // A held key acts once. The browser itself would click the focused button or submit the form at each repeat.
  onRepeat(event) {
    const activates = event.key === "Enter" || (event.key === " " && event.target.tagName === "BUTTON");
    const hasAnswered = event.target === this.search && this.search.value === "" && this.keys.has(event.key);
    if (activates || hasAnswered) event.preventDefault();
  }

  onKey(event) {
    if (event.repeat) return this.onRepeat(event);
    if (this.page.find("work").hidden || event.metaKey || event.isComposing) return;
    if ((event.ctrlKey || event.altKey) && !event.getModifierState("AltGraph")) return;
    if (event.key === " " && event.target.tagName === "BUTTON") return; // the browser clicks it
    const { isSearching, search } = this;
    const key = this.readKey(event);
    const isTyping = isSearching && search.value !== "";
    if (isSearching && key === "enter" && event.target === search) {
      if (this.marked >= 0) this.press(this.list.children[this.marked], "key", event);
    } else if (isSearching && (key === "arrowdown" || key === "arrowup")) {
      this.mark(Math.max(this.marked + (key === "arrowdown" ? 1 : -1), 0));
    } else if (!isTyping && (key === "arrowleft" || (key === "backspace" && !isSearching))) {
      this.press(this.undo, "key", event);
    } else if (!isTyping && this.keys.has(key)) {
      this.press(this.keys.get(key), "key", event);
    } else if (isSearching && key !== event.key.toLowerCase()) {
      search.value += key;
      search.focus({ preventScroll: true });
      this.listMatches();
    } else {
      if (isSearching && key.length === 1) search.focus({ preventScroll: true });
      return;
    }
    event.preventDefault();
  }
}

// Only a click by a pointer has a position.
function describePress(event, slot) {
  const press = { slot, at: performance.now() };
  return event.type === "click" && event.detail ? { ...press, x: event.clientX, y: event.clientY } : press;
}
