"""
A small binding of libmx. Set `MXNET_HOME` to the output of `mx config --mxnet-home` before loading it.

Shapes are in Julia's order, the reverse of the library's: a batch of images is (width, height, channels, count).
"""
module LibMX

using Libdl

export MXError, NDArray, SymbolicNode, Executor, Model, Ops
export variable, list_arguments, list_auxiliary_states, list_inputs, list_outputs, infer_shape
export simple_bind, forward, backward, copy_params_from, debug_str
export load_arrays, save_arrays, load_params, load_symbol, save_symbol, seed!

include("library.jl")
include("ndarray.jl")
include("symbol.jl")
include("operators.jl")
include("executor.jl")
include("model.jl")

function __init__()
    open_library()
    atexit(() -> @mx MXNotifyShutdown())
end

end
