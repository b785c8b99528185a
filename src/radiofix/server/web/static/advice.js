// What the map says about itself: the error to expect, where to stand next, and what is listed in the wrong spot.

import { SITE, get, pause } from "./api.js";
import { dot, pin } from "./map.js";
import { facts, h } from "./ui.js";
import { count, metres } from "./words.js";

/** Once the map has caught up with the last change, or when `isLatest` says that nobody waits for it any more. */
export async function currentAdvice(isLatest) {
  for (let wait_s = 0.5; ; wait_s = Math.min(wait_s * 1.5, 10)) {
    const advice = await get(`${SITE}/advice`);
    if (advice.current || !isLatest()) return advice;
    await pause(wait_s);
  }
}

export function drawNextSpots(map, advice) {
  const mark = ({ position }, at) => (position.floor ?? null) === map.floor && map.pointOf(position) && pin(map.pointOf(position), dot("numbered", at + 1));
  map.draw("next", (advice?.next_spots ?? []).map(mark));
}

/** `first` is the error that was expected when the page opened. */
export function expectation({ expected_error_m, next_spots }, first) {
  const [next, last] = [next_spots[0], next_spots.at(-1)];
  const floor = next?.position.floor ? `, on floor ${next.position.floor}` : "";
  return [
    facts({
      "Expected error": metres(expected_error_m),
      "At the start": first > expected_error_m && metres(first),
      [`After ${count(next_spots.length, "point")}`]: last && metres(last.expected_error_m),
    }),
    next && h("small", `Stand at 1 next${floor}, or as near as you can get, and tap where you are. The errors are estimates; a test walk measures them.`),
  ];
}
