// How a number is written for people, as app/numbers.py does it.

/** With every whole digit, and with enough decimals to tell it from the number `beside` it. */
export function number(value, beside = value, digits = 4) {
  if (!value) return "0";
  const size = Math.log10(Math.abs(value));
  const apart = beside === value ? 0 : Math.ceil(size - Math.log10(Math.abs(value - beside))) + 1;
  const wanted = Math.min(Math.max(digits, apart), 16);
  const plain = size >= -5 && size < 15;
  const options = plain
    ? { maximumFractionDigits: Math.max(wanted - 1 - Math.floor(size), 0) }
    : { notation: "scientific", maximumSignificantDigits: wanted };
  return value.toLocaleString("en", options).replaceAll("-", "−");
}

export const between = (low, high) => (low === high ? number(low) : `${number(low, high)} to ${number(high, low)}`);
export const count = (amount, noun) => `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
