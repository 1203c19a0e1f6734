"A graph of operators: the library's Symbol, a name that Julia has taken."
mutable struct SymbolicNode <: Owner
    handle::Handle
    SymbolicNode(handle::Handle) = freed_by(:MXSymbolFree, new(handle))
end

new_symbol(create) = SymbolicNode(result_of(create, Handle))

"An input of a graph."
variable(name) = new_symbol(out -> @mx MXSymbolCreateVariable(string(name)::Cstring, out::Ref{Handle}))

"Reads a `-symbol.json` file."
load_symbol(path::AbstractString) = new_symbol(out -> @mx MXSymbolCreateFromFile(path::Cstring, out::Ref{Handle}))

"Writes a `-symbol.json` file."
save_symbol(path::AbstractString, node::SymbolicNode) = @mx MXSymbolSaveToFile(node::Handle, path::Cstring)

function list_names(lister::Symbol, node::SymbolicNode)
    count, names = Ref{UInt32}(), Ref{Ptr{Cstring}}()
    check(ccall(entry_point(lister), Cint, (Handle, Ref{UInt32}, Ref{Ptr{Cstring}}), node, count, names))
    Symbol[Symbol(name) for name in copy_texts(names[], count[])]
end

list_arguments(node) = list_names(:MXSymbolListArguments, node)
list_auxiliary_states(node) = list_names(:MXSymbolListAuxiliaryStates, node)
list_outputs(node) = list_names(:MXSymbolListOutputs, node)

Base.show(io::IO, node::SymbolicNode) = print(io, "SymbolicNode for ", join(list_outputs(node), ", "))

"Named shapes as the library takes them: the names, all sizes in one list, and where each shape starts in it."
function pack_shapes(shapes)
    names, sizes, offsets = String[], Int64[], Int64[0]
    for (name, shape) in shapes
        push!(names, string(name))
        append!(sizes, library_shape(shape))
        push!(offsets, length(sizes))
    end
    names, sizes, offsets
end

"Where the library reports a list of shapes."
shape_list() = (count=Ref{Csize_t}(), ranks=Ref{Ptr{Cint}}(), sizes=Ref{Ptr{Ptr{Int64}}}())

function copy_shapes(list)
    map(julia_shape, copy_list(list.sizes[], list.count[]), copy_list(list.ranks[], list.count[]))
end

"""
    infer_shape(node; shapes...)

The shapes of the `arguments`, `outputs` and auxiliary `states`, or `nothing` if those given are too few.
"""
function infer_shape(node::SymbolicNode; shapes...)
    names, sizes, offsets = pack_shapes(shapes)
    arguments, outputs, states, complete = shape_list(), shape_list(), shape_list(), Ref{Cint}()
    @mx MXSymbolInferShapeEx64(
        node::Handle, length(names)::UInt32, names::Ptr{Cstring}, offsets::Ptr{Int64}, sizes::Ptr{Int64},
        arguments.count::Ref{Csize_t}, arguments.ranks::Ref{Ptr{Cint}}, arguments.sizes::Ref{Ptr{Ptr{Int64}}},
        outputs.count::Ref{Csize_t}, outputs.ranks::Ref{Ptr{Cint}}, outputs.sizes::Ref{Ptr{Ptr{Int64}}},
        states.count::Ref{Csize_t}, states.ranks::Ref{Ptr{Cint}}, states.sizes::Ref{Ptr{Ptr{Int64}}},
        complete::Ref{Cint})
    complete[] == 0 ? nothing : map(copy_shapes, (; arguments, outputs, states))
end
