// Draws a timeline, and lets the pointer and the keyboard zoom, pan and inspect it. Names from the
// file only ever become text nodes.

const MARGIN = { left: 68, right: 8, top: 24, bottom: 24 };
const LISTED_OWNERS = 8;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const count = (number) => number.toLocaleString("en-US");

function size(bytes) {
  const power = bytes < 1 ? 0 : Math.floor(Math.log2(bytes) / 10), value = bytes / 1024 ** power;
  return `${+value.toFixed(value < 100 ? 2 : 1)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

class Chart {
  constructor(line) {
    this.line = line;
    this.root = document.getElementById("chart").content.firstElementChild.cloneNode(true);
    document.getElementById("charts").append(this.root);
    this.canvas = this.part("canvas");
    this.part("h2").textContent = line.title;
    this.part("[data-key=t]").hidden = !(line.times.at(-1) > 0);
    this.part(".alive").style.height = `${22 * Math.min(line.owners.length, LISTED_OWNERS + 1)}px`;
    this.top = (line.held ?? line.live).reduce((a, b) => Math.max(a, b), 1);
    this.byTime = false;
    this.show(0, this.length);
    this.select(line.peak);
    this.listen();
  }

  part(selector) { return this.root.querySelector(selector); }

  // Places on the axis count moments, or microseconds.
  get length() { return this.byTime ? this.line.times.at(-1) * 1.005 : this.line.moments; }
  get span() { return this.to - this.from; }
  get width() { return Math.max(1, this.canvas.clientWidth - MARGIN.left - MARGIN.right); }
  placeOf(moment) { return this.byTime ? this.line.times[moment] : moment + 0.5; }
  placeUnder(event) { return this.from + clamp((event.offsetX - MARGIN.left) / this.width, 0, 1) * this.span; }

  momentAt(place) {
    if (place <= 0) return 0;
    return this.byTime ? this.line.momentAt(place) : Math.min(Math.floor(place), this.line.moments - 1);
  }

  // The moment with the most bytes in a stretch of the axis, so that no peak falls between pixels.
  highestIn(bytes, from, to) { return highest(bytes, this.momentAt(from), this.momentAt(to)); }

  show(from, span) {
    span = Math.min(span, this.length);
    this.from = clamp(from, 0, this.length - span);
    this.to = this.from + span;
    const [first, last] = [this.from, this.to - 1e-6].map((place) => this.momentAt(place));
    this.part(".range").textContent = `${this.line.unit}s ${count(first)} to ${count(last)}`;
    this.redraw();
  }

  zoom(factor, around) {
    const span = clamp(this.span * factor, Math.min(4, this.length), this.length);
    this.show(around - ((around - this.from) / this.span) * span, span);
  }

  select(moment) {
    const { line } = this;
    this.moment = moment = clamp(moment, 0, line.moments - 1);
    const when = line.times.length ? `, ${(line.times[moment] / 1e6).toFixed(6)} s` : "";
    const held = line.held ? `, ${size(line.held[moment])} ${line.held_label}` : "";
    const failure = line.failures.find(([at]) => at === moment);
    const what = line.names[moment] ?? (failure && `an allocation of ${size(failure[1])} fails`);
    this.part(".moment").textContent =
      `${line.unit} ${count(moment)}${when}: ${size(line.live[moment])} live${held}${what ? ` (${what})` : ""}`;

    const alive = line.alive(moment), rest = alive.splice(LISTED_OWNERS);
    const rows = alive.map(({ owner, bytes }) => [line.colored.indexOf(owner), bytes, line.owners[owner]]);
    if (rest.length) rows.push([-1, rest.reduce((sum, { bytes }) => sum + bytes, 0), `(${count(rest.length)} more)`]);
    this.part(".alive").replaceChildren(...rows.map(([color, bytes, name]) => {
      const [row, swatch, figure, label] = ["li", "i", "b", "span"].map((tag) => document.createElement(tag));
      swatch.style.background = color < 0 ? "var(--others)" : `var(--c${color})`;
      figure.textContent = size(bytes);
      label.textContent = label.title = name;
      row.append(swatch, figure, label);
      return row;
    }));
    this.redraw();
  }

  // Selects a moment, and brings it into view.
  visit(moment) {
    this.select(moment);
    const place = this.placeOf(this.moment);
    if (place < this.from || place > this.to) this.show(place - this.span / 2, this.span);
  }

  // Moves by a hundredth of the view, and at least by one moment.
  step(direction) {
    const moment = this.momentAt(this.placeOf(this.moment) + (direction * this.span) / 100);
    this.visit(direction * (moment - this.moment) > 0 ? moment : this.moment + direction);
  }

  switchAxis() {
    if (this.part("[data-key=t]").hidden) return;
    this.byTime = !this.byTime;
    this.part("[data-key=t]").setAttribute("aria-pressed", this.byTime);
    this.show(0, this.length);
  }

  // Acts on a key or its button. False if it has no meaning.
  press(key, shift) {
    const around = clamp(this.placeOf(this.moment), this.from, this.to);
    const move = (direction) => shift ? this.show(this.from + (direction * this.span) / 4, this.span) : this.step(direction);
    switch (key.toLowerCase()) {
      case "+": case "=": this.zoom(0.5, around); break;
      case "-": this.zoom(2, around); break;
      case "0": this.show(0, this.length); break;
      case "p": this.visit(this.line.peak); break;
      case "t": this.switchAxis(); break;
      case "home": this.visit(0); break;
      case "end": this.visit(this.line.moments - 1); break;
      case "arrowleft": move(-1); break;
      case "arrowright": move(1); break;
      default: return false;
    }
    return true;
  }

  listen() {
    const { canvas } = this;
    for (const button of this.root.querySelectorAll("button")) button.onclick = () => this.press(button.dataset.key);
    this.root.onkeydown = (event) => {
      const isOurs = !event.ctrlKey && !event.metaKey && !event.altKey;
      if (isOurs && this.press(event.key, event.shiftKey)) event.preventDefault();
    };
    canvas.addEventListener("wheel", (event) => {
      const pixels = event.deltaMode ? 30 : 1, isPan = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      // With nothing left to zoom out of, the wheel scrolls the page.
      if (!isPan && event.deltaY > 0 && this.span >= this.length) return;
      event.preventDefault();
      if (isPan) this.show(this.from + ((event.deltaX * pixels) / this.width) * this.span, this.span);
      else this.zoom(Math.exp((event.deltaY * pixels) / 300), this.placeUnder(event));
    }, { passive: false });
    const point = (event) => {
      const [place, reach] = [this.placeUnder(event), this.span / this.width];
      this.select(this.highestIn(this.line.live, place - reach, place + reach));
    };
    let grip = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      grip = { x: event.clientX, from: this.from };
      point(event);
    };
    canvas.onpointermove = (event) => {
      if (grip) this.show(grip.from - ((event.clientX - grip.x) / this.width) * this.span, this.span);
      else point(event);
    };
    canvas.onpointerup = canvas.onpointercancel = () => { grip = null; };
    canvas.ondblclick = () => this.press("0");
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    const { canvas, line } = this, style = getComputedStyle(canvas), pen = canvas.getContext("2d");
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `12px ${style.fontFamily}`;
    const floor = canvas.clientHeight - MARGIN.bottom;
    const plot = {
      pen,
      floor,
      use: (color) => { pen.fillStyle = pen.strokeStyle = style.getPropertyValue(`--${color}`); },
      x: (place) => MARGIN.left + ((place - this.from) / this.span) * this.width,
      y: (bytes) => floor - (bytes / this.top) * (floor - MARGIN.top),
    };
    this.drawAxes(plot);
    this.drawAreas(plot);
    for (const [moment] of line.failures) this.drawMark(plot, moment, "alarm", [2, 3]);
    this.drawMark(plot, this.moment, "ink", []);
    this.drawPeak(plot);
  }

  drawAxes({ pen, floor, use, x, y }) {
    const bytesApart = 2 ** Math.max(0, Math.ceil(Math.log2(this.top / 7)));
    pen.textAlign = "right";
    for (let bytes = 0; bytes <= this.top; bytes += bytesApart) {
      use("rule");
      pen.fillRect(MARGIN.left, Math.round(y(bytes)), this.width, 1);
      use("faint");
      pen.fillText(size(bytes), MARGIN.left - 8, y(bytes) + 4);
    }
    const least = Math.max(1, (this.span * 90) / this.width), decade = 10 ** Math.floor(Math.log10(least));
    const apart = decade * [1, 2, 5, 10].find((times) => times * decade >= least);
    pen.textAlign = "center";
    for (let tick = Math.floor(this.from / apart) * apart; tick < this.to; tick += apart) {
      const at = x(this.byTime ? tick : tick + 0.5);
      if (at < MARGIN.left || at > MARGIN.left + this.width - 20) continue;
      pen.fillRect(Math.round(at), floor, 1, 5);
      pen.fillText(this.byTime ? `${tick / 1e6} s` : count(tick), at, floor + 18);
    }
  }

  drawAreas({ pen, floor, use, y }) {
    const { line } = this, columns = Math.ceil(this.width * devicePixelRatio), wide = 1 / devicePixelRatio;
    const edge = (column) => this.from + (column / columns) * this.span;
    const pick = (bytes) => Array.from({ length: columns }, (_, at) => this.highestIn(bytes, edge(at), edge(at + 1)));
    const outline = (levels) => {
      pen.beginPath();
      levels.forEach((bytes, column) => {
        pen.lineTo(MARGIN.left + column * wide, y(bytes));
        pen.lineTo(MARGIN.left + (column + 1) * wide, y(bytes));
      });
    };
    const fill = (color, levels) => {
      use(color);
      levels.forEach((bytes, column) => pen.fillRect(MARGIN.left + column * wide, y(bytes), wide, floor - y(bytes)));
    };
    const held = line.held && pick(line.held).map((moment) => line.held[moment]), moments = pick(line.live);
    if (held) fill("held", held);
    fill("others", moments.map((moment) => line.live[moment]));
    for (let layer = line.layers.length - 1; layer >= 0; layer--) {
      const below = line.layers.slice(0, layer + 1);
      fill(`c${layer}`, moments.map((moment) => below.reduce((sum, bytes) => sum + bytes[moment], 0)));
    }
    if (!held) return;
    use("held-line");
    outline(held);
    pen.stroke();
    // The name goes to the side that the peak's label leaves free.
    const isLeft = this.placeOf(line.peak) > this.from + this.span / 2;
    const nearby = isLeft ? held.slice(0, 110 * devicePixelRatio) : held.slice(-110 * devicePixelRatio);
    pen.textAlign = isLeft ? "left" : "right";
    pen.fillText(line.held_label, MARGIN.left + (isLeft ? 4 : this.width - 4), y(Math.max(...nearby)) - 6);
  }

  drawMark({ pen, floor, use, x }, moment, color, dashes) {
    const place = this.placeOf(moment);
    if (place < this.from || place > this.to) return;
    use(color);
    pen.setLineDash(dashes);
    pen.beginPath();
    pen.moveTo(Math.floor(x(place)) + 0.5, MARGIN.top - 4);
    pen.lineTo(Math.floor(x(place)) + 0.5, floor);
    pen.stroke();
  }

  drawPeak({ pen, use, x, y }) {
    const place = this.placeOf(this.line.peak), bytes = this.line.live[this.line.peak];
    if (place < this.from || place > this.to) return;
    use("alarm");
    pen.beginPath();
    pen.arc(x(place), y(bytes), 4, 0, 2 * Math.PI);
    pen.fill();
    pen.textAlign = "center";
    pen.fillText(`peak ${size(bytes)}`, clamp(x(place), MARGIN.left + 48, MARGIN.left + this.width - 48), 13);
  }
}

for (const data of JSON.parse(document.getElementById("data").textContent)) new Chart(new Timeline(data));
