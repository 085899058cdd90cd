// A button inside a part of the lead's page turns that part's page (the event "submit"), or opens
// a candidate or a verdict in another tab ("click"). Gradio runs this with `element` as the part's root.

let leftAt = null; // how far the page was scrolled when a candidate was opened

element.addEventListener("click", (event) => {
  const { page, id, outcome } = event.target.closest("button")?.dataset ?? {};
  if (id) leftAt = scrollY;
  if (page) trigger("submit", { page: Number(page) });
  else if (id || outcome) trigger("click", { id, outcome });
  else return;
  scrollTo(0, 0);
});

// Its size changes when its tab is shown again.
new ResizeObserver(() => {
  if (leftAt === null || !element.offsetHeight) return;
  scrollTo(0, leftAt);
  leftAt = null;
}).observe(element);
