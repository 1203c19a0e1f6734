"""Symbols, executors, Module and its kin, metrics, the KVStore and the profiler."""

import copy
import json
import pickle

import mxnet as mx
import numpy as np
from harness import FromNumpy, for_each, noise, scenario, whole_numbers
from mxnet import nd, sym
from mxnet.contrib import amp


def network():
    net = sym.FullyConnected(sym.var("data"), num_hidden=4, name="first", attr={"lr_mult": "0.5"})
    net = sym.Activation(net, act_type="tanh", name="bend")
    return sym.SoftmaxOutput(sym.FullyConnected(net, num_hidden=3, name="last"), name="softmax")


def batches(**options):
    return mx.io.NDArrayIter(noise(10, 5), whole_numbers(3, 10), 4, **options)


def fitted(module, data=None, **options):
    module.fit(data or batches(), num_epoch=2, initializer=FromNumpy(), **options)
    return module


@scenario
def symbol_queries():
    net = network()
    yield json.loads(net.tojson())["nodes"], net.attr_dict(), net.list_inputs(), net.debug_str()
    yield net.get_internals().list_outputs(), net.get_children().list_outputs(), net.list_attr()
    yield net.infer_shape(data=(2, 5)), net.infer_type(data="float64")
    yield pickle.loads(pickle.dumps(copy.deepcopy(net))).list_arguments()
    yield net(data=sym.var("other") * 2).list_arguments()


@scenario
def numpy_scalars_in_attributes():
    sizes = np.array([3, 2])
    reshaped = sym.reshape(sym.var("x"), shape=tuple(sizes))
    return reshaped.attr("shape"), nd.zeros(tuple(sizes)), noise(4, 4)[sizes[1] : sizes[0], :: sizes[1]]


@scenario
def executor():
    bound = network().simple_bind(mx.cpu(), data=(4, 5), grad_req={"data": "add", "last_weight": "write"})
    bound.copy_params_from({name: noise(*array.shape).abs() for name, array in bound.arg_dict.items()})
    bound.arg_dict["softmax_label"][:] = 1
    for _ in range(2):
        bound.forward(is_train=True)
        bound.backward()
    yield copy.deepcopy((bound.output_dict, bound.grad_dict))
    yield bound.reshape(data=(2, 5), softmax_label=(2,)).forward()


@for_each(["write", "null"])
def reshaped_executors(request):
    symbol = sym.BatchNorm(
        sym.FullyConnected(sym.var("data"), num_hidden=3, name="dense"), fix_gamma=False, name="norm"
    )
    shapes = dict(zip(symbol.list_arguments(), symbol.infer_shape(data=(4, 5))[0], strict=True))
    arrays = {name: noise(*shape) for name, shape in shapes.items()}
    gradients = (
        None if request == "null" else {name: nd.zeros(shapes[name]) for name in ("data", "dense_weight")}
    )
    first = symbol.bind(mx.cpu(), arrays, gradients, request, [nd.zeros(3), nd.ones(3)])
    seen = []
    first.set_monitor_callback(lambda name, _array: seen.append(name))
    larger = first.reshape(allow_up_sizing=True, data=(6, 5))
    yield sorted(larger.arg_dict)
    smaller = larger.reshape(data=(2, 5))
    arrays["dense_weight"][:] = noise(3, 5)
    for each in (larger, smaller):
        each.forward(data=noise(*each.arg_dict["data"].shape))
        yield copy.deepcopy((each.outputs, each.arg_dict, each.aux_dict))
        yield [None if gradient is None else gradient.shape for gradient in each.grad_arrays]
    yield b"dense_output" in seen


@for_each(["local", "device", None])
def module_fit(store):
    module = mx.mod.Module(network(), context=[mx.cpu(0), mx.cpu(1)])
    fitted(module, kvstore=store, optimizer="nag", optimizer_params={"momentum": 0.5})
    module.save_checkpoint("net", 2, save_optimizer_states=True)
    resumed = mx.mod.Module.load("net", 2, load_optimizer_states=True)
    resumed.bind([("data", (4, 5))], [("softmax_label", (4,))], for_training=False)
    return module.get_params(), resumed.predict(batches()), resumed.score(batches(), ["acc", "ce"])


