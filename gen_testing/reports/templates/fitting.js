// Fits the page to the screen or the paper, where CSS alone cannot.

// A long name or path may break after its punctuation, so that it need not within a word.
function withBreaks(text) {
  const marked = text.replace(/\S{14,}/g, (word) => word.replace(word.length < 22 ? /(?<=[_/])/g : /(?<=[^<][_/]|\D[.,:=>(])(?=.)/g, "\0"));
  return marked.split("\0").flatMap((part, place) => (place ? [document.createElement("wbr"), part] : [part]));
}

// A browser would break a line after any hyphen of a flag, or of a word of a command.
function setLineBreaks() {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  const toWord = (text) => {
    const word = Object.assign(document.createElement("span"), { className: "word" });
    word.append(...withBreaks(text));
    return word;
  };
  for (const node of nodes.filter((each) => !each.parentNode.matches("script, option, noscript") && /-|\S{14}/.test(each.data))) {
    const parts = node.data.split(node.parentNode.matches("code") ? /(\S+)/ : /(?<![\w-])(--[a-z][a-z-]*)/);
    node.replaceWith(...parts.flatMap((text, place) => (place % 2 ? [toWord(text)] : withBreaks(text))));
  }
}

// Give each cell the heading of its column, for when the table is stacked. A short name never wraps.
function labelCells(table) {
  const headings = [...(table.tHead?.lastElementChild.cells ?? [])].map((cell) => cell.textContent);
  for (const row of table.tBodies[0].rows) {
    let column = 0;
    for (const cell of row.cells) {
      if (cell.matches("td") && cell.colSpan === 1 && headings[column]) cell.dataset.heading = headings[column];
      if (cell.matches("th") && cell.firstChild?.length < 15 && !cell.querySelector("wbr")) cell.classList.add("short");
      column += cell.colSpan;
    }
  }
}

// A table that is wider than its place gets smaller type, or else shows each row as a block.
function fitTables() {
  const places = [...document.querySelectorAll(".scroll")];
  const listTooWide = () => places.filter((place) => place.scrollWidth > place.clientWidth);
  for (const place of places) place.className = "scroll";
  for (const place of listTooWide()) place.className = "scroll tight";
  for (const place of listTooWide()) place.className = "scroll stacked";
}

// The paper's layout comes only after this event, so the class gives the page its width before.
addEventListener("beforeprint", () => {
  for (const part of document.querySelectorAll("details")) part.open = true;
  document.body.classList.add("paper");
  fitTables();
});
addEventListener("afterprint", () => {
  document.body.classList.remove("paper");
  fitTables();
});
addEventListener("resize", fitTables);
document.addEventListener("toggle", fitTables, true);
setLineBreaks();
document.querySelectorAll(".scroll table").forEach(labelCells);
fitTables();
