const $ = (id) => document.getElementById(id);
const ROOT = location.pathname.replace(/\/?$/, "/");
const POLL_MS = 2000, PATIENCE_MS = 5000, ACTION_MS = 30000, PRESS_MS = 1500;
const STOPS = ["pause", "rollback", "kill"];
let answeredAt = 0; // when the figures on the page were asked for
let trouble = ""; // why the latest refresh failed
let turn = 0; // Only the latest refresh may draw.
let timer, pressedAt = 0;
let action = null; // that the dialog asks about

class Refusal extends Error {}

async function ask(path, body, patience = PATIENCE_MS) {
  const token = sessionStorage.token;
  const headers = {Authorization: `Bearer ${token}`, "Content-Type": "application/json"};
  const options = {headers, signal: AbortSignal.timeout(patience)};
  let response, text;
  try {
    response = await fetch(ROOT + path, body ? {...options, method: "POST", body: JSON.stringify(body)} : options);
    text = await response.text();
  } catch (error) {
    throw new Error(error.name == "TimeoutError" ? "The gateway is not answering." : "The gateway cannot be reached.");
  }
  if (response.ok && !response.redirected) return text;
  if (response.status == 401 && token == sessionStorage.token) {
    signOut(answeredAt ? "The admin token has changed. Sign in again." : "That is not the admin token.");
  }
  let error;
  try {
    error = JSON.parse(text).error;
  } catch {}
  if (error?.message) throw Object.assign(new Refusal(error.message), {param: error.param});
  throw new Error(`A proxy answered in the gateway's place, with HTTP ${response.status}.`);
}

// The server has escaped all that is drawn. Morphing keeps focus, scrolling and selections.
function draw(html) {
  const fresh = document.createElement("div");
  fresh.innerHTML = html;
  const alarms = fresh.querySelector(".alarms");
  alarms.remove();
  Idiomorph.morph($("alarms"), alarms.innerHTML, {morphStyle: "innerHTML"});
  Idiomorph.morph($("view"), fresh.innerHTML, {
    morphStyle: "innerHTML",
    callbacks: {
      beforeNodeMorphed: (old, now) => !(old.dataset?.pairs && old.id == now.id),
      beforeAttributeUpdated: (name) => name != "open",
    },
  });
  if (action && !action.isSent && !$(action.id)) {
    $("refusal").textContent = "The rollout has changed since you pressed this. Close this, and look again.";
    $("go").disabled = true;
  }
}

async function refresh() {
  const own = ++turn, askedAt = Date.now();
  clearTimeout(timer);
  if (!sessionStorage.token) return;
  try {
    const html = await ask("view");
    // Nothing moves from under a button that is being pressed.
    while (Date.now() < pressedAt + PRESS_MS) await new Promise((done) => setTimeout(done, 50));
    if (own != turn) return;
    draw(html);
    [answeredAt, trouble] = [askedAt, ""];
  } catch (error) {
    if (own != turn) return;
    trouble = error.message;
  }
  showAge();
  timer = setTimeout(refresh, POLL_MS);
}

function showAge() {
  const isIn = Boolean(sessionStorage.token);
  [$("login").hidden, $("leave").hidden] = [isIn, !isIn];
  if (!isIn) return;
  const age = Date.now() - answeredAt, at = `${new Date(answeredAt).toISOString().slice(11, 19)} UTC`;
  const isOld = Boolean(trouble) || (answeredAt > 0 && age > POLL_MS + PATIENCE_MS);
  const since = answeredAt ? ` These figures are from ${at}, and are not live.` : "";
  const problem = isOld ? `${trouble || "The gateway is not answering."}${since}` : "";
  if ($("problem").textContent != problem) $("problem").textContent = problem;
  $("clock").textContent = !answeredAt ? "" : isOld ? "out of date" : `live · ${at}`;
  document.body.classList.toggle("old", isOld);
  document.title = isOld ? "Out of date · modelvouch" : "modelvouch";
}

function signOut(problem) {
  sessionStorage.removeItem("token");
  [answeredAt, trouble, turn] = [0, "", turn + 1];
  for (const id of ["view", "alarms", "clock"]) $(id).replaceChildren();
  $("problem").textContent = problem;
  $("dialog").close();
  document.body.classList.remove("old");
  document.title = "modelvouch";
  showAge();
  $("token").focus();
}

