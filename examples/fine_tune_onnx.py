"""Fine-tune MiniLM, from its ONNX file, as a classifier of sentences, and save that as ONNX.

pip install huggingface_hub
python examples/fine_tune_onnx.py
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

import mx

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
LENGTH = 12

# Made-up, model-labelled data. The test has other words and other sentences than the training.
TOPICS = {
    "weather": "rain snow wind fog frost thunder sunshine hail storms clouds drizzle lightning",
    "food": "bread soup cheese pasta rice salad cake fish apples noodles pizza butter",
    "music": "jazz opera guitars drums violins songs choirs pianos concerts melodies rhythm trumpets",
}
TRAINING_SENTENCES = ("we talked about {}", "there was {} all day", "she does not like {}", "{} again today")
TEST_SENTENCES = ("he wrote a letter about {}", "nobody expected {}")


def token_ids(text: str, vocabulary: dict[str, int]) -> list[int]:
    """For lower-case words without punctuation. Each is cut into the longest pieces that are known."""
    pieces = ["[CLS]"]
    for word in text.split():
        rest = word
        while rest != "##":
            pieces.append(next(rest[:end] for end in range(len(rest), 0, -1) if rest[:end] in vocabulary))
            rest = "##" + rest.removeprefix(pieces[-1])
    return [vocabulary[piece] for piece in [*pieces, "[SEP]"]] + [0] * (LENGTH - len(pieces) - 1)


def examples(sentences: tuple[str, ...], words: slice) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The model's three inputs, and the labels."""
    vocabulary = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_bytes())["model"][
        "vocab"
    ]
    rows, labels = [], []
    for label, topic in enumerate(TOPICS.values()):
        for sentence, word in itertools.product(sentences, topic.split()[words]):
            rows.append(token_ids(sentence.format(word), vocabulary))
            labels.append(label)
    ids = np.array(rows)
    return {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": 0 * ids}, np.array(labels)


def with_new_head(encoder: mx.sym.Symbol) -> mx.sym.Symbol:
    """A dense layer on the mean of the tokens that are not padding."""
    mask = encoder.get_internals()["attention_mask"].astype("float32").expand_dims(2)
    mean = mx.sym.broadcast_div(mx.sym.broadcast_mul(encoder, mask).sum(axis=1), mask.sum(axis=1))
    scores = mx.sym.FullyConnected(mean, num_hidden=len(TOPICS), name="topics")
    return mx.sym.SoftmaxOutput(scores, name="softmax")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--output", default="topics.onnx")
    options = parser.parse_args()
    mx.random.seed(0)
    np.random.seed(0)

    pretrained = mx.Model(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    module = mx.mod.Module(with_new_head(pretrained.symbol), data_names=pretrained.inputs)
    module.fit(
        mx.io.NDArrayIter(*examples(TRAINING_SENTENCES, slice(8)), batch_size=16, shuffle=True),
        num_epoch=options.epochs,
        arg_params=pretrained.params,
        allow_missing=True,  # the new layer is left to the initializer
        optimizer="adam",
        optimizer_params={"learning_rate": 1e-4},
    )
    mx.Model.from_symbol(module.symbol, *module.get_params()).save(options.output)

    inputs, labels = examples(TEST_SENTENCES, slice(8, None))
    (probabilities,) = mx.Model(options.output)(**inputs)
    print(f"Saved {options.output}. Test accuracy {np.mean(probabilities.argmax(axis=1) == labels):.3f}")


if __name__ == "__main__":
    main()
