"""Operators and gradients that are written in Python."""

import mxnet as mx
from harness import for_each, noise, scenario
from mxnet import autograd, gluon, nd


class Power(mx.operator.CustomOp):
    def __init__(self, exponent):
        self.exponent = exponent

    def forward(self, is_train, req, in_data, out_data, aux):
        self.base = in_data[0].asnumpy()
        self.assign(out_data[0], req[0], nd.array(self.base**self.exponent))

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        slope = nd.array(self.exponent * self.base ** (self.exponent - 1))
        self.assign(in_grad[0], req[0], out_grad[0] * slope)


@mx.operator.register("power")
class PowerProp(mx.operator.CustomOpProp):
    def __init__(self, exponent):
        super().__init__()
        self.exponent = int(exponent)

    def declare_backward_dependency(self, out_grad, in_data, out_data):
        return out_grad

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Power(self.exponent)


class PowerBlock(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.Custom(F.Custom(x, op_type="power", exponent=2) + 1, op_type="power", exponent=3)


class SwappedGradients(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a)
        return a + b, a * b

    def backward(self, first, second):
        return second * self.saved_tensors[0], first


@for_each(["eager", "hybridized"])
def operator_in_a_block(mode):
    block, x = PowerBlock(), noise(2, 3)
    block.hybridize(mode == "hybridized")
    x.attach_grad()
    with autograd.record():
        y = block(x)
    y.backward()
    return y, x.grad


@scenario
def operator_in_an_executor():
    executor = mx.sym.Custom(mx.sym.var("x"), op_type="power", exponent=3).simple_bind(mx.cpu(), x=(4,))
    outputs = executor.forward(is_train=True, x=noise(4))
    executor.backward(noise(4))
    return outputs, executor.grad_arrays


@scenario
def function():
    a, b = noise(3), noise(3)
    a.attach_grad()
    b.attach_grad()
    with autograd.record():
        total, product = SwappedGradients()(a, b)
        y = total * product
    y.backward()
    return y, a.grad, b.grad


class Squares(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        self.assign(out_data[0], req[0], in_data[0] ** 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], in_data[0] * 2)


@mx.operator.register("squares")
class SquaresProp(mx.operator.CustomOpProp):
    def __init__(self):
        super().__init__(need_top_grad=False)

    def infer_storage_type_backward(self, *storage_types):
        return storage_types

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Squares()


@scenario
def loss_with_a_rule_for_storage_types():
    x = noise(3)
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, op_type="squares")
    y.backward()
    return x.grad
