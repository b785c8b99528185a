// A site on a Leaflet map, one floor at a time. Points are [east, north] in the site's frame: metres or degrees.

import { path } from "./api.js";
import { fill, h } from "./ui.js";

const { L } = window;
const { tiles, attribution } = document.body.dataset;
const PADDING = { padding: [28, 28], animate: false };
const NO_TILES = "The street map is missing: its tile server refused, or cannot be reached. Zoom out, or have an administrator check Map tiles.";

/** A layout for positions that belong to no site. */
export const GLOBE = { frame: "wgs84", levels: [], plans: [], outlines: [], control_points: [] };
export const hasTiles = Boolean(tiles);

const latLng = ([east, north]) => L.latLng(north, east);
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const middle = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);

/** Until it has a scale, a plan is shown 50 m wide. */
export const placementOf = (plan) => plan.placement ?? { x_m: 0, y_m: 0, width_m: 50, rotation_deg: 0 };

/** Between degrees and metres east and north of a placement's `lat` and `lon`. Without those, points stay as they are. */
export function planeOf({ lat, lon }) {
  if (lat == null) return { toMetres: (point) => point, fromMetres: (point) => point };
  // The radii of curvature of WGS 84, across and along the meridian.
  const [radians, e2] = [Math.PI / 180, 6.69437999014e-3];
  const w = 1 - e2 * Math.sin(lat * radians) ** 2;
  const [wide, tall] = [Math.cos(lat * radians) / w ** 0.5, (1 - e2) / w ** 1.5].map((each) => each * 6378137 * radians);
  return { toMetres: ([east, north]) => [(east - lon) * wide, (north - lat) * tall], fromMetres: ([x, y]) => [lon + x / wide, lat + y / tall] };
}

/** Bottom left, bottom right, top right, top left. */
export function cornersOf(plan) {
  const { x_m, y_m, width_m, rotation_deg } = placementOf(plan);
  const [cos, sin] = [Math.cos, Math.sin].map((f) => width_m * f((rotation_deg * Math.PI) / 180));
  const tall = plan.height_px / plan.width_px;
  return [[0, 0], [1, 0], [1, tall], [0, tall]].map(([u, v]) => [x_m + u * cos - v * sin, y_m + u * sin + v * cos]).map(planeOf(placementOf(plan)).fromMetres);
}

/** Leaflet's own overlay cannot be turned. */
const PlanOverlay = L.ImageOverlay.extend({
  _reset() {
    this._place(this._map.getZoom(), this._map.getPixelOrigin());
  },
  _animateZoom({ zoom, center }) {
    this._place(zoom, this._map._getNewPixelOrigin(center, zoom));
  },
  _place(zoom, origin) {
    const { plan } = this.options;
    const [a, b, , top] = cornersOf(plan).map((corner) => this._map.project(latLng(corner), zoom).subtract(origin));
    const [right, down] = [b.subtract(a).divideBy(plan.width_px), a.subtract(top).divideBy(plan.height_px)];
    this._image.style.transform = `matrix(${[right.x, right.y, down.x, down.y, top.x, top.y]})`;
  },
});

/** A marker made of elements, with its middle on the point. */
export function pin(point, ...children) {
  const html = h("div.pin", children);
  return L.marker(latLng(point), { icon: L.divIcon({ html, className: "", iconSize: [0, 0] }), interactive: false, keyboard: false });
}
export const dot = (kind = "", text = "") => h(`span.dot.${kind}`, text);
export const tag = (text) => h("span.tag", text);

const style = (tone, more) => ({ className: `shape tone-${tone}`, weight: 2, interactive: false, ...more });
export const line = (points, tone, more) => L.polyline(points.map(latLng), style(tone, more));
export const polygon = (points, tone, more) => L.polygon(points.map(latLng), style(tone, { fillOpacity: 0.1, ...more }));
export const circle = (point, radius_m, tone) => L.circle(latLng(point), style(tone, { radius: radius_m, weight: 1, fillOpacity: 0.14 }));

export function arrow(from, to, tone) {
  const head = h(`span.head.tone-${tone}`, { style: { rotate: `${Math.atan2(from[1] - to[1], to[0] - from[0])}rad` } });
  return [line([from, to], tone, { weight: 3 }), pin(from, dot(`ring.tone-${tone}`)), pin(to, head)];
}

export class SiteMap {
  /** Called whenever the floor or the layout changes. */
  onFloor = () => {};
  /** The plans to show, if not those of the floor. */
  only = null;
  floor = null;
  #groups = new Map();
  #fitted = false;

