// Plays the scenes of network.py. Names reach the page as text nodes only, never as markup.
const ADVERSARY = "3", EXPOSED = "2";

function add(parent, tag, attributes = {}) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function offer(select, names, chosen) {
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}

function draw(figure, scene, round, { colours, states }) {
  const svg = figure.querySelector("svg");
  const at = Object.keys(scene.frames).findLast((measured) => +measured <= round);
  const frame = [...(scene.frames[at] ?? "")];
  const point = (peer) => [600 * scene.points[peer][0], 440 * (1 - scene.points[peer][1])];
  const path = (pairs) => pairs.map(([from, to]) => `M${point(from)}L${point(to)}`).join("");
  svg.replaceChildren();
  add(svg, "path", { d: path(scene.links), stroke: "#dde2e9", "stroke-width": 0.8 });
  const arrived = scene.contacts.filter((contact) => contact[2] <= round);
  add(svg, "path", { d: path(arrived), stroke: colours[1], "stroke-width": 0.7, opacity: 0.4 });
  frame.forEach((state, peer) => {
    const [x, y] = point(peer), fill = colours[state];
    const mark = state === ADVERSARY
      ? add(svg, "path", { d: `M${x},${y - 9}l9,9l-9,9l-9,-9z`, fill, stroke: "white" })
      : add(svg, "circle", { cx: x, cy: y, r: 5, fill });
    add(mark, "title").textContent = `User ${scene.users[peer]}: ${states[state]}`;
  });
  const count = (wanted) => frame.filter((state) => state === wanted).length;
  figure.querySelector("figcaption").textContent =
    `Seed ${scene.seed}: ${count(EXPOSED)} of the ${frame.length - count(ADVERSARY)} benign ` +
    "peers drawn are recommended a target." +
    (scene.mark && ` ${scene.mark} in this run: their lists may be empty.`);
}

for (const player of document.querySelectorAll(".player")) {
  const content = JSON.parse(player.querySelector("script").textContent);
  const [attack, slider, button, output] =
    [".attack", "input", "button", "output"].map((query) => player.querySelector(query));
  const figures = [...player.querySelectorAll("figure")];
  const ofAttack = () => content.scenes.filter((scene) => scene.attack === attack.value);
  let rounds = [], timer = null;

  function show() {
    const round = rounds[slider.value];
    output.textContent = `Round ${round}`;
    for (const figure of figures) {
      const defense = figure.querySelector("select").value;
      draw(figure, ofAttack().find((scene) => scene.defense === defense), round, content);
    }
  }

  function chooseAttack() {
    const defenses = ofAttack().map((scene) => scene.defense);
    offer(figures[0].querySelector("select"), defenses, defenses[0]);
    offer(figures[1].querySelector("select"), defenses, defenses.at(-1));
    figures[1].hidden = defenses.length === 1;
    rounds = Object.keys(ofAttack()[0].frames).map(Number);
    slider.max = rounds.length - 1;
    slider.value = slider.max;
    show();
  }

  function pause() {
    timer = clearInterval(timer);
    button.textContent = "Play";
  }

  function play() {
    if (slider.value === slider.max) slider.value = 0;
    show();
    button.textContent = "Pause";
    timer = setInterval(() => {
      slider.stepUp();
      show();
      if (slider.value === slider.max) pause();
    }, 350);
  }

  offer(attack, [...new Set(content.scenes.map((scene) => scene.attack))]);
  attack.onchange = chooseAttack;
  button.onclick = () => (timer ? pause() : play());
  slider.oninput = () => (pause(), show());
  for (const figure of figures) figure.querySelector("select").onchange = show;
  chooseAttack();
}
