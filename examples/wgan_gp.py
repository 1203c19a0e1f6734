"""Train a Wasserstein GAN with gradient penalty to draw points from a curve in the plane."""

import argparse
import math

from training import Layer, Parameters

import mx
from mx.ndarray import NDArray

BATCH = 128
NOISE = 4
WIDTH = 32
CRITIC_STEPS = 4
PENALTY = 1.0


def real_points(count: int) -> NDArray:
    """Points near a parabola."""
    x = mx.nd.random.uniform(-2, 2, (count, 1))
    points: NDArray = mx.nd.concat(x + 3, x * x, dim=1) + mx.nd.random.normal(0, 0.05, (count, 2))
    return points


def perceptron(parameters: Parameters, inputs: int, outputs: int) -> Layer:
    first, second = parameters.dense(inputs, WIDTH), parameters.dense(WIDTH, WIDTH)
    last = parameters.dense(WIDTH, outputs)
    return lambda x: last(mx.nd.relu(second(mx.nd.relu(first(x)))))


def critic_slopes(critic: Layer, real: NDArray, fake: NDArray) -> NDArray:
    """The length of the critic's gradient between pairs of points, recorded so that it can be trained."""
    between = fake + (real - fake) * mx.nd.random.uniform(0, 1, (len(real), 1))
    between.attach_grad()
    slopes: NDArray = mx.autograd.grad(critic(between), between, create_graph=True).norm(axis=1)
    return slopes


def sliced_distance(real: NDArray, fake: NDArray) -> float:
    """The Wasserstein distance between the two clouds' shadows on a line, averaged over 16 lines."""
    angles = mx.nd.linspace(0, math.pi, 16, endpoint=False)
    lines = mx.nd.stack(angles.cos(), angles.sin())
    return float((mx.nd.dot(real, lines).sort(axis=0) - mx.nd.dot(fake, lines).sort(axis=0)).abs().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=300)
    steps = parser.parse_args().steps
    mx.random.seed(0)
    generator_parameters = Parameters(learning_rate=0.001, beta1=0.5, beta2=0.9)
    critic_parameters = Parameters(learning_rate=0.005, beta1=0.5, beta2=0.9)
    generator, critic = perceptron(generator_parameters, NOISE, 2), perceptron(critic_parameters, 2, 1)

    def fake_points(count: int) -> NDArray:
        return generator(mx.nd.random.normal(0, 1, (count, NOISE)))

    def report(step: int) -> None:
        real, fake = real_points(2000), fake_points(2000)
        with mx.autograd.record():
            slope = float(critic_slopes(critic, real, fake).mean())
        print(f"step {step}: distance {sliced_distance(real, fake):.3f}, critic's slope {slope:.2f}")

    report(0)
    for step in range(1, steps + 1):
        for _ in range(CRITIC_STEPS):
            real, fake = real_points(BATCH), fake_points(BATCH)
            with mx.autograd.record():
                penalty = (critic_slopes(critic, real, fake) - 1).square()
                loss = (critic(fake) - critic(real)).mean() + PENALTY * penalty.mean()
            critic_parameters.step(loss)
        with mx.autograd.record():
            loss = -critic(fake_points(BATCH)).mean()
        generator_parameters.step(loss)
        if step % 50 == 0 or step == steps:
            report(step)


if __name__ == "__main__":
    main()
