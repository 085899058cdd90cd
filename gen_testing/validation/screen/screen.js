// What the panel and the pack both show: the image, the progress, the practice and the examples.

const ENLARGED = 280, PHOTO = 448, SMALL_SIDE = 96; // in pixels
const BESIDE_ENLARGED = 60, GAP = 13; // the least width of the image at its actual size, and the space before it

// `page` has the functions find, isBusy, answer and undo, as `Controls` describes them.
class AnswerScreen {
  constructor(page) {
    this.find = page.find;
    this.study = null;
    this.practice = null; // while it lasts: the images still to show, their total, and a function that ends it
    this.isLoading = false;
    this.controls = new Controls({
      ...page,
      isBusy: () => this.isLoading || (!this.practice && page.isBusy()),
      answer: (value, seconds) => (this.practice ? this.answerPractice(value) : page.answer(value, seconds)),
      warn: (text) => this.say(text, true),
    });
    addEventListener("resize", () => this.resize());
    new ResizeObserver(() => this.fitImage()).observe(this.find("images"));
  }

  // `study` has the names of the `classes`, the images' `shape`, the `examples` and the `practice`.
  open(study) {
    this.study = study;
    this.find("panel").classList.toggle("pixels", this.isSmall);
    this.showExamples(study.examples);
    this.find("help").hidden = false;
  }

  get isSmall() {
    return Math.max(...this.study.shape) <= SMALL_SIDE;
  }

  say(text, trouble = false) {
    this.find("message").textContent = text;
    this.find("message").className = trouble ? "trouble" : "";
  }

  showProgress(value, max, ...content) {
    this.find("progress").replaceChildren(...content);
    Object.assign(this.find("bar"), { max: max || 1, value });
  }

  // Shows an image with its answers. Throws if the image cannot be loaded.
  async ask(source, question, canUndo) {
    const image = this.find("enlarged");
    this.isLoading = true;
    image.src = source;
    this.find("actual").src = source;
    try {
      await image.decode();
    } catch (error) {
      if (image.getAttribute("src") === source) throw error;
      return; // another image has taken its place
    }
    this.showState(true, canUndo);
    this.controls.ask(this.study.classes, question);
    this.resize();
  }

  finish(canUndo) {
    this.showState(false, canUndo);
    this.controls.finish();
  }

  showState(isAsking, canUndo) {
    this.isLoading = false;
    this.find("question").hidden = !isAsking;
    this.find("finished").hidden = isAsking;
    this.find("work").hidden = false;
    this.controls.undo.disabled = !canUndo;
  }

  resize() {
    if (!this.study) return;
    this.controls.arrange();
    this.find("images").style.setProperty("--wanted", this.study.shape[0] * this.chooseScale(Infinity) + "px");
    this.fitImage();
  }

  // A photo is scaled smoothly, and a small image by a whole number of screen pixels, whatever the zoom.
  chooseScale(room) {
    const [height, width] = this.study.shape;
    const side = Math.max(height, width);
    const across = this.find("images").clientWidth;
    if (!this.isSmall) return Math.min(room / height, across / width, Math.max(PHOTO / side, 1));
    const most = Math.min(room / height, (across - Math.max(width, BESIDE_ENLARGED) - GAP) / width, ENLARGED / side);
    return Math.max(Math.floor(most * screenPixels()), 1) / screenPixels();
  }

  fitImage() {
    if (!this.study) return;
    const scale = this.chooseScale(this.find("images").getBoundingClientRect().height + 0.5);
    const actual = 1 / screenPixels();
    this.find("actual").parentElement.hidden = !this.isSmall || scale === actual;
    for (const [id, times] of [["enlarged", scale], ["actual", actual]]) {
      const [height, width] = this.study.shape.map((side) => side * times + "px");
      Object.assign(this.find(id).style, { height, width });
    }
    this.controls.markOverflow();
  }

  showExamples(examples) {
    const { classes, shape } = this.study;
    const size = Math.max(...shape);
    const scale = this.isSmall ? Math.max(Math.floor(32 / size), 1) : SMALL_SIDE / size;
    const [height, width] = shape.map((side) => Math.round(side * scale));
    const figures = classes.map((name) => make("figure", {}, make("figcaption", {}, name)));
    for (const [label, src] of examples) {
      figures[label].lastChild.before(make("img", { src, width, height, alt: "" }));
    }
    this.find("examples").replaceChildren(...figures.filter((figure) => figure.childElementCount > 1));
    this.find("has-examples").hidden = !examples.length;
  }

  // Resolves when the last practice image is answered, or the rest is skipped.
  async practise() {
    const images = [...this.study.practice];
    this.find("help").open = true;
    await new Promise((end) => {
      this.practice = { images, total: images.length, end };
      this.showPractice("First, a few images to practise on.");
    });
    this.practice = null;
    this.find("help").open = false;
  }

  async showPractice(remark) {
    const { images, total, end } = this.practice;
    const [, image, question] = images[0];
    this.say(remark);
    await this.ask(image, question, false);
    if (!this.practice) return; // it was skipped meanwhile
    const done = total - images.length;
    const skip = make("button", { type: "button", onclick: end }, "skip");
    this.showProgress(done, total, `Practice ${done + 1} of ${total}`, skip);
  }

  answerPractice(value) {
    const { images, end } = this.practice;
    const [label] = images[0];
    if (value !== label) return this.say(`This one is “${this.study.classes[label]}”. Choose that.`, true);
    images.shift();
    if (images.length) this.showPractice("Right.");
    else end();
  }
}

// How many of the screen's pixels one of the image's should be a multiple of, per CSS pixel.
function screenPixels() {
  return Number.isInteger(devicePixelRatio) ? 1 : devicePixelRatio;
}
