// The functions of helpers/, for one input. A test compares them with the Python.

const helpers = {
  key: (variable) => [variable],
  query: (variable) => variable.map((one) => [one]),
  visible: (rule, length, ahead) => operators.BitAnd(rule, range(length).map((t) => range(length).map((s) => ahead || s <= t))),
  attend: (rule, values, prefer, ahead) =>
    helpers.visible(rule, values.length, ahead).map((meets) => {
      const chosen = np.argmax(meets.map((one, s) => (one ? +(prefer?.[s] ?? 0) : -Infinity)));
      return meets[chosen] ? +values[chosen] : -1;
    }),
  count(rule, values, size, ahead) {
    const meets = helpers.visible(rule, values.length, ahead);
    return range(size).map((value) => meets.map((row) => row.filter((one, s) => one && +values[s] === value).length));
  },
  ranked: (counts, rank) =>
    transposed(counts).map((column, t) => {
      const soFar = cumsum(column), place = operators.Mod(isArray(rank) ? rank[t] : rank, Math.max(soFar.at(-1), 1));
      return np.argmax(soFar.map((one) => one > place));
    }),
  only: (tokens, size) => range(size).map((one) => flat(tokens).includes(one)),

  follow(nextState, token) {
    let state = 0;
    return token.map((one) => (state = indexed(nextState, [state, one])));
  },
  running_maximum(values) {
    let highest = -Infinity;
    return values.map((one) => (highest = Math.max(highest, one)));
  },
  running_product(permutations) {
    let places = range(permutations[0].length);
    return permutations.map((permutation) => (places = indexed(permutation, [places])));
  },
  row_number: (rows, table) => rows.map((row) => np.argmax(table.map((one) => one.every((x, i) => x === row[i])))),

  powers_mod(base, modulus) {
    let power = 1;
    return range(modulus - 1).map((exponent) => (power = exponent ? (power * base) % modulus : 1));
  },
  block_diagonal(irreps) {
    const padded = (row, at) => irreps.flatMap((one, k) => (k === at ? row : one[0].map(() => 0)));
    return irreps[0].map((_, g) => irreps.flatMap((one, k) => one[g].map((row) => padded(row, k))));
  },
  matrix_powers(matrix, count) {
    let power = np.eye(matrix.length);
    return range(count).map((exponent) => (power = exponent ? matmul(power, matrix) : power));
  },
  spell(words, generators) {
    const letter = (exponent, place) => helpers.matrix_powers(generators[place % generators.length], exponent + 1).at(-1);
    return words.map((word) => word.map(letter).reduce(matmul));
  },
  all_products: (factors, firstFastest) =>
    factors.reduce((xs, ys) => (firstFastest ? ys.flatMap((y) => xs.map((x) => matmul(x, y))) : xs.flatMap((x) => ys.map((y) => matmul(x, y))))),
  characters(matrix, candidates, sizes) {
    const ends = cumsum(sizes);
    return candidates.map((one) => {
      const diagonal = matrix.map((row, i) => row.reduce((sum, x, j) => sum + x * one[i][j], 0));
      return ends.map((end, k) => diagonal.slice(end - sizes[k], end).reduce(add, 0));
    });
  },
};
