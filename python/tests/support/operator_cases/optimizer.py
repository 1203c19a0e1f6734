import numpy as np

from . import MXNET, Bad, Case, given, positive, seeded, uniform

SHAPE = (3, 7)
RANDOM = seeded("optimizer")
SINGLE = uniform(SHAPE, dtype="float32")


def step(op, inputs, settings, reference=MXNET, **options):
    return Case(op, inputs, settings, reference, gradient=None, **options)


def drawn(names, count=None):
    """A random setting in (0.1, 0.9) for each name, or `count` of them."""
    return {name: np.round(RANDOM.uniform(0.1, 0.9, count), 3).tolist() for name in names.split()}


def arrays(states, shape=SHAPE, has_master=False):
    """A weight, its gradient, and a state for each letter: s is signed, and p positive."""
    dtype = "float16" if has_master else None
    own = {"dtype": "float32"} if has_master else {}
    return [
        uniform(shape, dtype=dtype),
        uniform(shape, dtype=dtype),
        *((positive if letter == "p" else uniform)(shape, **own) for letter in states + "s" * has_master),
    ]


def tolerance(has_master):
    """Results in float16 are rounded, in the check of float64 too, which allows a tenth of this."""
    return {"tolerance": 5e-3, "dtypes": ()} if has_master else {}


def single_weight_cases():
    for op, states, required, optional in [
        ("sgd_update", "", "lr", ""),
        ("sgd_mom_update", "s", "lr", "momentum"),
        ("nag_mom_update", "s", "lr", "momentum"),
        ("mp_sgd_update", "", "lr", ""),
        ("mp_sgd_mom_update", "s", "lr", "momentum"),
        ("mp_nag_mom_update", "s", "lr", "momentum"),
        ("signsgd_update", "", "lr", ""),
        ("signum_update", "s", "lr", "momentum wd_lh"),
        ("adam_update", "sp", "lr", "beta1 beta2 epsilon"),
        ("rmsprop_update", "p", "lr", "gamma1 epsilon clip_weights"),
        ("ftrl_update", "sp", "lr", "lamda1 beta"),
    ]:
        has_master = op.startswith("mp_")
        for names in (required, f"{required} {optional} wd rescale_grad clip_gradient"):
            settings = drawn(names)
            if op == "mp_nag_mom_update":
                settings["wd"] = 0  # MXNet decays its momentum by the new weight, unlike nag_mom_update.
            yield step(op, arrays(states, has_master=has_master), settings, **tolerance(has_master))


def clipped(gradient, settings):
    bound = settings.get("clip_gradient", np.inf)
    return np.clip(settings.get("rescale_grad", 1) * gradient, -bound, bound)


def sgd(settings, weight, grad, mom=0):
    return (
        weight
        + settings.get("momentum", 0) * mom
        - settings["lr"] * (clipped(grad, settings) + settings["wd"] * weight)
    )


def adam_direction(settings, grad, mean, var, steps=np.inf):
    beta1, beta2, grad = settings["beta1"], settings["beta2"], clipped(grad, settings)
    mean = (beta1 * mean + (1 - beta1) * grad) / (1 - beta1**steps)
    var = (beta2 * var + (1 - beta2) * grad**2) / (1 - beta2**steps)
    return mean / (np.sqrt(var) + settings["epsilon"])


def adamw(settings, weight, *rest):
    return weight - settings["eta"] * (
        settings["lr"] * adam_direction(settings, *rest) + settings["wd"] * weight
    )


def lamb(settings, weight, *rest):
    steps = settings["t"] if settings.get("bias_correction", True) else np.inf
    direction = adam_direction(settings, *rest, steps) + settings["wd"] * weight
    norm = np.clip(
        np.linalg.norm(weight), settings.get("lower_bound", 0), settings.get("upper_bound", np.inf)
    )
    return weight - settings["lr"] * norm / np.linalg.norm(direction) * direction


