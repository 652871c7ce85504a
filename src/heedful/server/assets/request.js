// Returns the JSON reply to a POST of an object or of FormData. Any failure gives `{ error }`.
async function postRequest(path, body, signal) {
  // Behind a proxy, the custom header proves to the server that the request is same-origin.
  const headers = { "X-Requested-With": "heedful" };
  if (!(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  try {
    const response = await fetch(path, { method: "POST", headers, body, signal });
    return await response.json().catch(() => ({ error: `HTTP ${response.status} ${response.statusText}` }));  // a proxy's error page
  } catch (error) {
    return { error: `${error}` };
  }
}

function showAlert(message = "") {
  Object.assign(document.querySelector("[role=alert]"), { textContent: message, hidden: !message });
}

