// Numbers are written as in the pictures (plots/words.py).

const data = JSON.parse(document.getElementById("data").textContent);

function number(value, digits = 3, trim = false) {
  if (value === 0 || !Number.isFinite(value)) return String(Math.abs(value));
  let [text, power] = value.toExponential(digits - 1).split("e");
  power = Number(power);
  const plain = power > -5 && power < (trim ? 15 : Math.max(digits, 6));
  if (plain) {
    text = value.toFixed(Math.max(0, digits - 1 - power));
    if (power >= 4) text = text.replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
  }
  if (trim && text.includes(".")) text = text.replace(/\.?0*$/, "");
  return (plain ? text : `${text}e${power}`).replaceAll("-", "−");
}

const powerOf = (value) => Math.floor(Math.log10(Math.abs(value)));

function roundedAt(value, place) {
  const scale = 10 ** Math.min(Math.max(-place, 0), 300);
  return (Math.sign(value) * Math.floor(Math.abs(value) * scale + 0.5)) / scale;
}

function endingAt(value, place, signed = false) {
  const rounded = roundedAt(value, place);
  if (!rounded) return value && place >= -5 && place < 0 ? (0).toFixed(-place) : "0";
  const digits = Math.max(powerOf(rounded) - place + 1, 1);
  return (signed && value > 0 ? "+" : "") + number(rounded, digits);
}

function estimate(value, halfWidth, signed = true) {
  if (!halfWidth) return [(signed && value > 0 ? "+" : "") + number(value), ""];
  const [own, theirs] = [powerOf(value || halfWidth), powerOf(halfWidth)];
  const place = Math.max(Math.min(Math.max(own - 2, theirs - 1), theirs), own - 4);
  const half = roundedAt(halfWidth, place) ? endingAt(halfWidth, place) : number(halfWidth, 1);
  return [endingAt(value, place, signed), ` ± ${half}`];
}

const amount = (value, halfWidth = 0, signed = true) =>
  estimate(value, halfWidth, signed).join("");
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const tone = (value, signed) =>
  !signed || !value ? "neutral" : value > 0 ? "positive" : "negative";
const sum = (values) => values.reduce((total, value) => total + value, 0);

function levels(base, prediction) {
  const gap = prediction - base;
  const extra = (value) => (gap && value ? powerOf(value) - powerOf(gap) : 0);
  return [base, prediction].map((value) => {
    let digits = 3 + Math.min(Math.max(extra(value), 0), 9);
    while (digits < 14 && powerOf(value.toPrecision(digits)) > powerOf(value)) digits++;
    return number(value, digits);
  });
}

function datum(value) {
  if (Math.abs(value) < 1e15 && Number.isInteger(value)) return String(value).replace("-", "−");
  let digits = Math.max(5, Math.min(powerOf(value) + 3, 14));
  while (digits < 14 && Number.isInteger(Number(value.toPrecision(digits)))) digits++;
  return number(value, digits, true);
}
