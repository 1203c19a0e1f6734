"""What the training examples share: parameters with their optimizer, and text to learn from."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mx
from mx.ndarray import NDArray

Layer = Callable[[NDArray], NDArray]


class Parameters:
    """Makes the variables of one model, and updates them with Adam."""

    def __init__(self, learning_rate: float, beta1: float = 0.9, beta2: float = 0.999) -> None:
        self._learning_rate, self._beta1, self._beta2 = learning_rate, beta1, beta2
        self._variables: list[NDArray] = []
        self._moments: list[tuple[NDArray, NDArray]] = []
        self._steps = 0

    def add(self, variable: NDArray) -> NDArray:
        variable.attach_grad()
        self._variables.append(variable)
        self._moments.append((mx.nd.zeros(variable.shape), mx.nd.zeros(variable.shape)))
        return variable

    def normal(self, *shape: int, scale: float) -> NDArray:
        return self.add(mx.nd.random.normal(0, scale, shape))

    def dense(self, inputs: int, outputs: int) -> Layer:
        """A fully connected layer on the last axis."""
        weight, bias = self.normal(outputs, inputs, scale=inputs**-0.5), self.add(mx.nd.zeros(outputs))
        return lambda x: mx.nd.FullyConnected(x, weight, bias, num_hidden=outputs, flatten=False)

    def step(self, loss: NDArray) -> None:
        """Move the variables one step down the gradient of the recorded `loss`."""
        gradients = mx.autograd.grad(loss, self._variables)
        self._steps += 1
        # adam_update leaves it to the caller to correct for moments that start at zero.
        rate = self._learning_rate * math.sqrt(1 - self._beta2**self._steps) / (1 - self._beta1**self._steps)
        for variable, gradient, moments in zip(self._variables, gradients, self._moments, strict=True):
            mx.nd.adam_update(
                variable, gradient, *moments, lr=rate, beta1=self._beta1, beta2=self._beta2, out=variable
            )


class Text:
    """The bytes of a file, or made-up sentences, as tokens. The last tenth is held out."""

    def __init__(self, path: Path | None) -> None:
        self._random = np.random.default_rng(0)
        content = path.read_bytes() if path else self._sentences(3000).encode()
        alphabet, tokens = np.unique(np.frombuffer(content, np.uint8), return_inverse=True)
        self.alphabet_size = len(alphabet)
        self._training, self._held_out = np.split(tokens, [len(tokens) * 9 // 10])

    def batch(self, size: int, length: int, held_out: bool = False) -> tuple[NDArray, NDArray]:
        """Passages of shape (size, length), and the token that follows each of theirs."""
        tokens = self._held_out if held_out else self._training
        if len(tokens) <= length:
            raise SystemExit(f"The text is too short: it needs more than {10 * length} bytes.")
        passages = tokens[self._random.integers(len(tokens) - length, size=(size, 1)) + np.arange(length + 1)]
        return mx.nd.array(passages[:, :-1]), mx.nd.array(passages[:, 1:])

    def _sentences(self, count: int) -> str:
        animals = ["cat", "camel", "crow", "horse", "hare", "mouse", "mole", "seal"]
        verbs = ["sees", "hears", "chases", "calls", "meets"]
        words = (self._random.choice(choices, count) for choices in (animals, verbs, animals))
        return "".join(f"the {who} {does} the {whom}. " for who, does, whom in zip(*words, strict=True))


def train_language_model(
    build: Callable[[Parameters, int], Layer], description: str | None, length: int, learning_rate: float
) -> None:
    """Run a command line that trains `build(parameters, alphabet_size)`, which maps passages to scores."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "text", nargs="?", type=Path, help="a file to learn from, instead of made-up sentences"
    )
    parser.add_argument("--steps", type=int, default=150)
    arguments = parser.parse_args()
    mx.random.seed(0)
    text, parameters = Text(arguments.text), Parameters(learning_rate)
    model = build(parameters, text.alphabet_size)

    def cross_entropy(passages: NDArray, following: NDArray) -> NDArray:
        loss: NDArray = -mx.nd.pick(mx.nd.log_softmax(model(passages)), following).mean()
        return loss

    held_out = text.batch(64, length, held_out=True)
    print(f"step 0: held-out perplexity {math.exp(cross_entropy(*held_out)):.2f}")
    for step in range(1, arguments.steps + 1):
        with mx.autograd.record():
            loss = cross_entropy(*text.batch(16, length))
        parameters.step(loss)
        if step % 50 == 0 or step == arguments.steps:
            print(f"step {step}: held-out perplexity {math.exp(cross_entropy(*held_out)):.2f}")
