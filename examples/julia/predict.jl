# Prints a checkpoint's outputs for a file of float32 values, whose shape is given as Python writes it.
#
#   julia --project=examples/julia examples/julia/predict.jl net-symbol.json net-0005.params images.f32 6 2 5 7
using LibMX

symbol_file, params_file, data_file, sizes... = ARGS
data = read!(data_file, Array{Float32}(undef, reverse(parse.(Int, sizes))...))

executor = simple_bind(load_symbol(symbol_file); grad_req=:null, data=size(data))
copy_params_from(executor, load_params(params_file)...)
foreach(println, Array(first(forward(executor; data))))