function openDialog(button) {
  action = {...button.dataset, id: button.id, says: STOPS.includes(button.dataset.verb) ? "reason" : ""};
  $("question").textContent = action.question;
  $("effect").textContent = action.effect;
  $("go").textContent = button.textContent.replace("…", "");
  $("asked").textContent = "Why? This is logged, and may be left empty.";
  $("refusal").textContent = $("reason").value = "";
  $("go").disabled = $("reason").required = false;
  $("why").hidden = !action.says;
  $("dialog").showModal();
  $(action.says ? "reason" : "cancel").focus();
}

async function send() {
  const sent = action, {verb, name, state, plan, says} = sent;
  const body = {state, plan, ...(says && {[says]: $("reason").value})};
  $("go").disabled = sent.isSent = true;
  $("refusal").textContent = "";
  try {
    await ask(`rollout/${verb}?${new URLSearchParams({name})}`, body, ACTION_MS);
    if (action == sent) $("dialog").close();
  } catch (error) {
    if (action == sent) refuse(error);
    else if (sessionStorage.token && !action) {
      action = sent; // It was closed while it waited, and the failure must still be seen.
      $("dialog").showModal();
      refuse(error);
    }
  }
  refresh();
}

function refuse(error) {
  const doubt = error instanceof Refusal ? "" : " It may still have been done: look before you try again.";
  $("refusal").textContent = error.message.replace("--override REASON", "a reason") + doubt;
  if (error.param != "override") return;
  Object.assign(action, {says: "override", isSent: false});
  $("asked").textContent = "Your reason to go on anyway. This is logged.";
  $("go").textContent = "Go on anyway";
  $("why").hidden = $("go").disabled = false;
  $("reason").required = true;
  $("reason").focus();
}

async function showPairs(box, wanted) {
  const own = (box.turn = (box.turn ?? 0) + 1), focused = box.contains(document.activeElement) && document.activeElement.name;
  const [held, problem] = [box.querySelector(".held"), box.querySelector(".note")];
  try {
    const html = await ask(`pairs?${new URLSearchParams({id: box.dataset.pairs, ...wanted})}`);
    if (own != box.turn) return;
    [held.innerHTML, problem.textContent] = [html, ""];
    if (focused) held.querySelector(`[name=${focused}]:enabled`)?.focus({preventScroll: true});
    if (box.getBoundingClientRect().top < 0) box.scrollIntoView();
  } catch (error) {
    if (own == box.turn) problem.textContent = `The pairs could not be read. ${error.message}`;
  }
}

$("login").onsubmit = (event) => {
  event.preventDefault();
  const token = $("token").value.trim();
  $("token").value = "";
  if (!/^[!-~]+$/.test(token)) return signOut("That is not the admin token: it has a space, or an invisible or non-ASCII character. Copy it again.");
  sessionStorage.token = token;
  showAge();
  refresh();
};
$("leave").onclick = () => signOut("");
$("cancel").onclick = () => $("dialog").close();
$("dialog").onclose = () => $("dialog").open || (action = null);
$("confirm").onsubmit = (event) => {
  event.preventDefault();
  if (!$("go").disabled) send();
};
$("view").onclick = ({target}) => {
  const box = target.closest("[data-pairs]");
  if (target.dataset.verb) openDialog(target);
  else if (target.dataset.wanted) showPairs(box, JSON.parse(target.dataset.wanted));
};
$("view").onchange = ({target}) => showPairs(target.closest("[data-pairs]"), {gate: target.value});
$("view").addEventListener("toggle", ({target}) => target.dataset.pairs && target.open && showPairs(target, {}), true);
// The second half of a double click lands on whatever the first one has put there.
addEventListener("click", (event) => {
  if (event.detail < 2 || !event.target.closest("dialog button, [data-verb]")) return;
  event.preventDefault();
  event.stopPropagation();
}, true);
addEventListener("pointerdown", () => (pressedAt = Date.now()));
for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (pressedAt = 0));
document.onvisibilitychange = () => document.hidden || (showAge(), refresh());
setInterval(showAge, 500);
showAge();
refresh();
