const [problem, login, token, view] = ["problem", "login", "token", "view"].map((id) => document.getElementById(id));
const root = location.pathname.replace(/\/?$/, "/");
let shown = "";
let isStale = false;

async function ask(path, body) {
  const headers = {Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json"};
  const response = await fetch(root + path, body ? {method: "POST", headers, body: JSON.stringify(body)} : {headers});
  if (response.status == 401) sessionStorage.removeItem("token");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response.text();
}

async function refresh() {
  try {
    const page = sessionStorage.token ? await ask("view") : "";
    // The server has escaped it. It is left alone while text is selected.
    if (page != shown && !String(getSelection())) view.innerHTML = shown = page;
    if (isStale) problem.textContent = "";
    isStale = false;
  } catch (error) {
    isStale = Boolean(sessionStorage.token);
    problem.textContent = isStale ? `This page is out of date. ${error.message}` : "That is not the admin token.";
  }
  login.hidden = Boolean(sessionStorage.token);
}

async function act(name, says, stage) {
  const body = name == "approve" ? {stage} : {};
  if (says == "reason" && (body.reason = prompt(`Why ${name}? This is logged.`)) === null) return;
  try {
    await ask(`rollout/${name}`, body);
  } catch (error) {
    if (!error.message.includes("--override")) throw error;
    body.override = prompt(`${error.message}\n\nReason for the override:`);
    if (!body.override) throw error;
    await ask(`rollout/${name}`, body);
  }
}

login.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = token.value.trim();
  token.value = problem.textContent = "";
  refresh();
};
view.onclick = async ({target}) => {
  if (!target.dataset.says) return;
  problem.textContent = "";
  await act(target.value, target.dataset.says, Number(target.parentNode.dataset.stage)).catch((error) => {
    problem.textContent = error.message;
  });
  refresh();
};
refresh();
setInterval(refresh, 2000);
