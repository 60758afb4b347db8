// Keeps a page up to date by fetching it again. Every page also works without JavaScript.
//
// The page is patched, not replaced, so that focus, typed text and scrolling stay as they are.
// Cards follow stricter rules, in cards.js. What is above them is marked data-fixed, and is left
// alone while there are any, since a change in its height would move them.
import { addNewCards, fetchPage, hasCards, updateCards } from "./cards.js";

const main = document.querySelector("main");
const [offline, signedOut, paused] = ["#offline", "#signed-out", "#paused"].map((id) => document.querySelector(id));
const toggledByReader = new WeakSet();

// keyOf says which element of a fresh page stands for which of the shown one.
const keyOf = (element) => element.id || element.dataset.key || `${element.tagName} ${element.getAttribute("class")}`;

function patch(shown, fresh) {
  if (shown.id === "cards" || "fixed" in shown.dataset && hasCards() || shown.isEqualNode(fresh)) return;
  if (toggledByReader.has(shown)) fresh.toggleAttribute("open", shown.open);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  patchChildren(shown, fresh);
}

function patchChildren(shown, fresh) {
  const unmatched = new Map();
  for (const child of shown.children) unmatched.set(keyOf(child), [...unmatched.get(keyOf(child)) ?? [], child]);
  const wanted = [...fresh.childNodes].map((node) => {
    const match = node instanceof Element && unmatched.get(keyOf(node))?.shift();
    if (match) patch(match, node);
    return match || node;
  });
  const kept = new Set(wanted);
  for (const node of [...shown.childNodes]) if (!kept.has(node)) node.remove();
  let next = shown.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else shown.insertBefore(node, next);
  }
}

async function show(page) {
  document.querySelector("#waiting").textContent = page.querySelector("#waiting").textContent;
  // A page that got shorter would scroll, and so move the cards.
  if (hasCards()) main.style.minHeight = `${main.offsetHeight}px`;
  const fresh = page.querySelector("main");
  const selecting = !getSelection().isCollapsed;
  paused.hidden = !selecting || fresh.isEqualNode(main);
  if (!selecting) {
    const focused = document.activeElement;
    patchChildren(main, fresh);
    if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // its row changed places
  }
  addNewCards(page);
  await updateCards(page);
  if (!selecting) main.dataset.version = fresh.dataset.version;
}

async function refresh() {
  try {
    const { status, page } = await fetchPage(location.href, { headers: { "Toolgate-Version": main.dataset.version } });
    if (status === 200) await show(page);
    signedOut.hidden = status !== 401;
    offline.hidden = [200, 204, 401].includes(status);
  } catch {
    offline.hidden = false;
  }
}

async function keepRefreshing() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, main.dataset.refresh));
    if (!document.hidden) await refresh();
  }
}

if (main.dataset.refresh > 0) keepRefreshing();

// After Back, a browser shows what was last typed in the filters, beside the list of the earlier ones.
addEventListener("pageshow", (event) => event.persisted && document.querySelector(".filters")?.reset());

// Reloading the answer to a form must not send the form again, which would rotate a key twice.
if (document.querySelector("#secret")) history.replaceState(null, "", location.href);

document.addEventListener("selectionchange", () => {
  if (getSelection().isCollapsed) paused.hidden = true;
});

// Leaving the queue would lose the reasons that were typed.
document.addEventListener("submit", async (event) => {
  if (!event.target.closest("#approved")) return;
  event.preventDefault();
  await fetch(event.target.action, { method: "POST", body: new URLSearchParams(new FormData(event.target, event.submitter)) }).catch(() => {});
  refresh();
});

main.addEventListener("click", (event) => {
  const summary = event.target.closest("summary");
  if (summary) toggledByReader.add(summary.parentElement);
  if (event.target.id === "more") { // loading another page would lose the reasons that were typed
    event.preventDefault();
    history.replaceState(null, "", event.target.href);
    refresh();
  }
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("#search");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
