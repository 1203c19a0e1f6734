"""
    Model(path)

A graph with its weights, from a prefix, a symbol file, a parameter file, or their folder. `model(image)` or
`model(data=image)` gives a vector of arrays. It takes any sizes, and any number of threads may call it at once.
"""
mutable struct Model <: Owner
    handle::Handle

    function Model(path::AbstractString)
        handle = result_of(out -> @mx(MXModelLoad(path::Cstring, out::Ref{Handle})), Handle)
        freed_by(:MXModelFree, new(handle))
    end
end

Base.show(io::IO, model::Model) = print(io, "Model for ", join(list_outputs(model), ", "))

"The inputs that a model needs, in the order of its arguments."
function list_inputs(model::Model)
    count, names = Ref{UInt32}(), Ref{Ptr{Cstring}}()
    @mx MXModelListInputs(model::Handle, false::Bool, count::Ref{UInt32}, names::Ref{Ptr{Cstring}})
    Symbol.(copy_texts(names[], count[]))
end

function list_outputs(model::Model)
    count, names = Ref{UInt32}(), Ref{Ptr{Cstring}}()
    @mx MXModelListOutputs(model::Handle, count::Ref{UInt32}, names::Ref{Ptr{Cstring}})
    Symbol.(copy_texts(names[], count[]))
end

function (model::Model)(arrays...; named...)
    # A symbol's text is never freed, and NULL stands for the input in that place.
    names = Ptr{UInt8}[fill(C_NULL, length(arrays))..., Base.unsafe_convert.(Ptr{UInt8}, keys(named))...]
    inputs = NDArray[x isa NDArray ? x : NDArray(x) for x in (arrays..., values(named)...)]
    count, outputs = Ref{UInt32}(), Ref{Ptr{Handle}}()
    @mx MXModelRun(model::Handle, length(inputs)::UInt32, names::Ptr{Ptr{UInt8}}, Handles(inputs)::Ptr{Handle},
        count::Ref{UInt32}, outputs::Ref{Ptr{Handle}})
    Array.(wrap_arrays(outputs[], count[]))
end
