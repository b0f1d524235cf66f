// A model's colour, which follows from the place that the gateway gives it, whatever the screen and the period.

/** No multiple of this angle comes back to the same hue, and neighbours are far apart. */
const HUE_STEP = 137.508;
const FIRST_HUE = 270;
/** Places that are 5, 8 or 13 apart have similar hues, and so must differ in this. */
const LIGHTNESS = [0.65, 0.79, 0.52];

let places = new Map();

/** Each of `models` is a name and its place. */
export function assignColours(models) {
  places = new Map(models);
}

export function colour(model) {
  if (!places.has(model)) return "var(--muted)";
  const at = places.get(model);
  return `oklch(${LIGHTNESS[at % LIGHTNESS.length]} 0.15 ${(FIRST_HUE + at * HUE_STEP) % 360})`;
}