def two_weights(op, states, settings, rule, **preloaded):
    """A case whose reference applies `rule` to each weight. `preloaded` settings are passed as inputs."""
    has_master = "_mp_" in op
    inputs = [*arrays(states, SHAPE, has_master), *arrays(states, (5,), has_master)]
    singular = {"lrs": "lr", "learning_rates": "lr", "wds": "wd", "etas": "eta", "step_count": "t"}

    def reference(*values):
        for index, own in enumerate(np.split(np.arange(len(inputs)), 2)):
            operands = [values[place].astype("float64") for place in own]
            if has_master:
                operands[0] = operands.pop()
            chosen = {
                singular.get(name, name): np.broadcast_to(value, 2)[index]
                for name, value in (settings | preloaded).items()
            }
            yield rule(chosen, *operands)

    extras = [given(value, dtype="float32") for value in preloaded.values()]
    return step(
        op, inputs + extras, settings, lambda *values: list(reference(*values)), **tolerance(has_master)
    )


def many_weight_cases():
    for mp in ("", "mp_"):
        for name, states, own in [("sgd", "", ""), ("sgd_mom", "s", "momentum")]:
            settings = {"num_weights": 2, **drawn(f"{own} rescale_grad clip_gradient")}
            yield two_weights(f"multi_{mp}{name}_update", states, settings | drawn("lrs wds", 2), sgd)
            yield two_weights(
                f"preloaded_multi_{mp}{name}_update", states, settings, sgd, **drawn("lrs wds", 2)
            )
        settings = {
            "num_weights": 2,
            **drawn("beta1 beta2 epsilon clip_gradient"),
            **drawn("lrs wds etas", 2),
        }
        yield two_weights(f"_multi_{mp}adamw_update", "sp", settings, adamw, rescale_grad=[0.5])
        settings = {
            "num_tensors": 2,
            "step_count": (1, 4),
            **drawn("beta1 beta2 epsilon"),
            **drawn("learning_rates wds", 2),
        }
        bounded = {
            "bias_correction": False,
            "upper_bound": 2,
            "lower_bound": 1.5,
            **drawn("rescale_grad clip_gradient"),
        }
        for extra in ({}, bounded):
            yield two_weights(f"_multi_{mp}lamb_update", "sp", settings | extra, lamb)


ADAMW = {"lr": 0.1, "eta": 0.5, "wd": 0.2, "beta1": 0.5, "beta2": 0.75, "epsilon": 1e-8, "clip_gradient": 0.3}
CENTERED = [SHAPE, SHAPE, uniform(SHAPE, 1, 2), uniform(SHAPE, -0.5, 0.5), SHAPE]

