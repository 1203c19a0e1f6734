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


@for_each(["NumpyOp", "NDArrayOp", "NumpyOp as a loss"])
def older_operator(kind):
    is_loss = kind.endswith("loss")

    class Product(getattr(mx.operator, kind.split()[0])):
        def list_arguments(self):
            return ["left", "right"]

        def infer_shape(self, in_shape):
            return [in_shape[0]] * 2, [in_shape[0]]

        def forward(self, in_data, out_data):
            out_data[0][:] = in_data[0] * in_data[1]

        def backward(self, out_grad, in_data, out_data, in_grad):
            for gradient, other in zip(in_grad, in_data[::-1], strict=True):
                gradient[:] = other * (out_data[0] if is_loss else out_grad[0])

    net = Product(need_top_grad=not is_loss)(left=mx.sym.var("x") * 2, name="product")
    executor = net.simple_bind(mx.cpu(), x=(2, 1, 3), product_right=(2, 1, 3))
    executor.forward(is_train=True, x=noise(2, 1, 3), product_right=noise(2, 1, 3))
    executor.backward(None if is_loss else noise(2, 1, 3))
    return net.list_outputs(), executor.outputs, executor.grad_dict
