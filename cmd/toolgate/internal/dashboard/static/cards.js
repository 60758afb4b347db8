// Decides calls in place, and keeps their cards up to date.
//
// A click must reach the call that the person read. So a card is never moved, resized or removed,
// and new ones are added at the end. All that changes in a card is its report, whose height is
// fixed, and whether its buttons work. A card's data-state is new, waiting, sending, decided or
// final, in that order, and only a waiting card can be decided.
const list = document.querySelector("#cards");
const cards = () => [...list?.children ?? []];

// A card that appears where something else was ignores clicks for this long.
const newCardDelay = 1000;

export const hasCards = () => cards().length > 0;

export async function fetchPage(address, options) {
  const response = await fetch(address, options);
  return { status: response.status, page: new DOMParser().parseFromString(await response.text(), "text/html") };
}

function setState(card, state) {
  card.dataset.state = state;
  const off = state !== "waiting";
  for (const button of card.querySelectorAll(".decide button")) {
    button.ariaDisabled = off;
    button.disabled = off && button !== document.activeElement; // disabling it would drop the focus
  }
  card.querySelector("[name=reason]")?.toggleAttribute("readonly", off);
}

// showOutcome copies a fresh card's outcome, unless it is older than what the card shows.
function showOutcome(card, fresh) {
  if (fresh.dataset.state === "waiting" || card.dataset.state === "final") return;
  const outcome = card.querySelector(".outcome"), freshOutcome = fresh.querySelector(".outcome");
  if (!outcome.isEqualNode(freshOutcome)) outcome.replaceChildren(...freshOutcome.cloneNode(true).childNodes);
  setState(card, fresh.dataset.state);
}

export function addNewCards(page) {
  for (const fresh of page.querySelectorAll("#cards > *")) {
    if (document.getElementById(fresh.id)) continue;
    const card = list.appendChild(document.importNode(fresh, true));
    if (list.nextElementSibling && card.dataset.state === "waiting") {
      setState(card, "new");
      setTimeout(() => card.dataset.state === "new" && setState(card, "waiting"), newCardDelay);
    }
  }
}

// updateCards takes each card's outcome from a fresh page or, once it has left that, from its own.
export async function updateCards(page) {
  for (const card of cards()) {
    if (card.dataset.state === "final") continue;
    const source = page.getElementById(card.id) ? { page } : await fetchPage(card.dataset.address);
    const fresh = source.page.getElementById(card.id);
    if (fresh) {
      showOutcome(card, fresh);
    } else if (source.status === 404 || source.status === 409) {
      card.querySelector(".outcome").textContent = "The run was deleted.";
      setState(card, "final");
    }
  }
}

async function decide(card, form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const problem = card.querySelector(".problem");
  problem.textContent = "";
  card.querySelector(".report").focus({ preventScroll: true }); // where a repeated key does nothing
  setState(card, "sending");
  try {
    const { status, page } = await fetchPage(form.action, { method: "POST", body });
    const fresh = page.getElementById(card.id);
    if (fresh) showOutcome(card, fresh);
    if (status === 401) problem.textContent = "Nothing was decided, because you are signed out.";
    else if (status !== 200) problem.textContent = page.querySelector("#problem").textContent;
  } catch {
    problem.textContent = "The dashboard did not answer, so the decision may not have been recorded.";
  }
  if (card.dataset.state === "sending") setState(card, "waiting");
}

list?.addEventListener("submit", (event) => {
  event.preventDefault();
  const card = event.target.closest(".request");
  if (card.dataset.state === "waiting") decide(card, event.target, event.submitter);
});

// The first half of a double click may have been on the link that led to this page.
list?.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.matches(".decide button")) event.preventDefault();
});

list?.addEventListener("focusout", (event) => {
  if (event.target.ariaDisabled === "true") event.target.disabled = true;
});

// j and k go to the Approve button of the next and the previous call that waits, and r to its reason.
addEventListener("keydown", (event) => {
  if (!["j", "k", "r"].includes(event.key) || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "r") {
    event.preventDefault();
    return event.target.closest(".request")?.querySelector("[name=reason]")?.focus();
  }
  const ordered = event.key === "j" ? cards() : cards().reverse();
  const current = ordered.indexOf(event.target.closest(".request"));
  const card = ordered.slice(current + 1).find((card) => card.dataset.state === "waiting");
  card?.querySelector("[value=approve]")?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: "nearest" });
});
