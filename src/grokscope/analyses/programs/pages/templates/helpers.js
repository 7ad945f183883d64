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
  only: (tokens, size) => range(size).map((one) => flat(tokens).includes(one)),

  follow(nextState, token) {
    let state = 0;
    return token.map((one) => (state = indexed(nextState, [state, one])));
  },
  running_product(permutations) {
    let places = range(permutations[0].length);
    return permutations.map((permutation) => (places = indexed(permutation, [places])));
  },
  row_number: (rows, table) => rows.map((row) => np.argmax(table.map((one) => one.every((x, i) => x === row[i])))),
};
