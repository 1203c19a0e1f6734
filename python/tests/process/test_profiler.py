"""What the profiler counts and writes. No time is held to a limit."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import mx
from mx import profiler


@pytest.fixture(autouse=True)
def trace_file(tmp_path):
    path = tmp_path / "trace.json"
    profiler.set_config(filename=path, continuous_dump=False)
    profiler.dumps(reset=True)
    yield path
    profiler.set_config(filename=tmp_path / "last.json")
    profiler.dump()


def statistics(section="Time", **keywords):
    return json.loads(profiler.dumps(format="json", **keywords))[section]


def counts(category="operator"):
    return {name: row["Count"] for name, row in statistics().get(category, {}).items()}


def events(path):
    return json.loads(path.read_text(encoding="utf-8"))["traceEvents"]


def small_network():
    net = mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=4, name="features")
    net = mx.sym.FullyConnected(net, num_hidden=8, name="hidden")
    return mx.sym.SoftmaxOutput(mx.sym.FullyConnected(net, num_hidden=3, name="scores"), name="loss")


def test_an_eager_call_counts_once_however_many_kernels_it_takes():
    data, weight = mx.nd.ones((2, 3, 8, 8)), mx.nd.ones((4, 3, 3, 3))
    data.attach_grad()
    weight.attach_grad()
    profiler.set_state("run")
    for _ in range(3):
        with mx.autograd.record():
            result = mx.nd.Convolution(data, weight, kernel=(3, 3), num_filter=4, no_bias=True)
        result.backward()
    profiler.set_state("stop")
    assert (counts()["Convolution"], counts()["_backward_Convolution"]) == (3, 3)
    row = statistics()["operator"]["Convolution"]
    assert 0 < row["Min"] <= row["Avg"] <= row["Max"]
    assert row["Total"] == pytest.approx(3 * row["Avg"])


@pytest.mark.parametrize("bulk", [0, 1])
def test_programs_are_counted_by_operator_and_by_layer(trace_file, bulk):
    executor = small_network().simple_bind(data=(2, 1, 6, 6))
    profiler.set_state("run")
    with mx.engine.bulk(bulk):
        for _ in range(2):
            executor.forward(is_train=True)
            executor.backward()
    profiler.dump()
    assert (counts()["FullyConnected"], counts()["_backward_FullyConnected"]) == (4, 4)
    assert (
        counts("layer")["features (Convolution)"] == counts("layer")["hidden (FullyConnected) backward"] == 2
    )
    steps = [event for event in events(trace_file) if event["name"] == "Convolution"]
    assert {(step["ph"], step["args"]["layer"]) for step in steps} == {("X", "features (Convolution)")}
    assert "scores (FullyConnected)" in profiler.dumps()


def test_just_what_is_queued_while_it_runs_is_recorded():
    large = mx.nd.ones((2000, 2000))  # too large to be computed at once
    mx.nd.sin(large)
    profiler.set_state("run")
    mx.nd.cos(large)
    profiler.pause()
    mx.nd.exp(large)
    profiler.resume()
    mx.nd.sqrt(large)
    profiler.set_state("stop")
    mx.nd.tanh(large)
    assert counts() == {"cos": 1, "sqrt": 1}


def test_memory_of_results_of_scratch_space_and_of_the_pool():
    values = mx.nd.ones((500, 500))
    values.wait_to_read()
    profiler.set_state("run")
    kept = mx.nd.relu(values)
    mx.nd.transpose(kept, out=kept)  # it cannot work in place
    rows = statistics()["operator"]
    assert (rows["relu"]["Output"], rows["relu"]["Scratch"]) == (1000, 0)
    assert rows["transpose"]["Scratch"] >= 1000
    assert statistics("Memory")["Device Storage"]["Memory: cpu/0"]["Max"] >= 3000


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ("imperative", "relu"),
        ("symbolic", "sigmoid"),
        ("memory", "Memory: cpu/0"),
        ("api", "MXExecutorForward"),
    ],
)
def test_each_subject_can_be_left_out(trace_file, setting, name):
    executor = mx.sym.sigmoid(mx.sym.var("x")).simple_bind(x=(2,))
    for profile_all in (True, False):
        profiler.set_config(filename=trace_file, profile_all=profile_all, **{f"profile_{setting}": False})
        profiler.set_state("run")
        mx.nd.relu(executor.forward()[0])
        profiler.dump()
        assert (name in {event["name"] for event in events(trace_file)}) == profile_all


def test_sorting_and_resetting():
    values = mx.nd.ones(2)
    profiler.set_state("run")
    for function in (mx.nd.sin, mx.nd.cos, mx.nd.sin, mx.nd.exp, mx.nd.exp, mx.nd.sin):
        function(values)
    assert list(statistics(sort_by="count")["operator"]) == ["sin", "exp", "cos"]
    for key in ("Total", "Avg", "Min", "Max"):
        figures = [row[key] for row in statistics(sort_by=key.lower(), ascending=True)["operator"].values()]
        assert figures == sorted(figures)
    assert "sin" in profiler.dumps(reset=True)
    assert counts() == {}


def test_tasks_frames_events_counters_and_markers(trace_file):
    domain = profiler.Domain("loop")
    spans = [domain.new_task("epoch"), domain.new_frame("batch"), profiler.Event("save")]
    profiler.set_state("run")
    for span in spans:
        span.start()
    for span in spans:
        span.stop()
    counter = domain.new_counter("queue", 3)
    counter += 4
    counter.decrement(9)
    domain.new_marker("halfway").mark("global")
    profiler.dump()
    assert [counts(name) for name in ("loop", "loop,frame", "event")] == [
        {"epoch": 1},
        {"batch": 1},
        {"save": 1},
    ]
    assert statistics("Counters")["loop"]["queue"] == {"Count": 3, "Min": -2, "Max": 7, "Avg": 8 / 3}
    trace = events(trace_file)
    assert [event["ph"] for event in trace if event["name"] == "epoch"] == ["b", "e"]
    assert [event["args"]["queue"] for event in trace if event["name"] == "queue"] == [3, 7, -2]
    assert [(event["ph"], event["s"]) for event in trace if event["name"] == "halfway"] == [("i", "g")]


def test_names_stay_text(trace_file):
    name = 'a "b"\\ \n\x1b[0m größe }, {'
    executor = mx.sym.relu(mx.sym.var("x"), name=name).simple_bind(x=(2,))
    profiler.set_state("run")
    executor.forward()
    for label in (name, "broken \udcff"):
        profiler.Domain(name).new_counter(label, 1)
    profiler.dump()
    assert f"{name} (relu)" in counts("layer")
    assert set(statistics("Counters")[name]) == {name, "broken ?"}
    assert name in {event["name"] for event in events(trace_file)}
    assert "\x1b" not in profiler.dumps()


def test_dumps_add_up_until_one_is_finished(trace_file):
    values = mx.nd.ones(2)

    def names_after(function, finished):
        profiler.set_state("run")
        function(values)
        profiler.dump(finished)
        return [event["name"] for event in events(trace_file) if event.get("cat") == "operator"]

    assert names_after(mx.nd.sin, False) == ["sin"]
    assert names_after(mx.nd.cos, True) == ["sin", "cos"]
    assert names_after(mx.nd.exp, True) == ["exp"]


def test_continuous_dumps(trace_file):
    profiler.set_config(filename=trace_file, dump_period=1e-9)
    profiler.set_state("run")
    while not trace_file.exists():
        mx.nd.ones(2).wait_to_read()
    mx.nd.sin(mx.nd.ones(2))
    profiler.set_state("stop")
    assert "sin" in {event["name"] for event in events(trace_file)}


def test_a_failed_dump_loses_nothing(trace_file):
    profiler.set_config(filename=trace_file / "absent" / "trace.json", continuous_dump=False)
    profiler.set_state("run")
    mx.nd.sin(mx.nd.ones(2))
    with pytest.raises(mx.MXNetError, match="absent"):
        profiler.dump()
    profiler.set_config(filename=trace_file)
    profiler.dump()
    assert "sin" in {event["name"] for event in events(trace_file)}


def test_a_failed_operator_is_left_for_the_next_wait():
    profiler.set_state("run")
    result = mx.nd.take(mx.nd.ones(2), mx.nd.array([5]), mode="raise")
    profiler.set_state("stop")
    with pytest.raises(mx.MXNetError, match="take"):
        result.asnumpy()


def test_a_whole_program_is_profiled_from_the_environment(tmp_path):
    program = """if True:
        import os, sys, mx
        mx.nd.sin(mx.nd.ones(2))
        if os.fork() == 0:
            sys.exit(mx.nd.cos(mx.nd.zeros(1)).item() != 1)
        assert os.wait()[1] == 0
    """
    environment = os.environ | {"MXNET_PROFILER_AUTOSTART": "1"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True, timeout=120)
    assert {"sin", "cos"} & {event["name"] for event in events(tmp_path / "profile.json")} == {"sin"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: profiler.set_config(file="x"), "file: there is no such setting"),
        (lambda: profiler.set_config(dump_period=np.nan), "dump_period: it must be above 0"),
        (lambda: profiler.set_config(profile_all="maybe"), "profile_all"),
        (lambda: profiler.set_state("go"), "state must be one of stop, run"),
        (lambda: profiler.set_state("run", "server"), "no server processes"),
        (lambda: profiler.dumps(sort_by="name"), "sort_by must be"),
        (lambda: profiler.Event("save").stop(), "'save' cannot stop"),
        (
            lambda: profiler.Task(profiler.Event("save"), "task"),
            "'save' is an event, but this needs a domain",
        ),
        (lambda: profiler.Domain("loop").new_marker("mark").mark("world"), "not 'world'"),
        (lambda: profiler.Domain("loop").new_counter("queue", 2**63), "does not fit"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_custom_operator_has_a_section_for_its_code_and_its_calls(is_symbolic):
    class AddOne(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            self.assign(out_data[0], req[0], in_data[0] + 1)

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * 1)

    @mx.operator.register("AddOne")
    class AddOneProp(mx.operator.CustomOpProp):
        def create_operator(self, ctx, shapes, dtypes):
            return AddOne()

    x = mx.nd.ones(2)
    x.attach_grad()
    network = mx.nd.CachedOp(mx.sym.Custom(mx.sym.var("x"), op_type="AddOne"))
    profiler.set_state("run")
    with mx.autograd.record():
        y = network(x) if is_symbolic else mx.nd.Custom(x, op_type="AddOne")
    y.backward()
    (x + 1).wait_to_read()
    profiler.set_state("stop")
    names = ["AddOne::pure_python", "AddOne::_plus_scalar"]
    names += ["_backward_AddOne::pure_python", "_backward_AddOne::_mul_scalar"]
    assert [counts("Custom Operator")[name] for name in names] == [1] * 4
    assert counts()["_plus_scalar"] == 1
    assert "_mul_scalar" not in counts()
