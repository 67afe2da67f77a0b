// Shortcuts, and selecting text to redact. Every page also works without this file.
"use strict";

const call = document.getElementById("call");
const marked = document.querySelector("input[name=text]");

// Reloading must not post a form again.
history.replaceState(null, "", location.pathname + location.search.replace(/^\?done=\w+$/, ""));
document.querySelector("#queue [aria-current]")?.scrollIntoView({ block: "nearest" });

if (call && marked) {
  document.addEventListener("selectionchange", () => {
    const selection = getSelection();
    if (selection.isCollapsed || !call.contains(selection.anchorNode) || !call.contains(selection.focusNode)) return;
    const copy = selection.getRangeAt(0).cloneContents();
    for (const code of copy.querySelectorAll(".code")) {
      const hex = /^U\+([0-9A-F]{4,6})$/.exec(code.textContent);
      code.replaceWith(hex ? String.fromCodePoint(parseInt(hex[1], 16)) : "");
    }
    marked.value = copy.textContent.replace(/[\r\n]+/g, " ").trim();
  });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.target.matches("input, textarea, select")) return;
  const open = document.querySelector("#queue [aria-current]");
  const neighbour = { j: open?.nextElementSibling, k: open?.previousElementSibling }[event.key];
  // A shortcut only moves the focus, so that a stray key decides nothing.
  const target = [...document.querySelectorAll("[data-key]")].find((element) => element.dataset.key === event.key);
  if (neighbour || target) event.preventDefault();
  neighbour?.click();
  target?.focus();
});
