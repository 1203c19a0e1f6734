const GRAD_REQUESTS = (null=0, write=1, add=3)

"""
A graph bound to arrays; see `bind` and `simple_bind`. `arg_dict`, `grad_dict` and `aux_dict` hold those arrays
by name, and every forward pass writes to the same `outputs`.
"""
mutable struct Executor <: Owner
    handle::Handle
    symbol::SymbolicNode
    arg_dict::Dict{Symbol,NDArray}
    grad_dict::Dict{Symbol,NDArray}
    aux_dict::Dict{Symbol,NDArray}
    outputs::Vector{NDArray}

    function Executor(handle::Handle, symbol, arguments, gradients, states)
        argument_names, state_names = input_names(symbol)
        executor = freed_by(:MXExecutorFree, new(handle, symbol, by_name(argument_names, arguments),
            by_name(argument_names, gradients), by_name(state_names, states), NDArray[]))
        count, outputs = Ref{UInt32}(), Ref{Ptr{Handle}}()
        @mx MXExecutorOutputs(executor::Handle, count::Ref{UInt32}, outputs::Ref{Ptr{Handle}})
        executor.outputs = wrap_arrays(outputs[], count[])
        executor
    end
end

Base.show(io::IO, executor::Executor) = print(io, "Executor for ", join(list_outputs(executor.symbol), ", "))

by_name(names, arrays) = Dict{Symbol,NDArray}(name => x for (name, x) in zip(names, arrays) if !isnothing(x))

"The names of the arguments and of the auxiliary states."
function input_names(node::SymbolicNode)
    names = list_arguments(node), list_auxiliary_states(node)
    all(allunique, names) || throw(ArgumentError("two inputs have one name: $(join(vcat(names...), ", "))"))
    names
end

in_order(arrays, names, what) = Any[get(arrays, name, nothing) for name in names]

function in_order(arrays::AbstractVector, names, what)
    length(arrays) == length(names) && return arrays
    throw(ArgumentError("$what has $(length(arrays)) arrays, but the graph needs $(join(names, ", "))"))
end

function required(arrays, names, what)
    ordered = in_order(arrays, names, what)
    absent = names[isnothing.(ordered)]
    isempty(absent) ? ordered : throw(ArgumentError("$what is missing $(join(absent, ", "))"))
end

request_for(grad_req, name) = request_for(get(grad_req, name, :null)::Symbol, name)

function request_for(grad_req::Symbol, name)
    haskey(GRAD_REQUESTS, grad_req) && return grad_req
    throw(ArgumentError("a gradient request must be :null, :write or :add, not :$grad_req"))
end

"""
    bind(node, args; args_grad=(;), aux_states=(;), grad_req=:write)

Binds a graph to NDArrays, which are used in place. Each collection is a dictionary, a named tuple, or a vector
in order. Only arguments in `args_grad` get a gradient. `grad_req` is `:null`, `:write` or `:add`, for all
arguments or by name.
"""
function Base.bind(node::SymbolicNode, args; args_grad=(;), aux_states=(;), grad_req=:write)
    names, state_names = input_names(node)
    arguments = required(args, names, "args")
    gradients = in_order(args_grad, names, "args_grad")
    states = required(aux_states, state_names, "aux_states")
    requests = UInt32[GRAD_REQUESTS[request_for(grad_req, name)] for name in names]
    handle = result_of(Handle) do out
        @mx MXExecutorBind(node::Handle, CPU::Cint, 0::Cint, length(names)::UInt32,
            Handles(arguments)::Ptr{Handle}, Handles(gradients)::Ptr{Handle}, requests::Ptr{UInt32},
            length(states)::UInt32, Handles(states)::Ptr{Handle}, out::Ref{Handle})
    end
    Executor(handle, node, arguments, gradients, states)
end

