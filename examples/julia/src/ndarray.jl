# Julia is column-major and the library row-major. The same bytes serve both once the shape is reversed.

const DTYPE_CODES = Dict{DataType,Cint}(
    Float32 => 0, Float64 => 1, Float16 => 2, UInt8 => 3, Int32 => 4, Int8 => 5, Int64 => 6, Bool => 7)

dtype_code(T) = get(() -> throw(ArgumentError("libmx has no arrays of $T")), DTYPE_CODES, T)

library_shape(shape) = reverse(Int64[shape...])
julia_shape(sizes, rank) = Tuple(reverse(Int.(copy_list(sizes, rank))))

"""
    NDArray(values)
    NDArray(undef, T, shape)

An array in the library's memory. `Array(x)` waits for its values and copies them out.
"""
mutable struct NDArray <: Owner
    handle::Handle
    NDArray(handle::Handle) = freed_by(:MXNDArrayFree, new(handle))
end

function NDArray(::UndefInitializer, T::Type, shape::Dims)
    isempty(shape) && throw(ArgumentError("an NDArray needs at least one dimension"))
    NDArray(result_of(Handle) do out
        @mx MXNDArrayCreateEx64(library_shape(shape)::Ptr{Int64}, length(shape)::Cint, CPU::Cint, 0::Cint,
            0::Cint, dtype_code(T)::Cint, out::Ref{Handle})
    end)
end

NDArray(values::AbstractArray) = copy!(NDArray(undef, eltype(values), size(values)), values)

wrap_arrays(list, count) = NDArray[NDArray(handle) for handle in copy_list(list, count)]

function Base.size(x::NDArray)
    rank, sizes = Ref{Cint}(), Ref{Ptr{Int64}}()
    @mx MXNDArrayGetShapeEx64(x::Handle, rank::Ref{Cint}, sizes::Ref{Ptr{Int64}})
    julia_shape(sizes[], rank[])
end

function Base.eltype(x::NDArray)
    code = result_of(out -> @mx(MXNDArrayGetDType(x::Handle, out::Ref{Cint})), Cint)
    T = findfirst(==(code), DTYPE_CODES)
    isnothing(T) ? throw(ArgumentError("Julia has no type for dtype $code; use Ops.cast")) : T
end

Base.ndims(x::NDArray) = length(size(x))
Base.length(x::NDArray) = prod(size(x))
Base.show(io::IO, x::NDArray) = print(io, join(size(x), "×"), " NDArray of ", eltype(x))

function Base.Array(x::NDArray)
    values = Array{eltype(x)}(undef, size(x))
    @mx MXNDArraySyncCopyToCPU(x::Handle, values::Ptr{Cvoid}, length(values)::Csize_t)
    values
end

function check_same_size(target, source, name="the array")
    size(target) == size(source) && return
    throw(DimensionMismatch("$name has size $(size(target)), but got $(size(source))"))
end

function Base.copy!(target::NDArray, source::AbstractArray)
    check_same_size(target, source)
    values = convert(Array{eltype(target)}, source)
    @mx MXNDArraySyncCopyFromCPU(target::Handle, values::Ptr{Cvoid}, length(values)::Csize_t)
    target
end

function Base.copy!(target::NDArray, source::NDArray)
    check_same_size(target, source)
    Ops._copyto(source; out=target)
end

"Writes a dictionary of NDArrays to a `.params` file."
function save_arrays(path::AbstractString, arrays::AbstractDict)
    names = String[string(name) for name in keys(arrays)]
    @mx MXNDArraySave(path::Cstring, length(names)::UInt32, Handles(values(arrays))::Ptr{Handle},
        names::Ptr{Cstring})
end

"The arrays of a file: a dictionary, or a vector if they have no names."
function load_arrays(path::AbstractString)
    count, handles = Ref{UInt32}(), Ref{Ptr{Handle}}()
    name_count, names = Ref{UInt32}(), Ref{Ptr{Cstring}}()
    @mx MXNDArrayLoad(path::Cstring, count::Ref{UInt32}, handles::Ref{Ptr{Handle}}, name_count::Ref{UInt32},
        names::Ref{Ptr{Cstring}})
    arrays = wrap_arrays(handles[], count[])
    name_count[] == count[] ? Dict(zip(Symbol.(copy_texts(names[], count[])), arrays)) : arrays
end

"The arguments and the auxiliary states in a checkpoint's `.params` file, for `copy_params_from`."
function load_params(path::AbstractString)
    arrays = load_arrays(path)
    arrays isa Dict || throw(ArgumentError("the arrays in $path have no names"))
    map(("arg:", "aux:")) do prefix
        Dict{Symbol,NDArray}(Symbol(chopprefix(string(name), prefix)) => array
                             for (name, array) in arrays if startswith(string(name), prefix))
    end
end
