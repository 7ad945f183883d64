// The forward passes of models/, one input at a time. Each returns logits and activations by position.

function nested(packed) {
  const values = unpack({ ...packed, shape: [1] })[0];
  const part = (start, [size, ...rest]) => {
    const stride = rest.reduce((x, y) => x * y, 1);
    return rest.length ? range(size).map((i) => part(start + i * stride, rest)) : [...values.subarray(start, start + size)];
  };
  return part(0, packed.shape);
}

const plus = (x, y) => (y ? x.map((value, i) => value + y[i]) : x);
const dot = (x, y) => x.reduce((sum, value, i) => sum + value * y[i], 0);
const sigmoid = (x) => 1 / (1 + Math.exp(-x));

function linear(x, weights, bias) {
  const sums = weights[0].map(() => 0);
  x.forEach((value, i) => weights[i].forEach((weight, j) => (sums[j] += value * weight)));
  return plus(sums, bias);
}

// Abramowitz and Stegun's formula 7.1.26, which is right to 1.5e-7.
function erf(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x));
  const series = [1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592].reduce((sum, c) => (sum + c) * t, 0);
  return Math.sign(x) * (1 - series * Math.exp(-x * x));
}

const activations = {
  relu: (x) => Math.max(x, 0),
  square: (x) => x * x,
  gelu: (x) => (x / 2) * (1 + erf(x / Math.SQRT2)),
  gelu_new: (x) => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))),
  silu: (x) => x * sigmoid(x),
  tanh: (x) => Math.tanh(x),
};

function hiddenLayers({ activation }, w, pre, keep) {
  let post;
  for (let i = 0; i <= (w.W_mid?.length ?? 0); i++) {
    const suffix = i ? `_${i}` : "";
    if (i) pre = post.map((row) => linear(row, w.W_mid[i - 1], w.b_mid?.[i - 1]));
    post = keep(`hook_post${suffix}`, keep(`hook_pre${suffix}`, pre).map((row) => row.map(activations[activation])));
  }
  return post.map((row) => linear(row, w.W_U, w.b_U));
}

function rotated(x, position) {
  const half = x.length >> 1, result = [...x];
  for (let i = 0; i < half; i++) {
    const angle = position / 10000 ** (i / half), [cos, sin] = [Math.cos(angle), Math.sin(angle)];
    [result[i], result[half + i]] = [x[i] * cos - x[half + i] * sin, x[half + i] * cos + x[i] * sin];
  }
  return result;
}

function attention(about, w, prefix, x, keep) {
  const get = (name) => w[`${prefix}.${name}`];
  const [q, k, v] = [..."QKV"].map((letter) =>
    keep(`${prefix}.hook_${letter.toLowerCase()}`, x.map((row) => get(`W_${letter}`).map((weights, h) => linear(row, weights, get(`b_${letter}`)?.[h])))));
  const turn = (all) => all.map((heads, t) => heads.map((one) => (about.rotary ? rotated(one, t) : one)));
  const [queries, keys] = [turn(q), turn(k)];
  const scale = about.attention_scale ?? 1 / Math.sqrt(q[0][0].length), rate = about.attention_rate;
  const pattern = keep(`${prefix}.hook_pattern`, queries.map((heads, t) => heads.map((query, h) => {
    const scores = keys.slice(0, about.causal ? t + 1 : undefined).map((key) => scale * dot(query, key[h]));
    const top = Math.max(...scores), weights = scores.map((score) => Math.exp(score - top)), sum = weights.reduce(add);
    return weights.map((weight) => (rate * weight) / sum + 1 - rate);
  })));
  const z = keep(`${prefix}.hook_z`, pattern.map((heads) => heads.map((weights, h) => linear(weights, v.map((value) => value[h])))));
  return z.map((heads) => linear(heads.flat(), get("W_O").flat(), get("b_O")));
}

