// Shortcuts, selecting text to redact, and guarding decisions. Every page also works without this file.
"use strict";

const review = document.getElementById("review");

// Reloading must not post a form again, nor repeat a receipt.
history.replaceState(null, "", location.pathname + location.search.replace(/^\?after=\w+$/, ""));
listenForShortcuts();
followQueue(document.getElementById("queue"));
if (review) {
  guardDecisions([...review.querySelectorAll(".deliberate")]);
  markSelections(document.getElementById("call"), review.elements);
  keepPlaceAndTyping(review.elements);
  pointBelow(review.querySelector(".fields"), review.querySelector(".actions"));
}

function listenForShortcuts() {
  let aimedAt = null;
  document.addEventListener("keydown", (event) => {
    // A shortcut only aims at a button. Enter presses it, and any other key, such as Space, lets go.
    if (!["Enter", "Tab"].includes(event.key)) aimedAt?.blur();
    aimedAt = event.key === "Enter" ? aimedAt : null;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "Escape") return document.activeElement.blur();
    if (event.target.matches("input, textarea, select")) return;
    const target = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === event.key);
    if (!target) return;
    event.preventDefault();
    if (target.matches("a")) return target.click();
    if (target.matches("button")) aimedAt = target;
    target.focus({ preventScroll: true });
  });
}

// The next call's buttons appear under the finger that decided the last one. They work once the call has been on the
// screen for longer than a double click takes, and every press before that starts the pause again.
function guardDecisions(buttons) {
  const PAUSE_MS = 700;
  const setPaused = (isPaused) => buttons.forEach((button) => (button.ariaDisabled = String(isPaused)));
  let frame, timer, isSent = false;
  const pause = () => {
    cancelAnimationFrame(frame);
    clearTimeout(timer);
    setPaused(true);
    // A tab in the background draws no frames.
    frame = requestAnimationFrame(() => (timer = setTimeout(setPaused, PAUSE_MS, false)));
  };
  for (const button of buttons) {
    // A click leaves no focus behind, for a later Space to press.
    button.addEventListener("mousedown", (event) => event.preventDefault());
    button.addEventListener("keydown", (event) => event.repeat && event.key !== "Tab" && event.preventDefault());
    button.addEventListener("click", (event) => {
      if (button.ariaDisabled === "true" || event.detail > 1) event.preventDefault();
      else isSent = true;
      document.getElementById("too-soon").hidden = isSent;
      pause();
    });
  }
  document.addEventListener("visibilitychange", pause);
  pause();
}

function markSelections(call, { text, within }) {
  text.addEventListener("input", () => (within.value = ""));
  document.addEventListener("selectionchange", () => {
    const selection = getSelection();
    if (selection.isCollapsed || !call.contains(selection.anchorNode) || !call.contains(selection.focusNode)) return;
    const range = selection.getRangeAt(0);
    const copy = range.cloneContents();
    for (const code of copy.querySelectorAll(".code")) {
      const hex = /^U\+([0-9A-F]{4,6})$/.exec(code.textContent);
      code.replaceWith(hex ? String.fromCodePoint(parseInt(hex[1], 16)) : "");
    }
    const selected = copy.textContent.replace(/[\r\n]+/g, " ");
    // The rest of the word, less the letter of an escape such as JSON's \n.
    const [before] = /(?<!\\)[\p{L}\p{M}\p{N}]*$/u.exec(range.startContainer.data?.slice(0, range.startOffset).slice(-60) ?? "") ?? [""];
    const [after] = /^[\p{L}\p{M}\p{N}]{0,60}/u.exec(range.endContainer.data?.slice(range.endOffset) ?? "");
    text.value = selected.trim();
    within.value = before + selected + after;
  });
}

// A note can name someone, and a browser writes its storage to disk. So the service keeps it, encrypted with its call.
function keepPlaceAndTyping({ note, text, scroll }) {
  if (scroll.value) scrollTo(0, Number(scroll.value));
  review.addEventListener("formdata", ({ formData }) => formData.set("scroll", Math.round(scrollY)));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (![note, text].some((box) => box.value || box.defaultValue)) return;
    event.preventDefault();
    const leave = ({ formData }) => (formData.set("action", "leave"), formData.set("then", link.pathname + link.search));
    review.addEventListener("formdata", leave, { once: true });
    review.submit();
  });
}

// The decision is always in reach, so the reviewer is told when the buttons cover a part of the call.
function pointBelow(fields, actions) {
  const look = () => actions.classList.toggle("covers", fields.getBoundingClientRect().bottom > actions.getBoundingClientRect().top + 8);
  addEventListener("scroll", look);
  addEventListener("resize", look);
  new ResizeObserver(look).observe(actions);
}

function followQueue(queue) {
  if (!queue) return;
  const showOpenCall = () => {
    const open = queue.querySelector("[aria-current], .next") ?? queue.lastElementChild;
    if (open) queue.scrollTop = open.offsetTop - queue.clientHeight / 3;
  };
  queue.addEventListener("toggle", showOpenCall);
  showOpenCall();

  const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const loadedAt = Date.now();
  setInterval(() => {
    for (const clock of document.querySelectorAll("[data-seconds]")) {
      const seconds = clock.dataset.seconds - Math.round((Date.now() - loadedAt) / 1000);
      const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
      clock.textContent = unit ? `${Math.floor(seconds / size)} ${unit} left` : "time is up";
    }
  }, 1000);
}
