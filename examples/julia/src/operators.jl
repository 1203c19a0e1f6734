"""
An entry of the library's registry. Called on NDArrays it computes, into `out` if that is given. Called on
SymbolicNodes it adds a node, called `name` if that is given, and takes inputs by keyword too.

Other keywords are attributes. They reach the library as they are, so its order of axes holds: `axis=0` is
Julia's last dimension, and a kernel is (height, width).
"""
struct Operator
    name::String
    description::String
    arguments::Vector{@NamedTuple{name::String, type::String, description::String}}
    "The attribute that counts the inputs, or an empty string."
    count_key::String
end

# A handle would not survive precompilation, so an Operator keeps only its name.
operator_handle(name) = result_of(out -> @mx(NNGetOpHandle(name::Cstring, out::Ref{Handle})), Handle)

function Operator(name::String)
    main_name, description, count_key, count = Ref{Cstring}(), Ref{Cstring}(), Ref{Cstring}(), Ref{UInt32}()
    names, types, descriptions = (Ref{Ptr{Cstring}}() for _ in 1:3)
    @mx MXSymbolGetAtomicSymbolInfo(operator_handle(name)::Handle, main_name::Ref{Cstring},
        description::Ref{Cstring}, count::Ref{UInt32}, names::Ref{Ptr{Cstring}}, types::Ref{Ptr{Cstring}},
        descriptions::Ref{Ptr{Cstring}}, count_key::Ref{Cstring}, C_NULL::Ptr{Cstring})
    rows = zip((copy_texts(column[], count[]) for column in (names, types, descriptions))...)
    arguments = [NamedTuple{(:name, :type, :description)}(row) for row in rows]
    Operator(name, unsafe_string(description[]), arguments, unsafe_string(count_key[]))
end

Base.show(io::IO, op::Operator) = print(io, "Ops.", op.name)

function Base.show(io::IO, ::MIME"text/plain", op::Operator)
    println(io, op.name, ": ", op.description)
    for argument in op.arguments
        println(io, "  ", argument.name, " (", argument.type, "): ", argument.description)
    end
end

attribute_text(value) = string(value)
attribute_text(::Nothing) = "None"
attribute_text(value::AbstractFloat) = string(Float64(value))  # a Float32 may print as 1.0f-5
attribute_text(T::Type) = lowercase(string(T))
attribute_text(values::Union{Tuple,AbstractVector}) = "(" * join(map(attribute_text, values), ", ") * ")"

function pack_attributes(attributes)
    String[string(key) for (key, _) in attributes], String[attribute_text(value) for (_, value) in attributes]
end

function (op::Operator)(inputs::Owner...; keywords...)
    # Operators without inputs, such as _zeros, make a node only if they are given a name.
    is_symbolic = haskey(keywords, :name) || any(x -> x isa SymbolicNode, Any[inputs..., values(keywords)...])
    is_symbolic ? add_node(op, inputs; keywords...) : compute(op, inputs; keywords...)
end

function compute(op::Operator, inputs; out::Union{NDArray,Nothing}=nothing, attributes...)
    keys, values = pack_attributes(attributes)
    given = Handles([out])
    count = Ref{Cint}(isnothing(out) ? 0 : 1)
    outputs = Ref{Ptr{Handle}}(isnothing(out) ? C_NULL : pointer(given.handles))
    GC.@preserve given @mx MXImperativeInvoke(operator_handle(op.name)::Handle, length(inputs)::Cint,
        Handles(inputs)::Ptr{Handle}, count::Ref{Cint}, outputs::Ref{Ptr{Handle}}, length(keys)::Cint,
        keys::Ptr{Cstring}, values::Ptr{Cstring})
    isnothing(out) || return out
    results = wrap_arrays(outputs[], count[])
    length(results) == 1 ? only(results) : results
end

# The library never invents names.
const NODE_COUNT = Threads.Atomic{Int}(0)
new_name(op::Operator) = lowercase(op.name) * string(Threads.atomic_add!(NODE_COUNT, 1))

function add_node(op::Operator, positional; name=new_name(op), keywords...)
    named = [key => value for (key, value) in keywords if value isa SymbolicNode]
    inputs = Any[positional..., last.(named)...]
    keys, values = pack_attributes([key => value for (key, value) in keywords if !(value isa SymbolicNode)])
    if !isempty(op.count_key) && op.count_key ∉ keys
        push!(keys, op.count_key)
        push!(values, string(length(inputs)))
    end
    node = new_symbol() do out
        @mx MXSymbolCreateAtomicSymbol(operator_handle(op.name)::Handle, length(keys)::UInt32,
            keys::Ptr{Cstring}, values::Ptr{Cstring}, out::Ref{Handle})
    end
    slots = isempty(named) ? C_NULL : String[input_names(op, length(positional)); string.(first.(named))]
    @mx MXSymbolCompose(node::Handle, string(name)::Cstring, length(inputs)::UInt32, slots::Ptr{Cstring},
        Handles(inputs)::Ptr{Handle})
    node
end

"The names of the first `count` inputs."
function input_names(op::Operator, count)
    names = [argument.name for argument in op.arguments if startswith(argument.type, "NDArray")]
    count <= length(names) || throw(ArgumentError("$op cannot take $count inputs by position and more by name"))
    names[1:count]
end

function operator_names()
    count, names = Ref{UInt32}(), Ref{Ptr{Cstring}}()
    @mx MXListImplementedOpNames(count::Ref{UInt32}, names::Ref{Ptr{Cstring}})
    copy_texts(names[], count[])
end

"All operators, such as `Ops.FullyConnected`. The module is bare, so that `sum` and the like are free names."
baremodule Ops end

# This runs at precompilation, which is repeated when the library changes.
include_dependency(dlpath(open_library()))
for name in operator_names()
    Core.eval(Ops, :(const $(Symbol(name)) = $(Operator(name))))
end

for T in (NDArray, SymbolicNode)
    @eval begin
        Base.:+(a::$T, b::$T) = Ops.elemwise_add(a, b)
        Base.:-(a::$T, b::$T) = Ops.elemwise_sub(a, b)
        Base.:*(a::$T, b::Real) = Ops._mul_scalar(a; scalar=Float64(b))
        Base.:*(a::Real, b::$T) = b * a
        # The library sees both matrices transposed, and (AB)' = B'A'.
        Base.:*(a::$T, b::$T) = Ops.dot(b, a)
    end
end
