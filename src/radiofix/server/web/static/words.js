// Numbers, times and codes as people read them.

const NONE = "–";
const SOURCES = { wifi: "Wi-Fi", ble: "Bluetooth", cell: "Cell", gnss: "GNSS", fused: "Fused" };
const REASONS = {
  not_scanned: "No radio was scanned",
  nothing_heard: "Nothing was heard",
  stale_gnss: "The satellite fix is too old",
  unknown_transmitters: "The transmitters are not in the map",
  stale_readings: "The readings are too old",
  too_few_transmitters: "Too few known transmitters",
  outside_survey: "Unlike any surveyed spot",
  ambiguous_site: "Several sites fit alike",
};

export const number = (value, digits = 0) =>
  value == null ? NONE : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const metres = (value) => (value == null ? NONE : `${number(value, value < 100 ? 1 : 0)} m`);
export function percent(share) {
  if (share == null) return NONE;
  // Only all reads 100%, and only none 0%.
  const shown = share > 0 && share < 1 ? Math.min(Math.max(share * 100, 0.1), 99.9) : share * 100;
  return `${+shown.toFixed(1)}%`;
}
export const sentence = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
export const source = (code) => SOURCES[code] ?? code;
export const reason = (code) => REASONS[code] ?? sentence(code);
export const frame = (code) => ({ local: "Local metres", wgs84: "Latitude and longitude", places: "Places only" })[code];

const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
export const date = (time) => (time ? DATES.format(new Date(time)) : NONE);

const HOURS = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", hour: "numeric" });
export const hour = (time) => HOURS.format(new Date(time));

const INSTANTS = new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit" });
export const instant = (time) => INSTANTS.format(new Date(time));

export function duration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 60) return `${Math.round(seconds)} s`;
  return [minutes >= 60 && `${number(Math.floor(minutes / 60))} h`, minutes % 60 && `${minutes % 60} min`].filter(Boolean).join(" ");
}

export function age(seconds) {
  if (seconds < 2) return "just now";
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]].find(([size]) => seconds >= size);
  return `${Math.floor(seconds / size)} ${unit} ago`;
}

const degrees = ({ lat, lon }) => `${lat.toFixed(6)}, ${lon.toFixed(6)}`;

export function coordinates(position) {
  const { x_m, y_m, lat } = position;
  if (x_m != null) return `${number(x_m, 1)}, ${number(y_m, 1)} m`;
  return lat == null ? NONE : degrees(position);
}

export function whereabouts(position) {
  const labels = [position.place, position.floor && `floor ${position.floor}`].filter(Boolean);
  return labels.join(", ") || coordinates(position);
}

/** The rows that describe a fix. */
export const ofFix = ({ position, radius_m, place_probability, source: code }) => ({
  "95% radius": radius_m && metres(radius_m),
  Building: position.building,
  Floor: position.floor,
  Source: source(code),
  Place: position.place && `${position.place}${place_probability ? ` (${Math.round(place_probability * 100)}%)` : ""}`,
  Position: position.x_m != null && coordinates(position),
  "Lat, lon": position.lat != null && degrees(position),
});

/** Each state of a transmitter: its tone, and what it means. */
export const STATES = {
  trusted: ["good", "It fits the map."],
  suspect: ["warn", "Evidence against it is gathering."],
  moved: ["bad", "It stands elsewhere, and is left out of fixes."],
  relearning: ["warn", "Its new pattern is on trial."],
  gone: ["bad", "It is not heard where it should be."],
  new: ["info", "The survey never heard it."],
  mobile: ["", "It moves about, and is left out of fixes."],
  ignored: ["", "It is left out by an operator or a list."],
};
