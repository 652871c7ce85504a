// The matrix of a map, and two lines of text joined by ribbons. A selection is {row, column}, of
// which either may be undefined.

const OPACITY_LEVELS = 32;
const MIN_LISTED_OPACITY = Math.sqrt(.05);  // lighter cells get no ribbon, and are not listed
const UPRIGHT_SCRIPTS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u;

function createLabel(text) {
  return createElement("span", UPRIGHT_SCRIPTS.test(text) ? "upright" : "", createElement("bdi", "", text));
}

// Returns one path per opacity level, in cell units. Adjacent equal cells are merged.
function createCellPaths(rowCount, columnCount, getOpacity) {
  const commands = new Map();
  for (let row = 0; row < rowCount; row++) {
    for (let column = 0, runStart = 0, runLevel = 0; column <= columnCount; column++) {
      const level = column < columnCount ? Math.round(OPACITY_LEVELS * getOpacity(row, column)) : 0;
      if (level === runLevel) continue;
      if (runLevel) commands.set(runLevel, `${commands.get(runLevel) ?? ""}M${runStart} ${row}H${column}v1H${runStart}z`);
      [runStart, runLevel] = [column, level];
    }
  }
  return Array.from(commands, ([level, d]) => createSvgElement("path",
    { d, class: level < 0 ? "cell negative" : "cell", "fill-opacity": Math.abs(level) / OPACITY_LEVELS }));
}

function createMatrix(map, getOpacity, addSelectable) {
  const columnCount = map.inputs.labels.length, rowCount = map.outputs.labels.length;
  const maxCount = Math.max(columnCount, rowCount), isMirrored = map.inputs.direction === "rtl";
  const maxCellSize = maxCount > 60 ? 14 : maxCount > 24 ? 19 : 26;
  const cellSize = Math.max(14, Math.min(maxCellSize, Math.floor((innerWidth - 130) / (columnCount || 1))));
  const columnLabels = map.inputs.labels.map(createLabel), rowLabels = map.outputs.labels.map(createLabel);
  const gridLines = columnLabels.map((_, column) => `M${column} 0V${rowCount}`).join("")
    + rowLabels.map((_, row) => `M0 ${row}H${columnCount}`).join("");
  const outline = createSvgElement("rect", { class: "outline" });
  const group = createSvgElement("g", isMirrored ? { transform: `matrix(-1 0 0 1 ${columnCount} 0)` } : {},
    ...createCellPaths(rowCount, columnCount, getOpacity),
    createSvgElement("path", { d: gridLines, class: "grid-lines", "stroke-width": 1 / cellSize }));
  for (const [column, row] of map.links) {
    group.append(createSvgElement("circle", { cx: column + .5, cy: row + .5, r: 2.5 / cellSize }));
  }
  group.append(outline);
  const cells = createSvgElement("svg", {
    class: "cells", width: columnCount * cellSize, height: rowCount * cellSize, viewBox: `0 0 ${columnCount} ${rowCount}`,
    role: "img", "aria-label": `${map.name}: ${rowCount} outputs by ${columnCount} inputs`,
  }, group);
  const element = createElement("div", isMirrored ? "matrix mirrored" : "matrix", createElement("div", "corner"),
    createElement("div", "columns", ...columnLabels), createElement("div", "rows", ...rowLabels), cells);
  element.style.setProperty("--cell-size", `${cellSize}px`);
  element.style.setProperty("--width", columnCount * cellSize + 180);
  element.style.setProperty("--height", rowCount * cellSize + 160);

  columnLabels.forEach((label, column) => addSelectable(label, () => ({ column })));
  rowLabels.forEach((label, row) => addSelectable(label, () => ({ row })));
  addSelectable(cells, ({ clientX, clientY }) => {
    const rect = cells.getBoundingClientRect();
    const column = Math.floor((isMirrored ? rect.right - clientX : clientX - rect.left) / cellSize);
    const row = Math.floor((clientY - rect.top) / cellSize);
    return column in columnLabels && row in rowLabels ? { row, column } : null;
  });
  function renderSelection(selection) {
    const { row, column } = selection ?? {};
    columnLabels.forEach((label, index) => label.classList.toggle("selected", index === column));
    rowLabels.forEach((label, index) => label.classList.toggle("selected", index === row));
    const attributes = {
      x: column ?? 0, y: row ?? 0, "stroke-width": 2 / cellSize,
      width: !selection ? 0 : column === undefined ? columnCount : 1, height: row === undefined ? rowCount : 1,
    };
    for (const [name, value] of Object.entries(attributes)) outline.setAttribute(name, value);
  }
  return { element, renderSelection, rowLabels, columnLabels };
}