@scenario
def module_with_changing_batches():
    module = mx.mod.Module(network())
    module.bind([("data", (4, 5))], [("softmax_label", (4,))], inputs_need_grad=True)
    module.init_params(FromNumpy())
    module.init_optimizer()
    for size in (4, 2, 7):
        module.forward_backward(mx.io.DataBatch([noise(size, 5)], [whole_numbers(3, size)]))
        module.update()
        yield module.get_outputs()[0].copy(), module.get_input_grads()[0].copy()


@scenario
def sequential_module():
    body = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=5, name="body"), label_names=[])
    whole = (
        mx.mod.SequentialModule().add(body).add(mx.mod.Module(network()), take_labels=True, auto_wiring=True)
    )
    return fitted(whole).get_params()


@scenario
def module_that_cannot_be_compiled():
    weight = sym.var("table_weight", shape=(5, 3), stype="row_sparse")
    net = sym.SoftmaxOutput(sym.sparse.dot(sym.var("data", stype="csr"), weight), name="softmax")
    data = mx.io.NDArrayIter(noise(8, 5).tostype("csr"), whole_numbers(3, 8), 4, last_batch_handle="discard")
    return fitted(mx.mod.Module(net), data).get_params()


@scenario
def feed_forward():
    model = mx.model.FeedForward(network(), num_epoch=2, initializer=FromNumpy(), learning_rate=0.1)
    model.fit(batches())
    return model.predict(batches())


@scenario
def monitor():
    watcher = mx.mon.Monitor(
        1, pattern="(first|last).*", sort=True, stat_func=lambda x: x.abs().sum().round()
    )
    module = fitted(mx.mod.Module(network()))
    module.install_monitor(watcher)
    watcher.tic()
    module.forward(next(batches()), is_train=False)
    yield watcher.toc()
    watcher.tic()
    module.forward_backward(next(batches()))
    # MXNet leaves the gradient of the data, which nobody asked for, uninitialised.
    yield [row[:2] if row[1] == "first_backward_output0" else row for row in watcher.toc()]


@scenario
def coordinate_out_of_range():
    try:
        nd.gather_nd(nd.ones((2, 3)), nd.array([[0], [3]])).asnumpy()
    except IndexError as error:
        return type(error).__name__


@for_each(
    {
        "LSTMCell": lambda: mx.rnn.LSTMCell(4),
        "GRUCell": lambda: mx.rnn.GRUCell(4),
        "bidirectional": lambda: mx.rnn.BidirectionalCell(mx.rnn.RNNCell(2, prefix="l_"), mx.rnn.RNNCell(2)),
        "fused": lambda: mx.rnn.FusedRNNCell(4, 2, mode="lstm"),
    }
)
def bucketing(make):
    cell = make()

    def unrolled(length):
        cell.reset()
        words = sym.Embedding(sym.var("data"), input_dim=6, output_dim=3, name="words")
        states, _ = cell.unroll(length, words, merge_outputs=True)
        scores = sym.FullyConnected(states.reshape((-1, 4)), num_hidden=6, name="next")
        labels = sym.var("softmax_label").reshape((-1,))
        return sym.SoftmaxOutput(scores, labels, name="softmax"), ["data"], ["softmax_label"]

    text = [list(np.random.randint(1, 6, length)) for length in [2, 3, 5] * 4]
    data = mx.rnn.BucketSentenceIter(text, 4, buckets=[3, 5], invalid_label=0)
    module = mx.mod.BucketingModule(unrolled, data.default_bucket_key)
    fitted(module, data, eval_metric=mx.metric.Perplexity(0))
    return cell.unpack_weights(module.get_params()[0])


