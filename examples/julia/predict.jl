# Prints a model's outputs for a file of float32 values, whose shape is given as Python writes it.
#
#   julia --project=examples/julia examples/julia/predict.jl net images.f32 6 2 5 7
using LibMX

model_path, data_file, sizes... = ARGS
data = read!(data_file, Array{Float32}(undef, reverse(parse.(Int, sizes))...))

scores, = Model(model_path)(data)
foreach(println, scores)
