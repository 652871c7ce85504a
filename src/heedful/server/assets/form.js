// Submits the form, and shows the reply to the latest submission only.

const form = document.forms[0], imageInput = form.querySelector("input[type=file]");
const FIELD_READERS = {
  text: field => field.value,
  list: field => field.value.split("\n").filter(line => line.trim()),
  image: field => new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1]);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(field.files[0]);
  }),
};
let latestRequest = null;

async function fetchReply(signal) {
  const body = {};
  for (const field of form.querySelectorAll("[data-kind]")) body[field.name] = await FIELD_READERS[field.dataset.kind](field);
  return postRequest("card", body, signal);
}

function renderReply({ output = "", error, warning, report }) {
  Object.assign(form.querySelector("output"), { textContent: output, dir: "auto" });
  showAlert(error ?? warning);
  document.querySelector("main").replaceChildren();
  if (!report) return;
  renderReport(report);
  const outputAxis = report.cards[0].maps[0]?.outputs;
  if (outputAxis?.text) form.querySelector("output").dir = outputAxis.direction;
}

form.onsubmit = async event => {
  event.preventDefault();
  latestRequest?.abort();
  const { signal } = latestRequest = new AbortController();
  renderReply({ output: "…" });
  const reply = await fetchReply(signal).catch(error => ({ error: `${error}` }));
  if (!signal.aborted) renderReply(reply);
};

if (imageInput) {
  imageInput.onchange = () => form.requestSubmit();
  document.ondragover = event => event.preventDefault();
  document.ondrop = event => {
    event.preventDefault();
    imageInput.files = event.dataTransfer.files;
    form.requestSubmit();
  };
}
