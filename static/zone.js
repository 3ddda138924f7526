// Tells the server the viewer's time zone, and redraws once a page that was drawn without knowing it.
(() => {
  const cookie = `tz=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const has = (start) => document.cookie.split("; ").some((each) => each === start);
  if (has(cookie)) return;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  const page = document.documentElement.dataset;
  if (has(cookie) && "reloadable" in page && cookie !== `tz=${page.zone}`) location.reload();
})();
