// Figures as text, in the same forms as `execsvc top` gives them.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function count(number) {
  return WHOLE.format(number);
}

export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${units[power]}`;
}

export function age(seconds) {
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)}ms`;
  const whole = (unit) => Math.floor(seconds / unit);
  if (seconds < 60) return `${whole(1)}s`;
  if (seconds < 3600) return `${whole(60)}m ${whole(1) % 60}s`;
  if (seconds < 86400) return `${whole(3600)}h ${whole(60) % 60}m`;
  return `${whole(86400)}d ${whole(3600) % 24}h`;
}

// The newest value. There is none until two snapshots have come.
export function rate(series) {
  if (!series.length) return "–";
  const { value } = series.at(-1);
  return value > 0 && value < 10 ? value.toFixed(1) : count(value);
}
