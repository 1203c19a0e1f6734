using LibMX
using Test

@testset "column-major order" begin
    a, b = Float32[1 2 3; 4 5 6], Float32[1 0; 2 1; 0 3]
    @test size(NDArray(a)) == (2, 3)
    @test Array(NDArray(a)) == a
    @test Array(NDArray(a')) == a'
    @test Array(Ops.shape_array(NDArray(a))) == [3, 2]
    @test Array(Ops.sum(NDArray(a); axis=0)) == [6, 15]
    @test Array(NDArray(a) * NDArray(b)) == a * b
    cube = reshape(1:24, 2, 3, 4)
    @test Array(Ops.transpose(NDArray(cube))) == permutedims(cube, (3, 2, 1))
    @test_throws DimensionMismatch copy!(NDArray(a), b)
end

@testset "dtypes and files" begin
    for T in (Float16, Float64, UInt8, Int8, Int32, Bool)
        @test Array(Ops.cast(NDArray(Float32[0, 1]); dtype=T))::Vector{T} == [0, 1]
    end
    @test_throws "no arrays of ComplexF64" NDArray([1.0im])
    mktempdir() do folder
        path = joinpath(folder, "net.params")
        save_arrays(path, Dict("arg:w" => NDArray([1 2 3]), "aux:m" => NDArray([4.0])))
        arguments, states = load_params(path)
        @test Array(arguments[:w]) == [1 2 3]
        @test collect(keys(states)) == [:m]
        @test_throws MXError load_arrays(joinpath(folder, "absent"))
    end
end

@testset "operators" begin
    x = NDArray(Float32[1, 2])
    @test Array(3x - x + x) == [3, 6]
    @test Ops._mul_scalar(x; scalar=1.0f10, out=x) === x
    @test Array(x) == [1.0f10, 2.0f10]
    @test Array.(Ops.split(NDArray([1, 2]); num_outputs=2, axis=0)) == [[1], [2]]
    @test occursin("num_hidden", repr("text/plain", Ops.FullyConnected))
    @test_throws "axle" Ops.sum(x; axle=0)
    @test_throws MXError x + NDArray(Float32[1, 2, 3])
    @test_throws MXError Array(Ops.take(x, NDArray([5]); mode=:raise))
end

@testset "ownership" begin
    x = NDArray([1.0])
    y = 2x
    finalize(x)
    @test Array(y) == [2]
    @test_throws MXError Array(x)
    @test_throws ArgumentError deepcopy(y)
end

dense() = Ops.FullyConnected(variable(:data); weight=variable(:w), num_hidden=1, name=:fc)

@testset "symbols" begin
    @test list_arguments(dense()) == [:data, :w, :fc_bias]
    @test list_auxiliary_states(Ops.BatchNorm(dense(); name=:bn)) == [:bn_moving_mean, :bn_moving_var]
    @test infer_shape(dense(); data=(3, 5)).arguments == [(3, 5), (3, 1), (1,)]
    @test isnothing(infer_shape(dense()))
    joined = Ops.concat(variable(:a), variable(:b); dim=0)
    @test infer_shape(joined; a=(2, 3), b=(2, 4)).outputs == [(2, 7)]
    mktempdir() do folder
        save_symbol(joinpath(folder, "net.json"), dense())
        @test list_outputs(load_symbol(joinpath(folder, "net.json"))) == [:fc_output]
    end
end

@testset "bind" begin
    args = (data=NDArray([1.0 3; 2 4]), w=NDArray([3.0; 4;;]), fc_bias=NDArray([5.0]))
    gradient = NDArray([10.0; 10;;])
    executor = bind(dense(), args; args_grad=(w=gradient,), grad_req=:add)
    GC.gc()
    @test Array(only(forward(executor; is_train=true))) == [16 30]
    backward(executor, NDArray([1.0 2]))
    @test vec(Array(gradient)) == [17, 20]
    copy!(args.fc_bias, [0])
    @test Array(only(forward(executor))) == [11 25]
    @test occursin("Op:FullyConnected, Name=fc", debug_str(executor))
    @test Array(only(forward(bind(dense(), collect(args))))) == [11 25]
    @test_throws "args is missing w, fc_bias" bind(dense(), (data=args.data,))
    @test_throws ":sum" bind(dense(), args; grad_req=:sum)
end

@testset "simple_bind and copy_params_from" begin
    executor = simple_bind(dense(); data=(2, 1))
    @test keys(executor.grad_dict) == Set([:w, :fc_bias])
    @test keys(simple_bind(dense(); data=(2, 1), grad_req=(data=:write,)).grad_dict) == Set([:data])
    copy_params_from(executor, (w=[3; 4;;], fc_bias=NDArray([5.0]), other=[1]); allow_extra_params=true)
    @test_throws "no argument :other" copy_params_from(executor, (fc_bias=[0], other=[1]))
    @test_throws "w has size (2, 1)" copy_params_from(executor, (fc_bias=[0], w=[3 4]))
    @test Array(only(forward(executor; data=[1; 2;;]))) == [16;;]

    copy_params_from(executor, (data=executor.arg_dict[:w], w=executor.arg_dict[:data]))
    @test vec.(Array.([executor.arg_dict[:data], executor.arg_dict[:w]])) == [[3, 4], [1, 2]]
    @test_throws "two inputs have one name" simple_bind(variable(:a) + variable(:a); a=(1,))
end

@testset "models" begin
    mktempdir() do folder
        save_symbol(joinpath(folder, "net-symbol.json"), dense())
        @test_throws "lack w, fc_bias" Model(folder)
        weights = Dict("arg:w" => NDArray(Float32[3; 4;;]), "arg:fc_bias" => NDArray(Float32[5]))
        save_arrays(joinpath(folder, "net-0001.params"), weights)
        model = Model(folder)
        @test (list_inputs(model), list_outputs(model)) == ([:data], [:fc_output])
        @test only(model([1; 2;;]))::Matrix{Float32} == [16;;]
        @test only(model(data=NDArray([1.0 3; 2 4]))) == [16 30]
        @test_throws "no input 'image'" model(image=[1; 2;;])
        @test_throws "data is missing" model()
    end
end
