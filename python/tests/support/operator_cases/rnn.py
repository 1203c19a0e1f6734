import numpy as np

from . import MXNET, Bad, Case, given, seeded, uniform

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Layers:
    """The layout of RNN's arrays, and its definition in NumPy: one sample and one step at a time."""

    def __init__(self, mode, state_size=3, num_layers=1, features=2, **options):
        self.attributes = {
            "mode": mode,
            "state_size": state_size,
            "num_layers": num_layers,
            "state_outputs": True,
            **options,
        }
        self.mode, self.units, self.features = mode, state_size, features
        self.directions = 2 if options.get("bidirectional") else 1
        self.passes = num_layers * self.directions
        self.projected = options.get("projection_size", 0)
        self.width = self.projected or state_size
        gates = GATES[mode] * state_size
        self.shapes = []
        for index in range(self.passes):
            inputs = features if index < self.directions else self.directions * self.width
            self.shapes += [(gates, inputs), (gates, self.width), (self.projected, state_size)]
        self.shapes += [(gates,)] * (2 * self.passes)
        self.sizes = [int(np.prod(shape)) for shape in self.shapes]

    def inputs(self, steps=4, batch=3):
        limit = self.units**-0.5
        arrays = [
            (steps, batch, self.features),
            uniform((sum(self.sizes),), -limit, limit),
            (self.passes, batch, self.width),
        ]
        return [*arrays, (self.passes, batch, self.units)] if self.mode == "lstm" else arrays

    def step(self, from_input, from_state, state, cell):
        sums = np.split(from_input + from_state, GATES[self.mode])
        if self.mode == "lstm":
            cell = sigmoid(sums[1]) * cell + sigmoid(sums[0]) * np.tanh(sums[2])
            low = self.attributes.get("lstm_state_clip_min", -np.inf)
            if self.attributes.get("lstm_state_clip_nan"):
                cell = np.where(np.isnan(cell), low, cell)
            cell = cell.clip(low, self.attributes.get("lstm_state_clip_max", np.inf))
            return sigmoid(sums[3]) * np.tanh(cell), cell
        if self.mode == "gru":
            candidate = np.tanh(from_input[-self.units :] + sigmoid(sums[0]) * from_state[-self.units :])
            return (1 - sigmoid(sums[1])) * candidate + sigmoid(sums[1]) * state, cell
        return np.tanh(sums[0]) if self.mode == "rnn_tanh" else np.maximum(sums[0], 0), cell

    def __call__(self, x, parameters, states, *rest):
        steps, batch, _ = x.shape
        lengths = rest[-1].clip(0, steps) if self.attributes.get("use_sequence_length") else [steps] * batch
        states, cells = states.copy(), (rest[0] if self.mode == "lstm" else states).copy()
        parts = list(map(np.reshape, np.split(parameters, np.cumsum(self.sizes)[:-1]), self.shapes))
        biases = parts[3 * self.passes :]
        for first in range(0, self.passes, self.directions):
            y = np.zeros((steps, batch, self.directions, self.width))
            for side, sample in np.ndindex(self.directions, batch):
                index = first + side
                for_input, for_state, projection = parts[3 * index : 3 * index + 3]
                state, cell = states[index, sample], cells[index, sample]
                for time in range(int(lengths[sample]))[:: -1 if side else 1]:
                    from_input = for_input @ x[time, sample] + biases[2 * index]
                    result, cell[:] = self.step(
                        from_input, for_state @ state + biases[2 * index + 1], state, cell
                    )
                    state[:] = y[time, sample, side] = projection @ result if self.projected else result
            x = y.reshape(steps, batch, -1)
        return [x, states, cells] if self.mode == "lstm" else [x, states]


def against_numpy(layers, *lengths, **sizes):
    return Case("RNN", [*layers.inputs(**sizes), *lengths], layers.attributes, layers)


def against_mxnet(layers, **sizes):
    return Case("RNN", layers.inputs(**sizes), layers.attributes, MXNET)


CASES = []
for mode in GATES:
    random = seeded(mode)
    units, layer_count, features, steps, batch = random.integers(1, [6, 4, 6, 5, 4]).tolist()
    CASES += [
        against_mxnet(
            Layers(mode, units, layer_count, features, state_outputs=False), steps=steps, batch=batch
        ),
        against_mxnet(Layers(mode, 3, 2, bidirectional=True, p=0.5)),
        against_numpy(Layers(mode, 37), steps=2),
        # On a CPU, MXNet ignores lengths and clipping.
        against_numpy(Layers(mode, 2, 2, bidirectional=True, use_sequence_length=True), given([2, 0, 9])),
    ]

CLIPPING = {"lstm_state_clip_min": -0.2, "lstm_state_clip_max": 0.1}
CLIPPING_NAN = Layers("lstm", 2, lstm_state_clip_nan=True, **CLIPPING)
DROPPING = Layers("gru", 4, 2, p=0.5)


def check_dropout_between_layers(output, states, *inputs):
    plain_output, plain_states = DROPPING(*inputs)
    np.testing.assert_allclose(states[0], plain_states[0], atol=1e-5)
    assert not np.allclose(output, plain_output, atol=1e-2)
    assert np.all(output != 0)


CASES += [
    against_mxnet(Layers("lstm", 4, 2, projection_size=2)),
    # Long enough for the weights to be packed.
    against_numpy(
        Layers("lstm", 19, projection_size=5, use_sequence_length=True), given([9, 3, 10]), steps=10
    ),
    against_mxnet(Layers("gru", 33, bidirectional=True), steps=9, batch=1),
    against_numpy(
        Layers("lstm", 4, 2, projection_size=3, bidirectional=True, use_sequence_length=True),
        given([4, 1, 3], dtype="int32"),
    ),
    against_numpy(Layers("lstm", 3, 2, **CLIPPING)),
    Case(
        "RNN",
        [*CLIPPING_NAN.inputs(batch=1)[:3], given([[[np.nan, 0]]])],
        CLIPPING_NAN.attributes,
        CLIPPING_NAN,
        None,
    ),
    Case(
        "RNN",
        DROPPING.inputs(),
        DROPPING.attributes,
        check_dropout_between_layers,
        is_training=True,
        is_random=True,
    ),
]

PLAIN = Layers("gru")
LSTM = Layers("lstm")

BAD = [
    Bad(
        "RNN",
        [(4, 3, 2), (5,), (1, 3, 3)],
        PLAIN.attributes,
        r"parameters has shape \(5,\), but data \(4, 3, 2\) needs \(63,\)",
    ),
    Bad("RNN", [(4, 3, 2), (63,), (1, 4, 3)], PLAIN.attributes, r"state has shape \(1, 4, 3\)"),
    Bad("RNN", [(4, 2), (63,), (1, 4, 3)], PLAIN.attributes, "must have 3 axes"),
    Bad("RNN", LSTM.inputs()[:3], LSTM.attributes, "takes 4 inputs"),
    Bad("RNN", PLAIN.inputs(), {**PLAIN.attributes, "state_size": 0}, "at least 1"),
    Bad("RNN", PLAIN.inputs(), {**PLAIN.attributes, "projection_size": 2}, "needs mode 'lstm'"),
    Bad("RNN", LSTM.inputs(), {**LSTM.attributes, "lstm_state_clip_min": 1}, "must be given together"),
    Bad("RNN", LSTM.inputs(), {**LSTM.attributes, **CLIPPING, "lstm_state_clip_min": 1}, "must not be above"),
]
