"""Transformers, which spell attention and GELU in each of the ways that GluonNLP has."""

import math

from networks import convolution, dense, gelu, layer_norm


def erf_gelu(mx, x):
    return x * 0.5 * (1 + mx.sym.erf(x / math.sqrt(2)))


def dot_product_attention(mx, query, key, value):
    """For arrays of shape (batch * heads, steps, units of a head)."""
    scores = mx.sym.batch_dot(mx.sym.contrib.div_sqrt_dim(query), key, transpose_b=True)
    return mx.sym.batch_dot(mx.sym.softmax(scores, axis=-1), value)


def attention(mx):
    return dot_product_attention(mx, *map(mx.sym.var, ("query", "key", "value")))


def self_attention(mx, x, name, units, heads):
    """For an array of shape (batch, steps, units)."""

    def by_head(role):
        projected = mx.sym.reshape(dense(mx, x, f"{name}_{role}", units), shape=(0, 0, heads, -1))
        return mx.sym.reshape(mx.sym.transpose(projected, axes=(0, 2, 1, 3)), shape=(-1, 0, 0), reverse=True)

    mixed = dot_product_attention(mx, *map(by_head, ("query", "key", "value")))
    mixed = mx.sym.reshape(mixed, shape=(-1, heads, 0, 0), reverse=True)
    mixed = mx.sym.reshape(mx.sym.transpose(mixed, axes=(0, 2, 1, 3)), shape=(0, 0, -1))
    return dense(mx, mixed, f"{name}_mix", units)


def encoder(mx, net, layers, units, heads, activation):
    """Normalizes before each branch, and at the end."""
    for index in range(layers):
        name = f"layer{index}"
        net = self_attention(mx, layer_norm(mx, net, f"{name}_attention"), name, units, heads) + net
        hidden = activation(mx, dense(mx, layer_norm(mx, net, name), f"{name}_expand", 4 * units))
        net = dense(mx, hidden, f"{name}_project", units) + net
    return layer_norm(mx, net, "last")


def vit(mx, classes: int = 1000, units: int = 384, patches: int = 196):
    """ViT-S/16, for one image."""
    net = convolution(mx, mx.sym.var("data"), "patches", units, 16, 16, pad=(0, 0))
    net = mx.sym.transpose(mx.sym.reshape(net, shape=(0, 0, -1)), axes=(0, 2, 1))
    net = mx.sym.Concat(mx.sym.var("class_token", shape=(1, 1, units)), net, dim=1)
    net = mx.sym.broadcast_add(net, mx.sym.var("positions", shape=(1, patches + 1, units)))
    net = mx.sym.slice_axis(encoder(mx, net, 12, units, 6, erf_gelu), axis=1, begin=0, end=1)
    return mx.sym.FullyConnected(net, num_hidden=classes, name="scores")


def small_transformer(mx, steps: int, words: int, layers: int = 4, units: int = 256, heads: int = 4):
    """A score for each word at each step of sequences of shape (batch, steps)."""
    net = mx.sym.Embedding(mx.sym.var("data"), input_dim=words, output_dim=units, name="embedding")
    net = mx.sym.broadcast_add(net, mx.sym.var("positions", shape=(1, steps, units)))
    net = mx.sym.reshape(encoder(mx, net, layers, units, heads, gelu), shape=(-1, units))
    return mx.sym.FullyConnected(net, num_hidden=words, name="scores")


def bert(mx, layers: int = 12, units: int = 768, heads: int = 12):
    """BERT-base's encoder in GluonNLP's operators, for unpadded inputs of shape (steps, batch)."""

    def dropout(x):
        return mx.sym.Dropout(x, p=0.1)

    def norm(x, name):
        return layer_norm(mx, x, name, eps=1e-12)

    words, segments, positions = (
        mx.sym.Embedding(mx.sym.var(name), input_dim=count, output_dim=units, name=f"{name}_embedding")
        for name, count in (("words", 30522), ("segments", 2), ("positions", 512))
    )
    net = dropout(norm(words + segments + positions, "embedding"))
    for index in range(layers):
        name = f"layer{index}"
        projections = dense(mx, net, f"{name}_projections", 3 * units)
        scores = mx.sym.contrib.interleaved_matmul_selfatt_qk(projections, heads=heads)
        attention = dropout(mx.sym.softmax(scores, axis=-1))
        mixed = mx.sym.contrib.interleaved_matmul_selfatt_valatt(projections, attention, heads=heads)
        net = norm(dropout(dense(mx, mixed, f"{name}_mix", units)) + net, f"{name}_attention")
        hidden = gelu(mx, dense(mx, net, f"{name}_expand", 4 * units))
        net = norm(dropout(dense(mx, hidden, f"{name}_project", units)) + net, name)
    return net
