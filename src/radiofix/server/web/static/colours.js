// Colour scales for heat maps.

// Stops of viridis and plasma. Both rise steadily in lightness, so they read without colour vision.
export const VIRIDIS = ["#440154", "#3b528b", "#21918c", "#5ec962", "#fde725"];
export const PLASMA_REVERSED = ["#f0f921", "#f89540", "#cc4778", "#7e03a8", "#0d0887"];

export function colourOf(stops, share) {
  const along = Math.min(Math.max(share, 0), 1) * (stops.length - 1);
  const at = Math.min(Math.floor(along), stops.length - 2);
  const channel = (stop, start) => parseInt(stop.slice(start, start + 2), 16);
  return `rgb(${[1, 3, 5].map((start) => Math.round(channel(stops[at], start) * (at + 1 - along) + channel(stops[at + 1], start) * (along - at)))})`;
}
