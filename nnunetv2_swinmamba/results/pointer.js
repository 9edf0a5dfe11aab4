// Shows the mask's row and column under the pointer. Each picture is fitted into the middle of a square.
const label = document.getElementById("pointer");
addEventListener("pointermove", (event) => {
  const { rows, columns } = event.target.dataset ?? {};
  label.hidden = true;
  if (!rows) return;
  const box = event.target.getBoundingClientRect();
  const zoom = Math.min(box.height / rows, box.width / columns);
  const row = Math.floor(rows / 2 + (event.clientY - box.top - box.height / 2) / zoom);
  const column = Math.floor(columns / 2 + (event.clientX - box.left - box.width / 2) / zoom);
  label.hidden = row < 0 || row >= rows || column < 0 || column >= columns;
  label.textContent = `row ${row}, column ${column}`;
  label.style.top = `${event.clientY + 20}px`;
  label.style.left = `${Math.min(event.clientX + 12, innerWidth - label.offsetWidth - 20)}px`;
});