// Returns the nodes of a sentence such as "chat: cat 80%, black 20% · probability 0.93".
function describeSelection(map, getOpacity, selection) {
  if (!selection) return [];
  const { row, column } = selection, isRow = row !== undefined;
  const entries = (isRow ? map.inputs : map.outputs).labels
    .map((label, index) => ({ label, index, opacity: isRow ? getOpacity(row, index) : getOpacity(index, column) }))
    .filter(({ index, opacity }) => isRow && column !== undefined ? index === column : Math.abs(opacity) >= MIN_LISTED_OPACITY)
    .sort((left, right) => Math.abs(right.opacity) - Math.abs(left.opacity)).slice(0, 4);
  return [
    createElement("bdi", "", isRow ? map.outputs.labels[row] : map.inputs.labels[column]),
    entries.length ? ": " : ": no weight above 5%",
    ...entries.flatMap(({ label, opacity }, rank) => [rank ? ", " : "", createElement("bdi", "", label), ` ${formatWeight(opacity)}`]),
    ...isRow ? formatValues(map, row).map(text => ` · ${text}`) : [],
  ];
}

function createMatrixView(map) {
  const getOpacity = decodeOpacities(map), readout = createElement("p", "readout"), element = createElement("div");
  const matrix = createMatrix(map, getOpacity, createSelection(element, selection => {
    matrix.renderSelection(selection);
    readout.replaceChildren(...describeSelection(map, getOpacity, selection));
  }));
  addArrowKeyNavigation([matrix.rowLabels, matrix.columnLabels]);
  element.append(createElement("div", "view", matrix.element), readout);
  return { element };
}

function createParallelTextView(map) {
  const getOpacity = decodeOpacities(map), element = createElement("div", "view");
  const input = createTextLine(map.inputs), output = createTextLine(map.outputs);
  const ribbons = createSvgElement("svg", { preserveAspectRatio: "none" }), readout = createElement("p", "readout");
  const lines = createElement("div", "lines", ribbons, input.line, output.line);
  const addSelectable = createSelection(element, renderSelection), matrix = createMatrix(map, getOpacity, addSelectable);
  let ribbonCells = [], currentSelection = null;

  function highlightRibbons() {
    const { row, column } = currentSelection ?? {};
    for (const cell of ribbonCells) {
      const isSelected = row === undefined ? cell.column === column : cell.row === row;
      cell.path.setAttribute("opacity", !currentSelection ? .75 * cell.weight : isSelected ? .25 + .75 * cell.weight : .22 * cell.weight);
    }
  }

  function renderSelection(selection) {
    const { row, column } = (currentSelection = selection) ?? {}, isColumn = selection && row === undefined;
    input.words.forEach((word, index) => {
      setOpacity(word, row === undefined ? 0 : getOpacity(row, index));
      word.classList.toggle("selected", index === column);
    });
    output.words.forEach((word, index) => {
      setOpacity(word, isColumn ? getOpacity(index, column) : 0);
      word.classList.toggle("selected", index === row);
    });
    matrix.renderSelection(selection);
    readout.replaceChildren(...describeSelection(map, getOpacity, selection));
    highlightRibbons();
  }

  // Ribbons join the lines only if neither wraps. `lines` then has the width of its content, so the
  // coordinates also hold in print.
  function updateLayout() {
    lines.classList.remove("wrapped");
    const frame = lines.getBoundingClientRect(), isWrapped = frame.width > element.clientWidth;
    const [inputRects, outputRects] = [input, output].map(({ words }) =>
      isWrapped ? [] : words.map(word => word.getBoundingClientRect()));
    lines.classList.toggle("wrapped", isWrapped);
    lines.style.setProperty("--width", isWrapped ? 1 : frame.width);
    ribbons.setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);
    ribbonCells = outputRects.flatMap((outputRect, row) => inputRects.flatMap((inputRect, column) => {
      const opacity = getOpacity(row, column), weight = opacity ** 2;
      if (Math.abs(opacity) < MIN_LISTED_OPACITY) return [];
      const [x1, x2] = [inputRect, outputRect].map(rect => rect.left + rect.width / 2 - frame.left);
      const y1 = inputRect.bottom - frame.top + 5, y2 = outputRect.top - frame.top - 5, middle = (y1 + y2) / 2;
      const d = `M${x1} ${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}`;
      const path = createSvgElement("path", { d, class: opacity < 0 ? "negative" : "", "stroke-width": 1 + 4 * weight });
      return [{ row, column, weight, path }];
    }));
    ribbons.replaceChildren(...ribbonCells.map(cell => cell.path));
    highlightRibbons();
  }

  input.words.forEach((word, column) => addSelectable(word, () => ({ column })));
  output.words.forEach((word, row) => addSelectable(word, () => ({ row })));
  addArrowKeyNavigation([input.words, output.words]);
  matrix.element.tabIndex = -1;  // the words give keyboard access to the same weights
  element.append(createElement("div", "parallel-text", lines, readout), matrix.element);
  return { element, updateLayout };
}
