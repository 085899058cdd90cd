// Returns what a person could not read or reach within an element. `layout.py` calls it.
(root) => {
  const LONGEST_WORD = 20; // a longer one, such as a hash, may break anywhere
  const MAX_CONTROLS = 80;
  const faults = [];
  const add = (kind, node) => faults.push(`${kind}: <${(node.parentElement && !node.tagName ? node.parentElement : node).localName}> ${node.textContent.trim().slice(0, 60)}`);
  const isShown = (element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true }) && element.getBoundingClientRect().width > 1;
  const width = document.documentElement.clientWidth;
  const isOutside = (box, left, right) => box.left < left - 1.5 || box.right > right + 1.5;
  scrollTo(0, scrollY);

  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");
  const elements = [root, ...root.querySelectorAll("*")].filter((each) => isShown(each) && !each.closest(".visually-hidden, .sr-only"));
  for (const element of elements) {
    if (element.matches("img")) {
      if (element.complete && !element.naturalWidth) add("a broken picture", element);
      if (isOutside(element.getBoundingClientRect(), 0, width)) add("a picture off the screen", element.parentElement);
    }
    if (element.matches("input, select, textarea, img, meter, progress")) continue;
    const isWider = element.scrollWidth > element.clientWidth + 1;
    const isTaller = element.scrollHeight > element.clientHeight + 1;
    if (!isWider && !isTaller) continue;
    const style = getComputedStyle(element);
    if (isWider && style.overflowX !== "visible") add("hidden at the side", element);
    if (isTaller && ["hidden", "clip"].includes(style.overflowY)) add("cut off below", element);
  }

  const range = document.createRange();
  const isBroken = (node, match) => {
    range.setStart(node, match.index);
    range.setEnd(node, match.index + match[0].length);
    const boxes = [...range.getClientRects()].filter((box) => box.width && box.height);
    return boxes.some((box) => Math.abs(box.top - boxes[0].top) > 4 && Math.abs(box.left - boxes[0].left) > 4 || box.top >= boxes[0].bottom - 2 && box !== boxes[0]);
  };
  for (const element of elements.filter((each) => !each.matches("option, script, style, textarea"))) {
    for (const node of element.childNodes) {
      if (node.nodeType !== Node.TEXT_NODE || !node.data.trim()) continue;
      if (/[\0-\x08\x0b\x0e-\x1f\u202a-\u202e\u2066-\u2069]/.test(node.data)) add("a control character", node);
      range.selectNodeContents(node);
      let holder = element;
      while (["inline", "contents"].includes(getComputedStyle(holder).display)) holder = holder.parentElement;
      const box = range.getBoundingClientRect(), room = holder.getBoundingClientRect();
      if (!box.width) continue;
      if (isOutside(box, 0, width)) add("text off the screen", node);
      else if (isOutside(box, room.left, room.right)) add("text outside its box", node);
      if (range.getClientRects().length < 2) continue;
      for (const match of node.data.matchAll(/(?<![\w-])--[a-z][a-z-]*|[\p{Script=Latin}\d]{2,}/gu)) {
        const mustHold = match[0].length <= LONGEST_WORD || match[0].startsWith("--");
        if (mustHold && isBroken(node, match)) add(`"${match[0]}" is broken`, node);
      }
    }
  }

  const controls = elements.filter((each) => each.matches("a[href], button, input, select, summary, textarea") && !each.disabled);
  const step = Math.ceil(controls.length / MAX_CONTROLS), top = scrollY;
  for (const control of controls.filter((_, place) => place % step === 0)) {
    control.scrollIntoView({ block: "center", behavior: "instant" });
    const isHit = [...control.getClientRects()].some((box) => {
      const y = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
      const hit = document.elementFromPoint(box.left + box.width / 2, y);
      return hit && (control.contains(hit) || hit.closest("label")?.control === control);
    });
    if (!isHit) add("out of reach", control);
  }
  scrollTo(0, top);
  return [...new Set(faults)];
}
