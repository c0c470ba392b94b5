// A plot of the state or the action. A row is a column of equal width, as on the timeline.

const COLOURS = 10;

function digits(value) {
  return String(Number(value.toPrecision(4)));
}

export class Plot {
  constructor(element, { columns }) {
    this.element = element;
    this.columns = columns;
    this.svg = element.querySelector("svg");
    this.buttons = [...element.querySelectorAll(".legend button")];
    this.buttons.forEach((button, dimension) => {
      button.style.setProperty("--line", `var(--series-${dimension % COLOURS})`);
      button.addEventListener("click", () => {
        button.ariaPressed = String(button.ariaPressed !== "true");
        this.#drawLines();
      });
    });
    this.#drawLines();
  }

  show(row) {
    this.buttons.forEach((button, dimension) => {
      button.querySelector("output").textContent = digits(this.columns[dimension][row]);
    });
  }

  /** Those whose names are pressed, or else all, on a scale that fits them. */
  #drawLines() {
    const all = [...this.columns.keys()];
    const pressed = all.filter((dimension) => this.buttons[dimension].ariaPressed === "true");
    const drawn = pressed.length ? pressed : all;
    const values = drawn.flatMap((dimension) => this.columns[dimension]);
    const low = values.reduce((a, b) => Math.min(a, b));
    const high = values.reduce((a, b) => Math.max(a, b));
    const height = (value) => (high === low ? 50 : 92 - (84 * (value - low)) / (high - low));
    this.svg.setAttribute("viewBox", `0 0 ${this.columns[0].length} 100`);
    this.svg.replaceChildren(
      ...drawn.map((dimension) => {
        const line = document.createElementNS(this.svg.namespaceURI, "polyline");
        const points = this.columns[dimension].map((value, row) => `${row + 0.5},${height(value).toFixed(2)}`);
        line.setAttribute("points", points.join(" "));
        line.style.stroke = `var(--series-${dimension % COLOURS})`;
        return line;
      }),
    );
    this.element.querySelector(".high").textContent = digits(high);
    this.element.querySelector(".low").textContent = digits(low);
  }
}
