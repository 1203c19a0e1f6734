"""Train a two-layer LSTM to predict the next byte of a text."""

from training import Layer, Parameters, train_language_model

import mx
from mx.ndarray import NDArray

WIDTH = 64
LAYERS = 2


def lstm(parameters: Parameters, alphabet_size: int) -> Layer:
    embedding = parameters.normal(alphabet_size, WIDTH, scale=1)
    # For each layer and each of its four gates: a matrix and a bias for the input, likewise for the state.
    weights = parameters.normal(LAYERS * 4 * 2 * (WIDTH + 1) * WIDTH, scale=WIDTH**-0.5)
    scores = parameters.dense(WIDTH, alphabet_size)

    def model(passages: NDArray) -> NDArray:
        # The fused operator takes time as its first axis.
        x = mx.nd.Embedding(passages.T, embedding, input_dim=alphabet_size, output_dim=WIDTH)
        start = mx.nd.zeros((LAYERS, len(passages), WIDTH))
        x = mx.nd.RNN(x, weights, start, start, mode="lstm", state_size=WIDTH, num_layers=LAYERS, p=0.1)
        return scores(x.swapaxes(0, 1))

    return model


if __name__ == "__main__":
    train_language_model(lstm, __doc__, length=32, learning_rate=0.01)