@for_each(["acc", "f1", "mcc", "pcc", "ce", "nll_loss", "mae", "mse", "rmse", "pearsonr", "loss"])
def metric(name):
    measure = mx.metric.create(name)
    for _ in range(2):
        scores = noise(8) if name in ("mae", "mse", "rmse", "pearsonr") else noise(8, 2).softmax()
        measure.update([whole_numbers(2, 8)], [scores])
    return measure.get()


@scenario
def metrics_keep_small_terms():
    measure = mx.metric.Loss()
    for _ in range(2):
        measure.reset_local()
        for value in (2**24, 1, -(2**24)):
            measure.update(None, nd.array([value]))
    return json.loads(json.dumps([measure.get(), measure.get_global()]))


@scenario
def kvstore():
    store, out = mx.kv.create(), [nd.zeros(3), nd.zeros(3, mx.cpu(1))]
    store.broadcast("a", noise(3), out)
    store.pushpull("a", [noise(3), noise(3)], out)
    yield store.type, store.rank, store.num_workers, [each.copy() for each in out]
    store = mx.kv.create()
    store.init([3, 5], [noise(3), noise(3)])
    store.set_optimizer(mx.optimizer.Adam())
    store.push([3, 5], [noise(3), noise(3)])
    store.save_optimizer_states("states", dump_optimizer=True)
    store.load_optimizer_states("states")
    store.pull([3, 5], out)
    yield out


@scenario
def profiler():
    mx.profiler.set_config(profile_all=True, aggregate_stats=True, continuous_dump=False, filename="trace")
    mx.profiler.set_state("run")
    domain = mx.profiler.Domain("mine")
    domain.new_counter("count", 2).increment(3)
    domain.new_marker("here").mark()
    frame = domain.new_frame("frame")
    frame.start()
    nd.sqrt(nd.ones(2)).wait_to_read()
    mx.profiler.pause()
    nd.sqrt(nd.ones(2)).wait_to_read()
    mx.profiler.resume()
    frame.stop()
    nd.waitall()
    mx.profiler.set_state("stop")
    mx.profiler.dump()
    with open("trace") as stream:
        names = {event.get("name") for event in json.load(stream)["traceEvents"]}
    times = json.loads(mx.profiler.dumps(reset=True, format="json"))["Time"]
    return sorted(names & {"sqrt", "count", "here", "frame"}), times["operator"]["sqrt"]["Count"]


@for_each({"as they are": False, "converted": True})
def mixed_precision(converts_parameters):
    weights = fitted(mx.mod.Module(network())).get_params()
    net, arguments, _ = amp.convert_model(network(), *weights, cast_optional_params=converts_parameters)
    operators = [node["op"] for node in json.loads(net.tojson())["nodes"]]
    return operators, {name: array.dtype.__name__ for name, array in arguments.items()}


@scenario
def gradient_checks_of_test_utils():
    x = sym.var("x")
    mx.test_utils.check_numeric_gradient(sym.tanh(x) * x, [np.random.randn(2, 2)], rtol=0.05, atol=0.01)
    with mx.test_utils.environment("SOME_SETTING", "1"):
        yield mx.util.getenv("SOME_SETTING")
    yield mx.util.getenv("SOME_SETTING")


def branch(a, b):
    return mx.sym.contrib.cond(a.sum() < b.sum(), lambda: a + b, lambda: a * b) + a


def chained_loops(a, b):
    rows, states = mx.sym.contrib.foreach(lambda row, state: (row + state, state + row), a, b.sum(0))
    return mx.sym.contrib.foreach(lambda row, state: (row * state + b.sum(0), state + row), rows, states)[0]


def bounded_loop(a, b):
    _, states = mx.sym.contrib.while_loop(
        lambda total: total.sum() < 1000 + b.sum(), lambda total: ([], [total + b]), [a], max_iterations=3
    )
    return states[0]


@for_each({"cond": branch, "foreach": chained_loops, "while_loop": bounded_loop})
def control_flow(build):
    symbol = build(mx.sym.var("a"), mx.sym.var("b"))
    return symbol.list_arguments(), symbol.eval(a=noise(3, 2), b=noise(3, 2))
