"""Custom operators, masks, loops and sparse values leave the rest of a graph compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mx
from mx import autograd, nd, sym
from pool import used_bytes
from random_graphs import fill


class Double(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] * 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * 2)


@mx.operator.register("double_between_segments")
class DoubleProp(mx.operator.CustomOpProp):
    def create_operator(self, ctx, shapes, dtypes):
        return Double()


def custom(x):
    return sym.Custom(x, op_type="double_between_segments", name="double")


def loop(x):
    return sym.contrib.foreach(lambda row, _: (row * 2, []), x, [], name="double")[0]


def branch(x):
    return sym.contrib.cond(sym.ones(1), lambda: x * 2, lambda: x, name="double")


def through_sparse(x):
    return sym.cast_storage(sym.cast_storage(x, "row_sparse") * 2, "default", name="double")


def network(middle):
    def block(x, name):
        layer = sym.Convolution(x, kernel=(3, 3), pad=(1, 1), num_filter=4, name=name)
        return sym.relu(sym.BatchNorm(layer, fix_gamma=False, name=f"{name}_norm"))

    first = block(sym.var("data"), "first")
    last = sym.FullyConnected(block(middle(first), "second") + first, num_hidden=3, name="last")
    return sym.SoftmaxOutput(last, name="softmax")


each_middle = pytest.mark.parametrize("middle", [custom, loop, branch, through_sparse])


@each_middle
def test_the_layers_on_both_sides_are_fused(middle):
    plan = network(middle).simple_bind(grad_req="null", data=(2, 3, 5, 5)).debug_str()
    before, _, after = plan.partition("Forward plan:")[2].rpartition("Host call: ")
    assert before.count("_internal_packed_convolve") == after.count("_internal_packed_convolve") == 1


@each_middle
@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_training_gives_what_one_segment_gives(middle, grad_req):
    def train(symbol):
        executor = symbol.simple_bind(grad_req=grad_req, data=(2, 3, 5, 5))
        fill(executor, np.random.default_rng(0))
        for _ in range(2):
            executor.forward(is_train=True, softmax_label=[0, 2])
            executor.backward()
        return [*executor.outputs, *executor.grad_arrays, *executor.aux_arrays]

    for got, want in zip(train(network(middle)), train(network(lambda x: x * 2)), strict=True):
        assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_a_loss_layer_counts_although_nothing_flows_into_its_segment():
    x = sym.var("x")
    symbol = sym.BlockGrad(custom(sym.MakeLoss(x * x)))
    executor = mx.bind(symbol, args=[nd.array([3])], args_grad=[nd.zeros(1)])
    executor.forward(is_train=True)
    executor.backward()
    assert [executor.outputs[0].item(), executor.grad_arrays[0].item()] == [18, 6]


def test_only_heads_that_need_a_gradient_are_asked_for_one():
    doubled = custom(sym.var("x"))
    heads = sym.Group([sym.MakeLoss(doubled), sym.exp(doubled, name="power")])
    executor = mx.bind(heads, args=[nd.zeros(1)], args_grad=[nd.zeros(1)])
    with pytest.raises(mx.MXNetError, match="needs a head gradient for power_output"):
        executor.backward()
    executor.backward([None, nd.array([10])])
    assert executor.grad_arrays[0].item() == 22


@pytest.mark.parametrize("cut", [sym.BlockGrad, lambda x: x > 100])
def test_nothing_runs_backward_behind_a_blocked_gradient(cut):
    x, y = sym.var("x"), sym.var("y")
    symbol = sym.MakeLoss(x + cut(sym.sqrt(x) * y + custom(x)))
    executor = mx.bind(symbol, args=[nd.array([0, 2]), nd.ones(2)], args_grad=[nd.ones(2), nd.ones(2)])
    executor.forward(is_train=True)
    executor.arg_dict["y"][:] = 7
    executor.backward()
    assert [gradient.tolist() for gradient in executor.grad_arrays] == [[1, 1], [0, 0]]


def test_a_head_that_leads_to_no_variable_needs_no_gradient():
    x = sym.var("x")
    heads = sym.Group([custom(sym.BlockGrad(x)) + 1, sym.MakeLoss(x * 3)])
    executor = mx.bind(heads, args=[nd.zeros(1)], args_grad=[nd.zeros(1)])
    executor.backward()
    assert executor.grad_arrays[0].item() == 3


def loss_in_a_loop(rows):
    return sym.contrib.foreach(lambda row, _: (sym.MakeLoss(row), []), rows, [])[0]


@pytest.mark.parametrize(("double", "loss"), [(custom, sym.MakeLoss), (lambda x: x * 2, loss_in_a_loop)])
@pytest.mark.parametrize("order", [1, -1])
def test_a_loss_layer_counts_beside_the_output_of_another_segment(order, double, loss):
    heads = [double(sym.var("x")), loss(sym.var("y") * 3)]
    x, y = nd.ones(1), nd.ones(1)
    x.attach_grad()
    y.attach_grad()
    with autograd.record():
        doubled, _ = nd.CachedOp(sym.Group(heads[::order]))(*[x, y][::order])[::order]
    doubled.backward()
    assert (x.grad.item(), y.grad.item()) == (2, 3)


@pytest.mark.parametrize("is_recording", [False, True])
def test_results_stay_in_the_context_of_the_inputs(is_recording):
    x = sym.var("x")
    rows, _ = sym.contrib.while_loop(lambda n: n < 0, lambda n: (n, [n + x]), [sym.zeros(1)], 2)
    chosen = sym.contrib.cond(x, lambda: sym.ones(1), lambda: x)
    with autograd.record() if is_recording else autograd.pause():
        results = nd.CachedOp(sym.Group([rows, chosen, sym.ones(1) + custom(x)]))(nd.ones(1, mx.cpu(1)))
    assert [result.context for result in results] == [mx.cpu(1)] * 3


def test_a_sparse_result_of_a_host_call_stays_sparse():
    x = sym.var("x", stype="csr")
    function = nd.CachedOp(sym.contrib.cond(sym.ones(1), lambda: x, lambda: x) * 2)
    result = function(nd.array([[0, 3]]).tostype("csr"))
    assert (result.stype, result.asnumpy().tolist()) == ("csr", [[0, 6]])


def needs_an_arena(x):
    return sym.reverse(sym.reverse(x, axis=0) + 1, axis=0)


def test_segments_share_their_arena():
    symbol, x = sym.var("x"), nd.zeros((512, 1024))
    for _ in range(10):
        symbol = custom(needs_an_arena(symbol))
    function, before = nd.CachedOp(symbol), used_bytes()
    assert function(x).asnumpy().max() == 2046
    assert used_bytes() - before < 3 * 4 * x.size


def test_a_small_recorded_call_does_not_hold_a_large_arena():
    function = nd.CachedOp(needs_an_arena(sym.var("x")))
    large, small = nd.zeros((4096, 1024)), nd.zeros((256, 1024))
    small.attach_grad()
    before, kept = used_bytes(), []
    for _ in range(4):
        function(large)
        with autograd.record():
            kept.append(function(small))
    assert used_bytes() - before < 2 * 4 * large.size


def test_an_executors_tape_is_its_own():
    executor = mx.bind(
        sym.square(custom(sym.square(sym.var("x")))), args=[nd.ones(1)], args_grad=[nd.ones(1)]
    )
    scale = nd.array([5])
    scale.attach_grad()
    with autograd.record():
        for value in (2, 3):
            loss = executor.forward(is_train=True, x=[value])[0] * scale
    loss.backward()
    assert (scale.grad.item(), executor.grad_arrays[0].item()) == (324, 1)


def test_zeros_take_their_size_from_a_reader_in_another_segment():
    rows, last = sym.contrib.foreach(lambda row, state: (row + state,) * 2, sym.var("x"), sym.zeros((0, 2)))
    function = nd.CachedOp(sym.Group([rows, last]))
    for batch in (1, 3):
        assert_array_equal(function(nd.ones((4, batch, 2)))[1], np.full((batch, 2), 4))


def test_reads_and_writes_keep_their_order_in_a_segment():
    x, y, m = (sym.var(name) for name in "xym")
    old, zero = sym.square(m * 3), sym.sgd_mom_update(x, y, m, lr=1)  # it turns m from 1 into -1
    symbol = sym.Group([sym.add_n(m * 3 + old * 0, zero), custom(zero)])
    assert nd.CachedOp(symbol)(*(nd.ones(1) for _ in range(3)))[0].item() == 3


@pytest.mark.parametrize("way", ["one segment", "several", "monitored"])
def test_a_state_that_is_read_before_its_update_counts_with_its_old_value(way):
    x, y, mean = (sym.var(name) for name in ("x", "y", "mean"))
    norm = sym.BatchNorm(custom(x) / 2 if way == "several" else x, moving_mean=mean, momentum=0)
    executor = sym.Group([sym.BlockGrad(mean), y * mean, norm]).simple_bind(x=(2, 1), y=(1,))
    if way == "monitored":
        executor.set_monitor_callback(lambda name, array: None)
    executor.aux_dict["mean"][:] = 7
    outputs = executor.forward(is_train=True, x=[[3], [5]], y=[2])
    executor.backward([nd.ones_like(output) for output in outputs])
    assert [outputs[0].item(), outputs[1].item(), executor.grad_dict["y"].item()] == [7, 14, 7]
    assert executor.aux_dict["mean"].item() == 4


@pytest.mark.parametrize("between", [sym.identity, custom])
def test_a_frozen_batch_norm_may_share_the_statistics_that_later_ones_update(between):
    x, gamma, beta, mean, variance = (sym.var(name) for name in ("x", "gamma", "beta", "mean", "variance"))
    frozen = sym.BatchNorm(x, gamma, beta, mean, variance, use_global_stats=True, fix_gamma=False, eps=0)
    updates = [sym.BatchNorm(x, moving_mean=mean, moving_var=variance, momentum=0.5) for _ in range(2)]
    executor = (frozen + between(x) + updates[0] + between(x) + updates[1]).simple_bind(x=(2, 1))
    executor.aux_dict["variance"][:] = 1
    executor.forward(is_train=True, x=[[2], [6]])
    executor.backward(nd.ones((2, 1)))
    assert executor.grad_dict["gamma"].item() == 8
    assert executor.aux_dict["mean"].item() == 3


def test_a_sparse_embedding_beside_a_custom_loss_keeps_its_sparse_gradient():
    rows = sym.Embedding(sym.var("ids"), input_dim=1000, output_dim=2, sparse_grad=True, name="table")
    executor = sym.MakeLoss(custom(rows * 3)).simple_bind(ids=(2,), grad_req={"table_weight": "write"})
    executor.forward(is_train=True, ids=[7, 500])
    executor.backward()
    gradient = executor.grad_dict["table_weight"]
    assert (gradient.indices.tolist(), gradient.data.tolist()) == ([7, 500], [[6, 6], [6, 6]])


def test_layers_of_fixed_size_share_no_plan_with_a_size_that_depends_on_values():
    scale = sym.op._np_sum(sym.op._npi_unique(sym.var("ids")) * 2)
    net = sym.FullyConnected(sym.broadcast_mul(sym.var("data"), scale), num_hidden=3)
    executor = net.simple_bind(grad_req="null", data=(2, 4), ids=(5,))
    varying, _, fixed = executor.debug_str().partition("A plan for sizes that depend on the data")
    assert "Host call" in varying
    assert "(FullyConnected)" in fixed


def test_a_long_loop_keeps_nothing_for_each_step():
    _, [total] = sym.contrib.while_loop(lambda n: n >= 0, lambda n: ([], [n + 1]), [sym.var("n")], 5000)
    live = []

    class Count(Double):
        def forward(self, is_train, req, in_data, out_data, aux):
            live.append(mx.runtime.memory_statistics().used_bytes)
            self.assign(out_data[0], req[0], in_data[0] + 1)

    @mx.operator.register("count_live_bytes")
    class CountProp(DoubleProp):
        def create_operator(self, ctx, shapes, dtypes):
            return Count()

    def step(n):
        return n, [sym.Custom(n * 1, op_type="count_live_bytes")]

    rows, _ = sym.contrib.while_loop(lambda n: n >= 0, step, [total], 200)
    assert nd.CachedOp(rows)(nd.zeros(1)).asnumpy().ravel().tolist() == list(range(5000, 5200))
    assert max(live[100:]) <= max(live[:100])