CASES = [
    *single_weight_cases(),
    *many_weight_cases(),
    # Many tiles, and a last one that is not full.
    step("sgd_mom_update", arrays("s", (70001,)), drawn("lr momentum wd")),
    step("rmspropalex_update", CENTERED, {"lr": 0.1}),
    step(
        "rmspropalex_update",
        CENTERED,
        drawn("lr gamma1 gamma2 epsilon wd rescale_grad clip_gradient clip_weights"),
    ),
    step("ftml_update", arrays("pps"), {"lr": 0.1, "t": 1}, tolerance=3e-5),
    step("ftml_update", arrays("pps"), {"t": 3, **drawn("lr beta1 beta2 epsilon wd rescale_grad clip_grad")}),
    step(
        "_adamw_update",
        [*arrays("sp"), given([0.5])],
        ADAMW,
        lambda *values: adamw(ADAMW | {"rescale_grad": 0.5}, *values[:4]),
    ),
    step("_adamw_update", [*arrays("sp"), given([np.nan])], ADAMW, lambda weight, *_: weight),
    step(
        "_mp_adamw_update",
        [*arrays("sp", has_master=True), given([0.5], dtype="float32")],
        ADAMW,
        **tolerance(True),
    ),
    step(
        "_sparse_adagrad_update",
        arrays("p"),
        {"lr": 0.1, "wd": 0.2, "rescale_grad": 2},
        lambda w, g, h: w - 0.1 * (2 * g / np.sqrt(h + 4 * g**2 + 1e-7) + 0.2 * w),
    ),
    step(
        "_contrib_group_adagrad_update",
        [SHAPE, SHAPE, positive((3, 1))],
        {"lr": 0.1},
        lambda w, g, h: w - 0.1 * g / np.sqrt(h + np.mean(g**2, 1, keepdims=True) + 1e-5),
    ),
    step(
        "lamb_update_phase1",
        arrays("sp"),
        {"t": 2, **drawn("wd beta1 beta2 epsilon rescale_grad clip_gradient")},
    ),
    step("lamb_update_phase1", arrays("sp"), {"t": 2, "wd": 0.1, "bias_correction": False}),
    step("mp_lamb_update_phase1", arrays("sp", has_master=True), {"t": 3, **drawn("wd beta2")}, dtypes=()),
    step("lamb_update_phase2", [SHAPE, SHAPE, given([3]), given([2])], {"lr": 0.1, "upper_bound": 2.5}),
    step("lamb_update_phase2", [SHAPE, SHAPE, given([0]), given([2])], {"lr": 0.1}),
    step(
        "mp_lamb_update_phase2",
        [SHAPE, SINGLE, given([3], dtype="float32"), given([2], dtype="float32"), SINGLE],
        {"lr": 0.1, "lower_bound": 4},
        lambda _, g, _r1, _r2, master: master - 0.2 * g,
    ),
    step("all_finite", [SHAPE], {}),
    step("all_finite", [given([1, -np.inf])], {}),
    step("multi_all_finite", [SHAPE, (2,)], {"num_arrays": 2}),
    step("multi_all_finite", [SHAPE, given([np.nan])], {"num_arrays": 2}),
    Case(
        "multi_sum_sq",
        [SHAPE, (3000,)],
        {"num_arrays": 2},
        gradient=lambda dy, a, b: (2 * dy[0] * a, 2 * dy[1] * b),
    ),
    step(
        "multi_lars",
        [positive((3,)), given([0, 2, 3]), given([1, 0, 2]), positive((3,))],
        drawn("eta eps rescale_grad"),
    ),
]

BAD = [
    Bad("sgd_update", [(2,), (3,)], {"lr": 1}, r"grad has shape \(3,\), but weight has shape \(2,\)"),
    Bad("sgd_update", [given([1], dtype="int32")] * 2, {"lr": 1}, "floating-point"),
    Bad("sgd_mom_update", [(2,), (2,), (1,)], {"lr": 1}, r"mom has shape \(1,\)"),
    Bad("mp_sgd_update", [uniform((2,), dtype="float16")] * 3, {"lr": 1}, "weight32 has dtype float16"),
    Bad("multi_sgd_update", [(2,)] * 4, {"lrs": (1,), "wds": (0, 0), "num_weights": 2}, "lrs has 1 entries"),
    Bad("multi_sgd_update", [(2,)] * 3, {"lrs": (1,), "wds": (0,)}, "takes 2 inputs"),
    Bad("preloaded_multi_sgd_update", [(2,)] * 4, {}, r"lrs has shape \(2,\)"),
    Bad("_adamw_update", [(2,)] * 5, ADAMW, r"rescale_grad has shape \(2,\)"),
    Bad("lamb_update_phase1", [(2,)] * 4, {"t": 0, "wd": 0}, "counted from 1"),
    Bad("lamb_update_phase2", [(2,)] * 4, {"lr": 1}, "must have one element"),
    Bad(
        "_multi_lamb_update",
        [(2,)] * 4,
        {"learning_rates": 1, "wds": 0, "step_count": ()},
        "step_count has 0 entries",
    ),
    Bad("_contrib_group_adagrad_update", [(2, 3)] * 3, {"lr": 1}, r"history has shape \(2, 3\)"),
    Bad("ftml_update", [(2,)] * 5, {"lr": 1, "t": 0}, "at least 1"),
    Bad("multi_lars", [(2,), (2,), (3,), (2,)], {"eta": 1, "eps": 0}, r"grads_sum_sq has shape \(3,\)"),
]
