"""Train a small causal transformer to predict the next byte of a text."""

import numpy as np
from training import Layer, Parameters, train_language_model

import mx
from mx.ndarray import NDArray

WIDTH = 48
HEADS = 4
BLOCKS = 2
LENGTH = 32


def layer_norm(parameters: Parameters) -> Layer:
    gamma, beta = parameters.add(mx.nd.ones(WIDTH)), parameters.add(mx.nd.zeros(WIDTH))
    return lambda x: mx.nd.LayerNorm(x, gamma, beta)


def causal_attention(parameters: Parameters) -> Layer:
    projections = [parameters.dense(WIDTH, WIDTH) for _ in range(3)]
    mix = parameters.dense(WIDTH, WIDTH)
    hide_future = mx.nd.array(np.triu(np.full((LENGTH, LENGTH), -np.inf), 1))
    size = WIDTH // HEADS

    def attend(x: NDArray) -> NDArray:
        queries, keys, values = (
            project(x).reshape(-1, LENGTH, HEADS, size).swapaxes(1, 2) for project in projections
        )
        weights = mx.nd.softmax(mx.nd.batch_dot(queries / size**0.5, keys, transpose_b=True) + hide_future)
        return mix(mx.nd.batch_dot(weights, values).swapaxes(1, 2).reshape(x.shape))

    return attend


def feed_forward(parameters: Parameters) -> Layer:
    widen, narrow = parameters.dense(WIDTH, 4 * WIDTH), parameters.dense(4 * WIDTH, WIDTH)
    return lambda x: narrow(mx.nd.LeakyReLU(widen(x), act_type="gelu"))


def transformer(parameters: Parameters, alphabet_size: int) -> Layer:
    embedding = parameters.normal(alphabet_size, WIDTH, scale=1)
    positions = parameters.normal(LENGTH, WIDTH, scale=1)
    layers = [
        (layer_norm(parameters), make(parameters)) for make in [causal_attention, feed_forward] * BLOCKS
    ]
    last_norm, scores = layer_norm(parameters), parameters.dense(WIDTH, alphabet_size)

    def model(passages: NDArray) -> NDArray:
        x = mx.nd.Embedding(passages, embedding, input_dim=alphabet_size, output_dim=WIDTH) + positions
        for norm, layer in layers:
            x = x + layer(norm(x))
        return scores(last_norm(x))

    return model


if __name__ == "__main__":
    train_language_model(transformer, __doc__, length=LENGTH, learning_rate=0.01)