"""
    simple_bind(node; grad_req=:write, shapes...)

Infers all shapes from those given, allocates zeros and binds them. The inputs whose shapes are given get no
gradient, unless `grad_req` asks for one by name.
"""
function simple_bind(node::SymbolicNode; grad_req=:write, shapes...)
    requests = String[grad_req isa Symbol && haskey(shapes, name) ? "null" : string(request_for(grad_req, name))
                      for name in first(input_names(node))]
    names, sizes, offsets = pack_shapes(shapes)
    count, state_count = Ref{UInt32}(), Ref{UInt32}()
    arguments, gradients, states = (Ref{Ptr{Handle}}() for _ in 1:3)
    handle = result_of(Handle) do out
        @mx MXExecutorSimpleBindEx64(node::Handle, CPU::Cint, 0::Cint,
            0::UInt32, C_NULL::Handle, C_NULL::Handle, C_NULL::Handle,  # no map of devices
            length(requests)::UInt32, C_NULL::Handle, (isempty(requests) ? C_NULL : requests)::Ptr{Cstring},
            length(names)::UInt32, names::Ptr{Cstring}, sizes::Ptr{Int64}, UInt32.(offsets)::Ptr{UInt32},
            0::UInt32, C_NULL::Handle, C_NULL::Handle,  # no dtypes
            0::UInt32, C_NULL::Handle, C_NULL::Handle,  # no storage types
            0::UInt32, C_NULL::Handle,  # no shared arguments
            Cint(-1)::Ref{Cint}, C_NULL::Handle, C_NULL::Handle, C_NULL::Handle, C_NULL::Handle,  # or buffers
            count::Ref{UInt32}, arguments::Ref{Ptr{Handle}}, gradients::Ref{Ptr{Handle}},
            state_count::Ref{UInt32}, states::Ref{Ptr{Handle}}, C_NULL::Handle, out::Ref{Handle})
    end
    grad_arrays = Any[each == C_NULL ? nothing : NDArray(each) for each in copy_list(gradients[], count[])]
    Executor(handle, node, wrap_arrays(arguments[], count[]), grad_arrays, wrap_arrays(states[], state_count[]))
end

"Each value beside the array of its name, once their sizes are known to agree."
function matched(values, targets, kind; allow_extra=false)
    copies = Tuple{NDArray,Any}[]
    for (name, value) in pairs(values)
        if haskey(targets, name)
            check_same_size(targets[name], value, name)
            push!(copies, (targets[name], value isa NDArray ? value : convert(Array{eltype(targets[name])}, value)))
        elseif !allow_extra
            throw(ArgumentError("there is no $kind $(repr(name)); the graph has $(join(keys(targets), ", "))"))
        end
    end
    copies
end

function copy_all(copies)
    # A source that is also a target must be read before it is written.
    sources = Any[any(pair -> first(pair) === source, copies) ? Array(source) : source for (_, source) in copies]
    foreach(copy!, first.(copies), sources)
end

"Copies `inputs` into the arguments of those names, queues a forward pass, and returns the outputs."
function forward(executor::Executor; is_train::Bool=false, inputs...)
    copy_all(matched(inputs, executor.arg_dict, "argument"))
    @mx MXExecutorForward(executor::Handle, is_train::Cint)
    executor.outputs
end

"Writes the gradients of the last forward pass into `grad_dict`. Outputs of loss layers need no `out_grads`."
function backward(executor::Executor, out_grads::AbstractVector=NDArray[])
    @mx MXExecutorBackward(executor::Handle, length(out_grads)::UInt32, Handles(out_grads)::Ptr{Handle})
end

backward(executor::Executor, out_grad::NDArray) = backward(executor, [out_grad])

"Copies values into the arrays of their names. If one does not fit, nothing is copied."
function copy_params_from(executor::Executor, arg_params, aux_params=(;); allow_extra_params::Bool=false)
    copy_all([matched(arg_params, executor.arg_dict, "argument"; allow_extra=allow_extra_params);
              matched(aux_params, executor.aux_dict, "auxiliary state"; allow_extra=allow_extra_params)])
end

"The graph, the steps that it was compiled to, and their memory."
function debug_str(executor::Executor)
    unsafe_string(result_of(out -> @mx(MXExecutorPrint(executor::Handle, out::Ref{Cstring})), Cstring))
end