  /** A `still` map stays on one floor. A `faded` one gives way to its marks. `grounds` are taken into the first view. */
  constructor(stage, { still = false, faded = false, grounds = false } = {}) {
    this.stage = stage;
    Object.assign(this, { still, faded, grounds });
    this.floors = h("div.overlay.floors", { role: "group", "aria-label": "Floor" });
    this.hintBox = h("p.overlay.hint", { role: "status" });
    this.blank = h("div.overlay.blank");
    this.legend = h("div.overlay.legend");
    this.trouble = h("p.overlay.trouble", { role: "status" });
    stage.append(this.floors, this.hintBox, this.blank, this.legend, this.trouble);
    for (const type of ["keyup", "pointerdown"]) stage.addEventListener(type, () => stage.classList.toggle("keyed", type === "keyup"));
    new ResizeObserver(() => this.leaflet?.invalidateSize()).observe(stage);
  }

  get geographic() {
    return this.layout.frame === "wgs84";
  }

  /** The plans that lie on the floor shown, the grounds first. */
  get plans() {
    const placed = this.layout.plans.filter(({ placement }) => placement && (placement.lat != null) === this.geographic);
    return [...new Set([null, this.floor])].flatMap((floor) => placed.filter((plan) => plan.floor === floor));
  }

  /** Whether there is anything to find one's way by. */
  get drawable() {
    return Boolean(this.layout?.plans.some((plan) => plan.placement) || this.layout?.levels.some((level) => level.extent));
  }

  /** The view stays as it is when the same site is shown again. */
  show(layout, floor) {
    const fresh = !this.layout || this.layout.name !== layout.name || this.geographic !== (layout.frame === "wgs84");
    this.layout = layout;
    if (fresh) this.#start();
    const floors = layout.levels.map((level) => level.floor);
    const wanted = [floor, ...(fresh ? [] : [this.floor]), sessionStorage.getItem(`floor ${layout.name}`) ?? undefined];
    this.setFloor([...wanted.filter((each) => floors.includes(each)), ...floors.filter(Boolean), null][0]);
  }

  setFloor(floor) {
    this.floor = floor;
    const { name, levels, outlines } = this.layout;
    if (floor && !this.still) sessionStorage.setItem(`floor ${name}`, floor);
    const unlabelled = this.geographic || this.layout.plans.some((plan) => !plan.floor) ? "Outside" : "No floor";
    const choice = (level) =>
      h("button", { "aria-pressed": level.floor === floor, title: level.floor, onclick: () => this.setFloor(level.floor) }, level.floor ?? unlabelled);
    fill(this.floors, levels.length > 1 && !this.still && levels.toReversed().map(choice));
    this.drawPlans();
    this.draw("outlines", outlines.filter((outline) => outline.floor === floor).map(({ corners }) => polygon(corners, "muted", { weight: 1, fillOpacity: 0.04 })));
    if (!this.#fitted) this.fit();
    this.#namePlaces();
    this.onFloor();
  }

  /** Only those that have room for their names. */
  #namePlaces() {
    const widthPx = (corners) => L.bounds(corners.map((corner) => this.leaflet.project(latLng(corner)))).getSize().x;
    const named = this.layout.outlines.filter(({ floor, corners, place }) => !this.faded && floor === this.floor && widthPx(corners) > 7 * place.length);
    this.draw("names", named.map(({ corners, place }) => pin(middle(corners), tag(place)).setZIndexOffset(-1000)));
  }

