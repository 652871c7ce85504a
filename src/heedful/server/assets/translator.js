// The translator: each line of the source is a segment, which is translated as the user types.

const TYPING_DELAY_MILLISECONDS = 300;
const ORIGIN_LABELS = { memory: "memory", untranslated: "untranslated" };
const [directionSelect, sourceInput, translationPane, segmentSection, matchList, correctionForm, fileInput, documentList, copyButton] =
  ["direction", "source", "translation", "segment", "matches", "correction", "file", "documents", "copy"].map(id => document.getElementById(id));
let segments = [], selectedSegment = null, typingTimer = null;
let translationRequest = null, evidenceRequest = null;

function getLanguagePair() {
  return { ...directionSelect.selectedOptions[0].dataset };
}

function createAutoDirectionElement(tag, text) {
  return createTextElement(tag, { text, direction: "auto" });
}

function clearSelection() {
  evidenceRequest?.abort();
  selectedSegment?.element.setAttribute("aria-pressed", false);
  selectedSegment = null;
  segmentSection.hidden = true;
  matchList.replaceChildren();
  document.querySelector("main").replaceChildren();
}

function createMatchElement({ source, target, score }) {
  const heading = createElement("small", "", `Memory match, ${Math.floor(100 * score)}%`);
  return createElement("div", "match", heading, createAutoDirectionElement("p", source), createAutoDirectionElement("p", target));
}

async function selectSegment(segment) {
  clearSelection();
  selectedSegment = segment;
  segment.element.setAttribute("aria-pressed", true);
  segmentSection.hidden = false;
  if (correctionForm) {
    correctionForm.elements.s.value = segment.output.trim();
    correctionForm.querySelector("[role=status]").textContent = "";
  }
  const { signal } = evidenceRequest = new AbortController();
  const { error, warning, report, matches = [] } = await postRequest(`card?${new URLSearchParams(segment.pair)}`, { text: segment.source }, signal);
  if (signal.aborted) return;
  showAlert(error ?? warning);
  const exactMatches = [{ source: segment.source, target: segment.output, score: 1 }];
  matchList.replaceChildren(...(segment.origin === "memory" ? exactMatches : matches).map(createMatchElement));
  if (!report) return;
  Object.assign(report.cards[0], { candidates: [], candidateCount: 0 });  // shown as matches
  report.legend = report.legend.filter(([term]) => term !== "source → translation");
  renderReport(report);
  document.querySelector(".legend details")?.removeAttribute("open");
}

function createSegment(source, output, origin, pair) {
  const element = createAutoDirectionElement("div", output), segment = { source, output, origin, pair, element };
  if (!source.trim()) return segment;
  Object.assign(element, { role: "button", tabIndex: 0, ariaPressed: false, onclick: () => selectSegment(segment) });
  element.onkeydown = event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    element.click();
  };
  if (origin in ORIGIN_LABELS) element.dataset.label = ORIGIN_LABELS[origin];
  return segment;
}

// Shows the reply to the latest text only, and selects the line at `lineIndex`, or the first one.
async function translateSource(lineIndex = sourceInput.value.slice(0, sourceInput.selectionStart).split("\n").length - 1) {
  clearTimeout(typingTimer);
  translationRequest?.abort();
  const { signal } = translationRequest = new AbortController();
  const lines = sourceInput.value ? sourceInput.value.split("\n") : [], pair = getLanguagePair();
  translationPane.ariaBusy = true;
  const { error, translatedText = [], origin } = await postRequest("translate", { q: lines, ...pair }, signal);
  if (signal.aborted) return;
  clearSelection();
  showAlert(error);
  segments = translatedText.map((output, index) => createSegment(lines[index], output, origin[index], pair));
  translationPane.replaceChildren(...segments.map(segment => segment.element));
  translationPane.ariaBusy = false;
  copyButton.disabled = !segments.length;
  const segment = [segments[lineIndex], ...segments].find(candidate => candidate?.source.trim());
  if (segment) await selectSegment(segment);
}

async function confirmCorrection(event) {
  event.preventDefault();
  const segment = selectedSegment, fields = Object.fromEntries(new FormData(correctionForm));
  const { error } = await postRequest("suggest", { ...fields, s: fields.s.trim(), q: segment.source.trim(), ...segment.pair });
  showAlert(error);
  if (error) return;
  await translateSource(segments.indexOf(selectedSegment));
  correctionForm.querySelector("[role=status]").textContent = "Saved in the memory.";
}

async function translateDocument(file) {
  const item = createElement("li", "", `Translating ${file.name}…`), body = new FormData();
  documentList.append(item);
  for (const [name, value] of Object.entries({ ...getLanguagePair(), file })) body.append(name, value);
  const { error, path, segments: counts } = await postRequest("translate_file", body);
  if (error) {
    item.textContent = error.includes(file.name) ? error : `${file.name}: ${error}`;
    return;
  }
  const name = decodeURIComponent(path.split("/").at(-1));
  const link = Object.assign(createElement("a", "", `Download ${name}`), { href: path, download: name });
  const summary = `${counts.from_memory} from the memory, ${counts.drafted} drafted, ${counts.untranslated} left untranslated`;
  item.replaceChildren(link, " ", createElement("small", "", `Segments: ${summary}. The link works for ten minutes.`));
}

sourceInput.oninput = () => {
  clearTimeout(typingTimer);
  translationPane.ariaBusy = true;
  typingTimer = setTimeout(translateSource, TYPING_DELAY_MILLISECONDS);
};
directionSelect.onchange = () => translateSource();
copyButton.onclick = () => {
  // navigator.clipboard does not exist on a plain HTTP address other than localhost.
  document.addEventListener("copy", event => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", segments.map(segment => segment.output).join("\n"));
  }, { once: true });
  document.execCommand("copy");
};
if (correctionForm) {
  correctionForm.onsubmit = confirmCorrection;
  correctionForm.onkeydown = event => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) correctionForm.requestSubmit();
  };
}
document.getElementById("choose-file").onclick = () => fileInput.click();
fileInput.onchange = () => {
  [...fileInput.files].forEach(translateDocument);
  fileInput.value = "";
};
document.ondragover = event => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = event => {
  document.body.classList.remove("dragging");
  if (event.dataTransfer.files.length) event.preventDefault();
  [...event.dataTransfer.files].forEach(translateDocument);
};
