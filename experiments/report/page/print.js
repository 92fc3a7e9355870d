// Paper cannot unfold anything. A prompt stays folded, since it repeats the rest.

addEventListener("beforeprint", () => {
  const closed = [...document.querySelectorAll("details:not([open]):not(.prompt)")];
  for (const details of closed) {
    details.open = true;
    details.dispatchEvent(new Event("toggle"));
  }
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
