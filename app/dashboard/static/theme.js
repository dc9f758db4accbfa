// Light or dark: the device's choice until the reader makes one. It runs before the first paint.
{
  const device = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;

  const apply = () => {
    root.dataset.theme = localStorage.getItem("theme") ?? (device.matches ? "dark" : "light");
    document.dispatchEvent(new Event("themed"));
  };

  apply();
  device.addEventListener("change", apply);
  document.addEventListener("click", (event) => {
    if (event.target.id !== "theme") return;
    const dark = root.dataset.theme !== "dark";
    if (dark === device.matches) localStorage.removeItem("theme");
    else localStorage.setItem("theme", dark ? "dark" : "light");
    apply();
  });
}
