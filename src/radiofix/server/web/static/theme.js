// Runs before the first paint, so that a dark page never flashes white.
const { dataset, classList } = document.documentElement;
dataset.theme = localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

// A page is shown once its scripts have run. Until then its buttons would do nothing, and its forms the wrong thing.
classList.add("starting");
addEventListener("DOMContentLoaded", () => {
  classList.remove("starting");
  document.querySelector("[autofocus]")?.focus();
});
