"""Give a trained network a new last layer, and teach it a new task from a few hundred images.

mx demo
python examples/fine_tune.py fashion-mnist 5
"""

import argparse

import numpy as np

import mx
from mx.demo import SAMPLE, read_examples

# The new task sorts Fashion-MNIST's ten classes into tops, footwear and the rest.
GROUP_OF_CLASS = np.array([0, 2, 0, 2, 0, 1, 0, 1, 2, 1])


def batches(part: str, count: int) -> mx.io.NDArrayIter:
    images, labels = read_examples(SAMPLE, part)
    return mx.io.NDArrayIter(images[:count], GROUP_OF_CLASS[labels[:count]], batch_size=32, shuffle=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prefix", help="start of the checkpoint's file names")
    parser.add_argument("epoch", type=int)
    parser.add_argument("--layer", default="scores", help="the layer to replace (default: scores)")
    parser.add_argument("--output", default="fine-tuned", help="prefix of the new checkpoint")
    options = parser.parse_args()
    mx.random.seed(0)
    np.random.seed(0)

    trained, arguments, states = mx.model.load_checkpoint(options.prefix, options.epoch)
    features = trained.get_internals()[f"{options.layer}_output"].get_children()[0]
    net = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(features, num_hidden=3, name="groups"), name="softmax")

    module = mx.mod.Module(
        net, fixed_param_names=[name for name in net.list_arguments() if name in arguments]
    )
    module.fit(
        batches("train", 320),
        num_epoch=5,
        arg_params=arguments,
        aux_params=states,
        allow_missing=True,  # the new layer is left to the initializer
        optimizer="adam",
        optimizer_params={"learning_rate": 0.01},
    )
    module.save_checkpoint(options.output, 5)
    for name, value in module.score(batches("t10k", 1000), "accuracy"):
        print(f"Test {name} {value:.3f}")


if __name__ == "__main__":
    main()
