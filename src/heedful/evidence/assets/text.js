// Running text with shaded words, and the views that consist of it.

const INVERTED_TEXT_OPACITY = .7;  // on a darker background the text colour is inverted
const MAX_VALUE_OPACITY = .6;

// Returns a function from (row, column) to an opacity: the square root of the weight, with its sign.
function decodeOpacities(map) {
  const bytes = atob(map.opacities), columnCount = bytes.length / map.outputs.labels.length;
  const negativeBits = atob(map.negativeBits);
  return (row, column) => {
    const index = row * columnCount + column;
    return bytes.charCodeAt(index) / (negativeBits.charCodeAt(index >> 3) & 128 >> index % 8 ? -255 : 255);
  };
}

const formatWeight = opacity => `${opacity < 0 ? "−" : ""}${(100 * opacity ** 2).toFixed(Math.abs(opacity) < .1 ? 1 : 0)}%`;
const formatValues = (map, row) => map.values.map(([name, values]) => `${name} ${values[row]}`);

function setOpacity(word, opacity) {
  word.style.setProperty("--opacity", Math.abs(opacity));
  word.classList.toggle("negative", opacity < 0);
  word.classList.toggle("inverted", Math.abs(opacity) > INVERTED_TEXT_OPACITY);
}

// Returns the paragraph of an axis, and an element for each of its items.
function createTextLine(axis) {
  const isCode = axis.kind === "code", characters = Array.from(axis.text ?? "");
  const line = createElement("p", isCode ? "code" : "line");
  let offset = 0;
  const words = axis.labels.map((label, index) => {
    const span = axis.spans?.[index], word = createElement("span", span || !axis.spans ? "word" : "word extra", label);
    const separator = span ? "" : isCode && offset < Infinity ? "\n" : " ";
    line.append(characters.slice(offset, span?.[0]).join(""), separator, word);
    offset = span ? span[1] : Infinity;
    return word;
  });
  line.append(characters.slice(offset).join(""));
  line.dir = axis.direction;
  for (const index of axis.unknown ?? []) words[index].classList.add("unknown");
  return { line, words };
}

// Hovering previews a target. Clicking, tapping or focusing selects it until the next selection, so
// that it can be saved; Escape or a click on the background clears it. `render` gets the target or null.
function createSelection(container, render) {
  let selected = null;
  const select = target => render(selected = target);
  container.addEventListener("keydown", event => event.key === "Escape" && select(null));
  container.addEventListener("click", event => event.target.closest(".selectable") || select(null));
  return function addSelectable(element, getTarget) {
    element.classList.add("selectable");
    element.onpointermove = event => event.pointerType === "touch" || render(getTarget(event));
    element.onpointerleave = () => render(selected);
    element.onclick = element.onfocus = event => select(getTarget(event));
  };
}

// Code keeps its layout, so it is drawn once per output and map.
function createCodeView(maps) {
  const grid = createElement("div", "steps"), getters = maps.map(decodeOpacities);
  grid.style.setProperty("--map-count", maps.length);
  maps[0].outputs.labels.forEach((label, row) => {
    const values = formatValues(maps[0], row).map(text => createElement("small", "", text));
    grid.append(createElement("div", "step", createElement("b", "", label), ...values));
    maps.forEach((map, mapIndex) => {
      const { line, words } = createTextLine(map.inputs);
      words.forEach((word, column) => {
        word.title = formatWeight(getters[mapIndex](row, column));
        setOpacity(word, getters[mapIndex](row, column));
      });
      grid.append(createElement("div", "", createElement("small", "", map.name), line));
    });
  });
  return { element: grid };
}

// A text that attends to itself is drawn once, coloured by its first value until a word is selected.
function createSelfAttentionView(map, { maxValue }) {
  const { line, words } = createTextLine(map.inputs), getOpacity = decodeOpacities(map);
  const [name, values] = map.values[0], readout = createElement("p", "readout");
  const element = createElement("div", "wrapped passage", line, readout);
  function renderRow(row) {
    line.classList.toggle("heat", row === null);
    words.forEach((word, column) => {
      setOpacity(word, row === null ? MAX_VALUE_OPACITY * values[column] / maxValue : getOpacity(row, column));
      word.classList.toggle("selected", column === row);
    });
    readout.replaceChildren(...row === null ? [] : [createElement("bdi", "", map.outputs.labels[row]), `: ${name} ${values[row]}`]);
  }
  const addSelectable = createSelection(element, renderRow);
  words.forEach((word, row) => addSelectable(word, () => row));
  addArrowKeyNavigation([words]);
  renderRow(null);
  return { element };
}

// Lists the outputs above `content`, and calls `renderRow` with the index of the selected one.
function createSteppedView(map, content, renderRow, initialRow = 0) {
  const { line, words } = createTextLine(map.outputs), readout = createElement("p", "readout");
  const element = createElement("div", "wrapped passage stepped", ...words.length > 1 ? [line, readout] : [], content);
  function renderSelection(selectedRow) {
    const row = selectedRow ?? initialRow;
    words.forEach((word, index) => word.classList.toggle("selected", index === row));
    readout.textContent = map.hasWindows ? "" : formatValues(map, row).join(" · ");
    renderRow(row);
  }
  const addSelectable = createSelection(element, renderSelection);
  words.forEach((word, row) => addSelectable(word, () => row));
  addArrowKeyNavigation([words]);
  if (words.length) renderSelection(null);
  line.classList.toggle("chips", !map.outputs.spans);
  return { element };
}

function createPassageView(map) {
  const { line, words } = createTextLine(map.inputs), getOpacity = decodeOpacities(map);
  const renderRow = row => words.forEach((word, column) => {
    word.title = formatWeight(getOpacity(row, column));
    setOpacity(word, getOpacity(row, column));
  });
  return createSteppedView(map, line, renderRow, map.outputs.spans ? map.outputs.labels.length - 1 : 0);
}
