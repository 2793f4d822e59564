// Runs before the first paint, to prevent a flash of the wrong theme.
document.documentElement.classList.add("js");
// The admin shares this key, and stores "auto" in it.
if (["light", "dark"].includes(localStorage.theme)) document.documentElement.dataset.theme = localStorage.theme;
