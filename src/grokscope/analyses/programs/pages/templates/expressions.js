// Evaluates the trees of expressions.py, on nested arrays that follow NumPy's rules.

const isArray = Array.isArray;
const shapeOf = (x) => (isArray(x) ? [x.length, ...shapeOf(x[0])] : []);
const rank = (x) => shapeOf(x).length;
const flat = (x) => [x].flat(Infinity);
const range = (count) => Array.from({ length: count }, (_, i) => i);
const add = (x, y) => x + y;

// Apply a function to the entries of arrays, with broadcasting.
function each(f, ...arrays) {
  const ranks = arrays.map(rank), most = Math.max(...ranks);
  if (!most) return f(...arrays);
  const length = Math.max(...arrays.map((x, k) => (ranks[k] === most ? x.length : 0)));
  const part = (i) => arrays.map((x, k) => (ranks[k] < most ? x : x[x.length === 1 ? 0 : i]));
  return range(length).map((i) => each(f, ...part(i)));
}

// Replace each line of numbers along an axis, or else all the numbers, by what `f` makes of it.
function along(f, x, axis = null) {
  if (axis === null) return f(flat(x));
  if (axis < 0) axis += rank(x);
  return axis ? x.map((row) => along(f, row, axis - 1)) : each((...line) => f(line), ...x);
}

function transposed(x) {
  return rank(x) < 2 ? x : x[0].map((_, j) => x.map((row) => row[j]));
}

function matmul(x, y) {
  if (rank(x) > 2 || rank(y) > 2) {
    const most = Math.max(rank(x), rank(y)), part = (z, i) => (rank(z) < most ? z : z[i]);
    return (rank(x) === most ? x : y).map((_, i) => matmul(part(x, i), part(y, i)));
  }
  if (rank(x) === 2) return x.map((row) => matmul(row, y));
  const dot = (column) => x.reduce((sum, value, i) => sum + value * column(i), 0);
  return rank(y) === 1 ? dot((i) => y[i]) : y[0].map((_, j) => dot((i) => y[i][j]));
}

class Slice {
  constructor(start, stop) {
    this.ends = [start ?? undefined, stop ?? undefined];
  }
}

class Tuple extends Array {}

function indexed(x, keys) {
  if (!keys.length) return x;
  const [key, ...rest] = keys;
  if (key === null) return [indexed(x, rest)];
  if (key instanceof Slice) return x.slice(...key.ends).map((row) => indexed(row, rest));
  if (isArray(key) && typeof key[0] === "boolean") return x.filter((_, i) => key[i]).map((row) => indexed(row, rest));
  if (isArray(key)) {
    const end = keys.findIndex((one) => one === null || one instanceof Slice);
    const together = end < 0 ? keys : keys.slice(0, end);
    return each((...places) => indexed(x, [...places, ...keys.slice(together.length)]), ...together);
  }
  if (x.at(key) === undefined) throw new RangeError("An index lies outside its table.");
  return indexed(x.at(key), rest);
}

const entrywise = (f) => (...arrays) => each(f, ...arrays);
const reduction = (f) => (x, axis = null) => along(f, x, axis);
const logical = (f) => entrywise((x, y) => (typeof x === "boolean" && typeof y === "boolean" ? !!f(x, y) : f(x, y)));
const best = (sign) => (line) => line.reduce((found, value, i) => (sign * value > sign * line[found] ? i : found), 0);
const toEven = (x) => (Math.abs(x % 1) === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));

function cumsum(x, axis = null) {
  if (axis === null) return cumsum(flat(x), 0);
  if (axis < 0) axis += rank(x);
  let sum = 0;
  return x.map((row) => (axis ? cumsum(row, axis - 1) : (sum = each(add, sum, row))));
}

function stack(arrays, axis = 0) {
  if (axis < 0) axis += rank(arrays);
  return axis ? arrays[0].map((_, i) => stack(arrays.map((one) => one[i]), axis - 1)) : [...arrays];
}

const np = {
  ...Object.fromEntries(["abs", "cos", "exp", "log", "sign", "sin", "sqrt", "tanh"].map((name) => [name, entrywise(Math[name])])),
  all: reduction((line) => line.every(Boolean)),
  any: reduction((line) => line.some(Boolean)),
  arange: (start, stop) => (stop === undefined ? range(start) : range(stop - start).map((i) => start + i)),
  argmax: reduction(best(1)),
  argmin: reduction(best(-1)),
  array: (x) => x,
  clip: entrywise((x, low, high) => Math.min(Math.max(x, low ?? x), high ?? Infinity)),
  cumsum,
  isin: (x, members) => each((one) => flat(members).includes(one), x),
  eye: (count) => range(count).map((i) => range(count).map((j) => +(i === j))),
  max: reduction((line) => line[best(1)(line)]),
  maximum: entrywise(Math.max),
  mean: reduction((line) => line.reduce(add, 0) / line.length),
  min: reduction((line) => line[best(-1)(line)]),
  minimum: entrywise(Math.min),
  outer: (x, y) => flat(x).map((one) => flat(y).map((other) => one * other)),
  prod: reduction((line) => line.reduce((x, y) => x * y, 1)),
  round: entrywise((x, digits = 0) => toEven(x * 10 ** digits) / 10 ** digits),
  stack,
  sum: reduction((line) => line.reduce(add, 0)),
  trace: (x) => x.reduce((sum, row, i) => each(add, sum, row[i]), 0),
  where: entrywise((test, then, otherwise) => (test ? then : otherwise)),
};

const operators = {
  Add: logical(add),
  Sub: entrywise((x, y) => x - y),
  Mult: logical((x, y) => x * y),
  Div: entrywise((x, y) => x / y),
  FloorDiv: entrywise((x, y) => Math.floor(x / y)),
  Mod: entrywise((x, y) => x - y * Math.floor(x / y)),
  Pow: entrywise((x, y) => x ** y),
  MatMult: matmul,
  BitAnd: logical((x, y) => x & y),
  BitOr: logical((x, y) => x | y),
  BitXor: logical((x, y) => x ^ y),
  USub: entrywise((x) => -x),
  Invert: entrywise((x) => (typeof x === "boolean" ? !x : ~x)),
  Eq: entrywise((x, y) => +x === +y),
  NotEq: entrywise((x, y) => +x !== +y),
  Lt: entrywise((x, y) => x < y),
  LtE: entrywise((x, y) => x <= y),
  Gt: entrywise((x, y) => x > y),
  GtE: entrywise((x, y) => x >= y),
  Index: (x, key) => indexed(x, key instanceof Tuple ? [...key] : [key]),
  Slice: (start, stop) => new Slice(start, stop),
  Tuple: (...items) => Tuple.from(items),
  List: (...items) => items,
  T: transposed,
  len: (x) => x.length,
};

function evaluate([kind, first, ...rest], values) {
  if (kind === "name") return values.get(first);
  if (kind === "if") return evaluate(rest[evaluate(first, values) ? 0 : 1], values);
  if (kind !== "call") return kind === "pi" ? Math.PI : first;
  const f = first.startsWith("np.") ? np[first.slice(3)] : (operators[first] ?? helpers[first]);
  return f(...rest.map((one) => evaluate(one, values)));
}

// Return each step's value on one input, as `Program.run` does.
function runProgram({ kind, inputs, constants, steps }, given) {
  const start = kind === "table" ? given : [given, range(given.length)];
  const values = new Map([...Object.entries(constants), ...inputs.map((name, i) => [name, start[i]])]);
  return steps.map(({ name, tree }) => values.set(name, evaluate(tree, values)).get(name));
}