function transformer(about, w, tokens, keep) {
  const norm = (name, rows) => rows.map((row) => {
    if (!w[`${name}.w`]) return row;
    const mean = row.reduce(add) / row.length, centred = row.map((value) => value - mean);
    const size = Math.sqrt(dot(centred, centred) / row.length + about.norm_eps);
    return centred.map((value, i) => (value / size) * w[`${name}.w`][i] + w[`${name}.b`][i]);
  });
  const embedded = keep("hook_embed", tokens.map((token) => w["embed.W_E"][token]));
  const sinusoid = (t, i, width) => (i % 2 ? Math.cos : Math.sin)(t / 10000 ** ((i - (i % 2)) / width));
  const positions = embedded.map((row, t) => row.map((_, i) => (about.sinusoidal ? sinusoid(t, i, row.length) : (w["pos_embed.W_pos"]?.[t][i] ?? 0))));
  let resid = keep("hook_pos_embed", positions).map((row, t) => plus(row, embedded[t]));
  const residual = (normName, outName, layer) => {
    const sum = keep(outName, layer(about.norm_first ? norm(normName, resid) : resid)).map((row, t) => plus(row, resid[t]));
    resid = about.norm_first ? sum : norm(normName, sum);
  };
  for (const block of range(about.layers).map((i) => `blocks.${i}`)) {
    keep(`${block}.hook_resid_pre`, resid);
    residual(`${block}.ln1`, `${block}.hook_attn_out`, (x) => attention(about, w, `${block}.attn`, x, keep));
    if (w[`${block}.mlp.W_in`]) {
      keep(`${block}.hook_resid_mid`, resid);
      residual(`${block}.ln2`, `${block}.hook_mlp_out`, (x) => {
        const pre = keep(`${block}.mlp.hook_pre`, x.map((row) => linear(row, w[`${block}.mlp.W_in`], w[`${block}.mlp.b_in`])));
        const post = keep(`${block}.mlp.hook_post`, pre.map((row) => row.map(activations[about.activation])));
        return post.map((row) => linear(row, w[`${block}.mlp.W_out`], w[`${block}.mlp.b_out`]));
      });
    }
    keep(`${block}.hook_resid_post`, resid);
  }
  const unembedding = w["unembed.W_U"] ?? transposed(w["embed.W_E"]);
  return norm("ln_final", resid).map((row) => linear(row, unembedding, w["unembed.b_U"]));
}

function recurrent({ layers, is_lstm }, w, tokens, keep) {
  const zeros = () => range(layers).map(() => w.W_U.map(() => 0)), hidden = zeros(), cells = zeros(), states = [];
  const outputs = keep("hook_embed", tokens.map((token) => w.W_E[token])).map((x) => {
    for (let i = 0; i < layers; i++) {
      const gates = (kind, from) => plus(w[`rnn.weight_${kind}_l${i}`].map((row) => dot(row, from)), w[`rnn.bias_${kind}_l${i}`]);
      const input = gates("ih", x), own = gates("hh", hidden[i]), size = x.length;
      const sum = (gate, j) => input[gate * size + j] + own[gate * size + j];
      x = hidden[i] = hidden[i].map((before, j) => {
        const [first, second] = [sigmoid(sum(0, j)), sigmoid(sum(1, j))];
        if (!is_lstm) return (1 - second) * Math.tanh(input[2 * size + j] + first * own[2 * size + j]) + second * before;
        cells[i][j] = second * cells[i][j] + first * Math.tanh(sum(2, j));
        return sigmoid(sum(3, j)) * Math.tanh(cells[i][j]);
      });
    }
    states.push([...hidden, ...(is_lstm ? cells : [])].flat());
    return x;
  });
  keep("rnn.state", states);
  return keep("hook_state", outputs).map((row) => linear(row, w.W_U));
}

const architectures = {
  Transformer: transformer,
  Recurrent: recurrent,
  MLP(about, w, tokens, keep) {
    const [embedded] = keep("hook_embed", [tokens.flatMap((token, i) => w[about.embeddings[i]][token])]);
    return hiddenLayers(about, w, [linear(embedded, w.W_in, w.b_in)], keep);
  },
  FlatMLP(about, w, tokens, keep) {
    let sum = w.b_in;
    return hiddenLayers(about, w, tokens.map((token, t) => (sum = linear(w.W_E[t % w.W_E.length][token], w.W_in[t], sum))), keep);
  },
};

// Return a function from an input, as the program takes it, to the logits and the activations.
function loadNetwork(about) {
  const weights = Object.fromEntries(Object.entries(about.weights).map(([name, packed]) => [name, nested(packed)]));
  return (given) => {
    const held = new Map(), keep = (name, value) => (held.set(name, value), value);
    const tokens = about.tokens?.map((one) => one.token ?? one.tokens[given[one.input]]) ?? given;
    const logits = architectures[about.kind](about, weights, tokens, keep);
    return { held, logits: about.outputs ? [about.outputs.map((i) => logits.at(-1)[i])] : logits };
  };
}
