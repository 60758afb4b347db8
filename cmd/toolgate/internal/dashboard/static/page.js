// Keeps a page up to date by fetching it again. Every page also works without this.
const main = document.querySelector("main");
const offline = document.querySelector("#offline");
const focusable = "a, summary, button, input, select, [tabindex]";
const toggled = new Set();
let drawn = main.innerHTML;

// Nothing moves while someone is typing, selecting, or about to decide a call.
function inUse() {
  const edited = [...main.querySelectorAll("input")].some((i) => i.value !== i.defaultValue && i.type !== "checkbox" || i.checked !== i.defaultChecked);
  return edited || main.querySelector("form:focus-within, .decide:hover") || !getSelection().isCollapsed;
}

function redraw(page) {
  const fresh = page.querySelector("main");
  document.querySelector("#waiting").textContent = page.querySelector("#waiting").textContent;
  if (inUse()) return;
  main.dataset.version = fresh.dataset.version;
  if (fresh.innerHTML === drawn) return;
  drawn = fresh.innerHTML;
  for (const id of toggled) page.getElementById(id)?.toggleAttribute("open", document.getElementById(id)?.open);
  const focused = document.activeElement;
  const step = focused.closest("details")?.id;
  main.replaceChildren(...fresh.childNodes);
  const again = step ? document.getElementById(step)?.querySelector("summary")
    : [...main.querySelectorAll(focusable)].find((e) => e.href && e.href === focused.href && !focused.isConnected);
  again?.focus({ preventScroll: true });
}

async function follow() {
  try {
    if (!document.hidden) {
      const response = await fetch(location.href, { headers: { "Toolgate-Version": main.dataset.version } });
      offline.hidden = response.ok;
      if (response.status === 200) redraw(new DOMParser().parseFromString(await response.text(), "text/html"));
    }
  } catch {
    offline.hidden = false;
  }
  setTimeout(follow, main.dataset.refresh);
}

if (main.dataset.refresh > 0) setTimeout(follow, main.dataset.refresh);

main.addEventListener("click", (event) => {
  const summary = event.target.closest("summary");
  if (summary) toggled.add(summary.parentElement.id);
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("#search");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});