  drawPlans() {
    const plans = this.only ?? this.plans;
    this.stage.classList.toggle("unscaled", plans.some((plan) => !plan.placement) || !(this.drawable || this.geographic));
    if (this.#groups.has("plans") && this.drawnPlans === JSON.stringify(plans)) return;
    this.drawnPlans = JSON.stringify(plans);
    const overlay = (plan) => {
      const url = path`/api/v1/sites/${this.layout.name}/plans/${plan.id}/picture?${plan.digest}`;
      return new PlanOverlay(url, cornersOf(plan).map(latLng), { plan, className: "plan", pane: "plans", alt: plan.name, opacity: this.faded ? 0.45 : 1 });
    };
    this.draw("plans", plans.map(overlay));
  }

  /** Replace the layers that go by this name. */
  draw(name, ...layers) {
    this.#groups.get(name)?.remove();
    this.#groups.set(name, L.layerGroup(layers.flat(Infinity).filter(Boolean)).addTo(this.leaflet));
  }

  /** Many small marks on one canvas: {point, colour, radius} in pixels, or {point, colour, size} in the frame. */
  marks(marks) {
    return marks.map(({ point, colour, size, radius, tip, onclick, hollow, opacity = 0.8 }) => {
      const options = { renderer: this.canvas, color: colour, stroke: !!hollow, weight: 2, fillOpacity: hollow ? 0 : opacity, interactive: !!tip };
      const corner = (side) => latLng(point.map((value, axis) => value + (side * size[axis]) / 2));
      const mark = size ? L.rectangle([corner(-1), corner(1)], options) : L.circleMarker(latLng(point), { ...options, radius });
      if (onclick) mark.on("click", onclick);
      return tip ? mark.bindTooltip(() => h("span", tip()), { direction: "top" }) : mark;
    });
  }

  /** By default, all that the floor holds. */
  fit(points) {
    if (!points) {
      const extentOf = ({ extent }) => (extent ? [extent.slice(0, 2), extent.slice(2)] : []);
      const { levels } = this.layout;
      const plans = this.plans.filter(({ floor }) => this.grounds || floor === this.floor);
      points = this.only?.flatMap(cornersOf) ?? [...plans.flatMap(cornersOf), ...levels.filter((level) => level.floor === this.floor).flatMap(extentOf)];
      if (!points.length) points = levels.flatMap(extentOf);
    }
    if (!points.length) return;
    this.#fitted = true;
    const bounds = L.latLngBounds(points.map(latLng));
    this.leaflet.fitBounds(bounds, { ...PADDING, maxZoom: this.geographic ? (this.plans.length ? 21 : 18) : 6 });
  }

  /** Pan to the point if it is near the edge or beyond. */
  reveal(point) {
    if (!this.#fitted) this.fit([point]);
    else if (!this.leaflet.getBounds().pad(-0.04).contains(latLng(point))) this.leaflet.panTo(latLng(point));
  }

  /** Null if the position has no coordinates in this frame. */
  pointOf({ x_m, y_m, lat, lon }) {
    const point = this.geographic ? [lon, lat] : [x_m, y_m];
    return point[0] == null ? null : point;
  }

  /** On the floor shown, and in the building of the plan that is there. */
  positionOf([east, north]) {
    if (this.geographic) return { lon: +east.toFixed(7), lat: +north.toFixed(7), floor: this.floor };
    const holds = (plan) =>
      cornersOf(plan).every(([x, y], at, all) => (all[(at + 1) % 4][0] - x) * (north - y) >= (all[(at + 1) % 4][1] - y) * (east - x));
    return { x_m: +east.toFixed(2), y_m: +north.toFixed(2), floor: this.floor, building: this.plans.findLast(holds)?.building };
  }

  /** While it is set, `take` gets each point that is clicked, or that lies under the cross when Enter is pressed. */
  onPick(take, hint = "") {
    this.take = take;
    this.stage.classList.toggle("picking", !!take);
    this.leaflet.doubleClickZoom[take ? "disable" : "enable"]();
    fill(this.hintBox, hint);
  }

  /** One point, or null if Escape is pressed or another pick begins. */
  pick(hint) {
    this.cancelPick?.();
    return new Promise((resolve) => {
      const end = (point) => {
        removeEventListener("keydown", onKey);
        this.onPick((this.cancelPick = null));
        resolve(point);
      };
      const onKey = ({ key }) => key === "Escape" && end(null);
      addEventListener("keydown", onKey);
      this.cancelPick = () => end(null);
      this.onPick(end, hint);
      this.leaflet.getContainer().focus({ preventScroll: true });
    });
  }

  /** A page is not told why a picture failed, so a refusal and an outage look the same. */
  #tileLayer() {
    const layer = L.tileLayer(tiles, { maxNativeZoom: 19, maxZoom: 22 });
    // Tiles of the zoom before stay on the page for a while, and say nothing about this one.
    const failed = new Set();
    const missing = () => [...failed].some(({ tile, coords }) => tile.isConnected && coords.z === Math.min(Math.round(this.leaflet.getZoom()), 19));
    layer.on("tileerror", (event) => failed.add(event));
    return layer.on("load", () => fill(this.trouble, missing() && NO_TILES));
  }

  #start() {
    fill(this.trouble);
    this.leaflet?.remove().getContainer().remove();
    this.#groups.clear();
    this.#fitted = false;
    const label = "Map. Arrow keys move it, plus and minus zoom, and Enter picks the middle.";
    const container = h("div.map", { role: "application", "aria-label": label });
    this.stage.prepend(container);
    const frame = this.geographic ? { minZoom: 1, maxZoom: 22, worldCopyJump: true } : { crs: L.CRS.Simple, minZoom: -8, maxZoom: 9 };
    const settings = { zoomSnap: 0, attributionControl: false, scrollWheelZoom: !this.still, keyboardPanDelta: 24, wheelPxPerZoomLevel: 40 };
    const map = (this.leaflet = L.map(container, { ...frame, ...settings }).setView([0, 0], 2));
    map.createPane("plans").style.zIndex = 250;
    map.createPane("marks").style.zIndex = 350;
    this.canvas = L.canvas({ pane: "marks", padding: 0.3 });
    L.control.scale({ imperial: false }).addTo(map);
    if (this.geographic && tiles) {
      this.#tileLayer().addTo(map);
      L.control.attribution({ prefix: false }).addTo(map).addAttribution(h("p", attribution).innerHTML);
    }
    const take = (at) => this.take?.([this.geographic ? at.wrap().lng : at.lng, at.lat]);
    map.on("zoomend", () => this.#namePlaces());
    map.on("click", ({ latlng }) => take(latlng));
    container.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.target !== container) return;
      event.preventDefault(); // or it would also press the first button of a dialog that opens
      take(map.getCenter());
    });
  }
}
