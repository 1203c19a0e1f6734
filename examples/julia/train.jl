# Trains a network to tell points inside a circle from points outside.
#
#   MXNET_HOME=$(mx config --mxnet-home) julia --project=examples/julia examples/julia/train.jl
using LibMX

const BATCH = 128

"Points in the columns of a matrix, and whether each lies inside."
function examples()
    points = Array(Ops._random_uniform(low=-1, high=1, shape=(BATCH, 2)))
    points, vec(sum(abs2, points; dims=1) .< 0.6)
end

net = Ops.relu(Ops.FullyConnected(variable(:data); num_hidden=32, name=:hidden))
net = Ops.FullyConnected(net; num_hidden=2, name=:scores)
net = Ops.SoftmaxOutput(net; label=variable(:label), normalization=:batch)
executor = simple_bind(net; data=(2, BATCH), label=(BATCH,))

seed!(1)
for name in sort(collect(keys(executor.grad_dict)))
    Ops._random_normal(scale=0.5, out=executor.arg_dict[name])
end

for step in 1:600
    points, inside = examples()
    forward(executor; is_train=true, data=points, label=inside)
    backward(executor)
    for (name, gradient) in executor.grad_dict
        weight = executor.arg_dict[name]
        Ops.sgd_update(weight, gradient; lr=0.3, out=weight)
    end
end

let (points, inside) = examples()
    scores = Array(only(forward(executor; data=points)))
    println("Accuracy: ", count((scores[2, :] .> 0.5) .== inside) / BATCH)
end
