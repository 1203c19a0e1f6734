# Calls, errors and ownership.

"A failure that the library reported."
struct MXError <: Exception
    message::String
end

Base.showerror(io::IO, error::MXError) = print(io, error.message)

const Handle = Ptr{Cvoid}
const CPU = 1
const LIBRARY = Ref{Handle}(C_NULL)

# Without MXNET_HOME, the system's search path is used.
open_library() = LIBRARY[] = dlopen(joinpath(get(ENV, "MXNET_HOME", ""), "libmx.so"))

entry_point(name::Symbol) = dlsym(LIBRARY[], name)

function check(status)
    status == 0 && return
    throw(MXError(unsafe_string(ccall(entry_point(:MXGetLastError), Cstring, ()))))
end

"`@mx MXFunction(value::Type, ...)` calls a C function, and throws if it fails."
macro mx(call)
    name = QuoteNode(call.args[1])
    values = [esc(argument.args[1]) for argument in call.args[2:end]]
    types = [esc(argument.args[2]) for argument in call.args[2:end]]
    :(check(ccall(entry_point($name), Cint, ($(types...),), $(values...))))
end

"Calls `f` with a place for a result of type `T`, and returns that result."
function result_of(f, ::Type{T}) where {T}
    out = Ref{T}()
    f(out)
    out[]
end

# The library reuses the memory of the lists that it returns, so they are copied at once.
copy_list(list::Ptr{T}, count) where {T} = T[unsafe_load(list, i) for i in 1:count]
copy_texts(list, count) = String[unsafe_string(text) for text in copy_list(list, count)]

"Has a field `handle`, which is freed when the object is collected or given to `finalize`."
abstract type Owner end

function freed_by(free::Symbol, owner::Owner)
    finalizer(owner) do dying
        ccall(entry_point(free), Cint, (Handle,), dying.handle)
        dying.handle = C_NULL  # a later use is then an error, not a crash
    end
end

# Passing the owner to ccall, and not its handle, keeps it alive during the call.
Base.unsafe_convert(::Type{Handle}, owner::Owner) = owner.handle

# A copy of the fields would be left with a freed handle.
Base.deepcopy_internal(owner::Owner, ::IdDict) = throw(ArgumentError("cannot deepcopy a $(typeof(owner))"))

"A list of handles for ccall that keeps their owners alive. `nothing` gives NULL."
struct Handles
    owners::Vector{Any}
    handles::Vector{Handle}
end

Handles(owners) = Handles(Any[owners...], Handle[isnothing(each) ? C_NULL : each.handle for each in owners])
Base.unsafe_convert(::Type{Ptr{Handle}}, list::Handles) = pointer(list.handles)

"Seeds the library's random operators."
seed!(seed::Integer) = @mx MXRandomSeed(seed::Cint)
