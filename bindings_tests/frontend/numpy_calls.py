"""Calls that mean the same to `mxnet.np` and to NumPy. numpy_properties.py draws the names in them.

| a, b, c    | an array, one that broadcasts with it, and one of its shape, each of any dtype |
| mask, ix   | booleans of a's shape, and indices along its `axis`                            |
| m, w, v    | matrices that can be multiplied, and a vector between them                     |
| s, spd, r  | stacks of regular and of positive definite matrices, and right-hand sides      |
| axis, axes, order | an axis of a; None or some of its axes; a permutation of all            |
| keep, n, k, x, dtype, shape | a bool, a count, an integer, any number, a dtype and a shape  |
"""

UNARY = """
    abs absolute arccos arccosh arcsin arcsinh arctan arctanh bitwise_not cbrt ceil copy cos cosh deg2rad
    degrees exp expm1 fabs fix fliplr flipud floor invert isfinite isinf isnan isneginf isposinf log log10
    log1p log2 logical_not negative ones_like rad2deg radians ravel rint sign sin sinh sqrt square tan tanh
    trunc zeros_like atleast_1d atleast_2d atleast_3d
"""
BINARY = """
    add arctan2 bitwise_and bitwise_or bitwise_xor copysign divide equal greater greater_equal hypot lcm
    ldexp less less_equal maximum minimum mod multiply not_equal power remainder subtract true_divide
"""
REDUCTIONS = "all amax amin any max mean min sometrue std sum var"
JOINS = "vstack row_stack hstack dstack column_stack"
PADDINGS = "constant edge reflect symmetric maximum minimum"
INTERPOLATIONS = "linear lower higher midpoint nearest"

#: These also work on symbols.
CALLS = [
    *(f"np.{name}(a)" for name in UNARY.split()),
    *(f"np.{name}({operands})" for name in BINARY.split() for operands in ("a, b", "a, x", "x, a")),
    *(f"np.{name}(a, axis=axes, keepdims=keep)" for name in REDUCTIONS.split()),
    *(f"np.{name}([a, c, a])" for name in JOINS.split()),
    *(f"np.pad(m, ((n, 5), (1, 0)), mode={mode!r})" for mode in PADDINGS.split()),
    *(
        f"np.percentile(a.clip(-9, 9), 30, axes, interpolation={way!r}, keepdims=keep)"
        for way in INTERPOLATIONS.split()
    ),
    *"""
    np.pad(a, (n, 1), 'constant', constant_values=n); np.reciprocal(a * 2 + 1)
    np.around(a / 3, k); np.round(a); np.round_(a, 1); np.clip(a, x, 2); np.clip(a, None, x)
    np.nan_to_num(a); np.nan_to_num(a, nan=1, posinf=2, neginf=3); np.polyval(v, a)
    np.where(mask, a, b); np.where(b, a, abs(x)); np.where(b, abs(x), a); np.where(a, x, 2)
    np.sum(np.nan_to_num(a, posinf=0, neginf=0), axes, dtype)
    np.sum(a, axis=axes, initial=n); np.mean(a, axes, dtype)
    np.prod(a, axis=axis, keepdims=keep, initial=2); np.product(a, axis=axis, dtype=dtype)
    np.max(a, axis=axes, initial=n); np.min(a, axis=axes, initial=n)
    np.var(a, axes, 'float64', ddof=1); np.std(a, axes, ddof=n); np.cumsum(a); np.cumsum(a, axis, 'float64')
    np.argmax(a); np.argmax(a, axis); np.argmin(a); np.argmin(a, axis)
    np.average(a, axes); np.average(a, axes, np.abs(c) + 1, True); np.average(m, 1, np.abs(v) + 1, True)
    np.quantile(a, 0.5); np.quantile(a, np.linspace(0, 1, 3), axis)
    np.sort(a, axis); np.sort(a, None); np.argsort(a, axis, 'stable')
    np.reshape(a, -1); np.reshape(m, (-1, 1), 'F'); np.reshape(a, shape); np.expand_dims(a, k)
    np.squeeze(a); np.squeeze(a, axes); np.transpose(a); np.transpose(a, order); np.swapaxes(a, axis, 0)
    np.moveaxis(a, axis, k); np.broadcast_to(b, shape); np.flip(a, axes); np.rot90(a, k, (axis, 0))
    np.roll(a, k); np.roll(a, k, axis); np.roll(m, (k, n), (0, 1)); np.tile(a, shape); np.tile(a, n)
    np.repeat(a, n); np.repeat(a, n, axis); np.resize(a, shape)
    np.concatenate([a, c], axis); np.concatenate([a, b], None); np.append(a, c, axis); np.stack([a, c], k)
    np.split(a, [k, n], axis); np.split(a, 2, axis); np.array_split(a, 2, axis)
    np.hsplit(a, [n]); np.hsplit(a, 1); np.vsplit(a, [1, n]); np.dsplit(a, [n])
    np.diag(m, k); np.diag(v, k); np.diagflat(a, k); np.diagonal(a, k, axis, 0); np.trace(a, k, 0, axis)
    np.tril(a, k); np.diff(a, n, axis); np.ediff1d(a); np.ediff1d(a, c, 1); np.ediff1d(a, n, c)
    np.take(a, ix, axis); np.take(a, ix)
    np.take(a, ix * 2, axis, mode='wrap'); np.take(a, ix, axis, mode='clip')
    np.insert(a, k, n, axis); np.insert(a, k, v); np.insert(m, k, v, 0); np.insert(m, k, v, 1)
    np.insert(a, ix, n, axis); np.insert(a, ix, np.take(c, ix, axis), axis);
    np.insert(a, slice(k, None, -2), n, axis)
    np.delete(a, k, axis); np.delete(a, ix, axis); np.delete(a, ix); np.delete(a, slice(k, None, 2), axis)
    np.unique(a); np.unique(np.ravel(a), True, True, True); np.unique(m * 0 + (m > 0), True, False, True, 0)
    np.bincount(np.ravel(np.abs(ix)), minlength=n); np.bincount(np.argsort(v), v)
    np.histogram(v, n + 1, (-2, 2)); np.histogram(v, np.linspace(-4, 4, 5))
    np.zeros(shape, dtype); np.ones(shape, dtype); np.full(shape, x, dtype); np.full_like(a, x)
    np.ones_like(a, dtype); np.eye(n); np.eye(n, 2, k, dtype); np.identity(n, dtype); np.indices(shape, dtype)
    np.arange(n); np.arange(k, 3, 0.5); np.arange(3, k, -1, 'int32'); np.linspace(x, 2, n, keep)
    np.linspace(k, 2, 5, dtype='int32'); np.logspace(x, 2, n, keep, 2); np.hanning(k)
    np.hamming(k); np.blackman(k)
    np.dot(a, b); np.dot(m, w); np.dot(a, v); np.matmul(a, b)
    np.matmul(m, w); np.matmul(v, w); np.matmul(m, v)
    np.inner(m, v); np.outer(a, v); np.vdot(a, c); np.tensordot(m, w, 1); np.tensordot(a, c, (order, order))
    np.einsum('ij,jk,j', m, w, v); np.einsum('...,...', a, b); np.einsum('...ii->...i', s)
    np.einsum('ij,j->ji', m, v, optimize=keep)
    np.linalg.norm(a); np.linalg.norm(a, n, axis, keep)
    np.linalg.norm(v, float('inf')); np.linalg.norm(s, 'nuc', (-2, -1))
    np.linalg.norm(s, 2, (-1, -2), keep); np.linalg.norm(m, 'fro'); np.linalg.norm(m, k)
    np.linalg.cholesky(spd); np.linalg.det(s); np.linalg.slogdet(s); np.linalg.inv(s); np.linalg.solve(s, r)
    np.linalg.pinv(r, 1e-5); np.linalg.tensorinv(s, 1); np.linalg.tensorsolve(s, np.sum(r, -1))
    np.linalg.eigvalsh(s, 'U'); np.linalg.eigh(spd)[0]
    np.sort(np.linalg.eigvals(spd)); np.sort(np.linalg.eig(spd)[0])
    np.linalg.svd(s)[1]; np.linalg.norm(s, 1, (-1, -2), keep); np.linalg.norm(a, -1, (axis, 0))
    a + b; x - a; a * x; a / b; x / a; a % b; a ** n; -(a * 1); a == b; a < x; a.T; a.astype(dtype)
    a.astype('int64') + (2**60 + 1) - 2**60; (2**60 + 1) - a.astype('int64') == 2**60
    np.where(a > 0, 2**60 + 1, a.astype('int64')) % 10; np.where(a > 0, a.astype('int64'), 2**60 + 1) % 10
    a.sum(axes); a.mean(axes); a.max(axes); a.clip(-1, 1); a.flatten(); a.cumsum(axis); a.repeat(n, axis)
    a[k]; a[k:]; a[::-1]; m[:, k]; m[k, 1:]
    """.replace("\n", ";").split(";"),
]

EAGER_CALLS = """
    a[mask]; a[ix]; m[ix, ix]; np.eye(3)[:, [k // 2, -1]]; a[None, ..., ::2]
    a[()]; m[m[:, 0] > 0]; list(a); m[k, k]
    assigned(a, mask, n); assigned(a, mask, c[mask]); assigned(m, m[:, 0] > 0, v); assigned(a, ix, n)
    assigned(a, k, n); assigned(m, ..., v); assigned(m, (slice(None), k), n); assigned(a, (), n)
    np.nonzero(a); np.where(a); np.delete(v, v > 0)
    np.broadcast_arrays(a, b); np.meshgrid(v, m, indexing='ij')
    np.diag_indices_from(s); np.unravel_index(np.abs(ix), (2, 3)); np.shape(a); np.array(a, dtype)
    np.empty(shape, dtype).shape; np.empty_like(a).shape; np.linspace(x, 2, n + 2, keep, True)
    np.shares_memory(a, a[1:]); np.may_share_memory(a[:1], a[1:]); np.shares_memory(a, c)
    np.genfromtxt(['1 2.5', '3 4']); np.add(a, a, out=a); np.cumsum(s, -1, out=s); np.maximum(s, x, out=s)
    sorted_in_place(a, axis); np.unique(a, return_inverse=True)[0]; m @ w
    ~mask | (a > 0); a.any(); a.all(axes)
    np.linalg.matrix_power(s, 2); np.linalg.multi_dot([s, r]); np.linalg.qr(spd)[1]; np.linalg.cond(spd)
    np.linalg.matrix_rank(spd); np.linalg.lstsq(s, r, rcond=None)[0]; np.isclose(a, b); np.count_nonzero(a)
""".replace("\n", ";").split(";")

#: NumPy has none of these, so numpy_scenarios.py compares them with MXNet, on arrays of its own.
EXTENSION_CALLS = """
    npx.activation(m, 'softrelu'); npx.leaky_relu(m, act_type='elu', slope=0.5); npx.relu(m); npx.sigmoid(m)
    npx.softmax(m, axis=0, temperature=2); npx.log_softmax(m, axis=-1); npx.smooth_l1(m, 2); npx.erf(m)
    npx.erfinv(u); npx.gamma(u); npx.gammaln(u); npx.cast(m, 'int32'); npx.dropout(m, 0.5); npx.shape_array(x)
    npx.arange_like(m, 1, 2, axis=1); npx.batch_flatten(x); npx.reshape_like(m, m.T); npx.nonzero(m > 0)
    npx.reshape(x, (-5, -2, -6, 2, -1)); npx.reshape(x, (-1, -5), reverse=True)
    npx.constraint_check(u >= 0, 'no')
    npx.slice(x, (0, 2), (None, 0), (1, -1)); npx.gather_nd(m, np.stack([ids, ids])); npx.pick(m, ids, 1)
    npx.one_hot(ids, 4, 2, -1, 'float64'); npx.one_hot(ids[0], 3)
    npx.topk(m, 1, 2, 'both', True, 'int32'); npx.sequence_mask(m, ids, True, -1, 1)
    npx.embedding(ids, m, 3, 4)
    npx.batch_dot(x[0], x[1], transpose_b=True); npx.layer_norm(m, u[0], u[1], -1, 0.01)
    npx.fully_connected(x, m, ids, num_hidden=3, flatten=False); npx.pooling(x, (2, 2), 'avg', stride=(2, 1))
    npx.convolution(x, w, ids, (2, 2), pad=(1, 0), num_filter=3)
    npx.deconvolution(x, w, kernel=(2, 2), stride=(2, 2), num_filter=3, no_bias=True)
    npx.batch_norm(x, ids + 1, ids + 2, mean, variance, fix_gamma=False)
    npx.rnn(x[0], flat, x[1, :1, :, :3], x[0, :1, :, :3], state_size=3, num_layers=1, mode='lstm')
    npx.roi_pooling(x, np.arange(5).reshape(1, 5) * 0.7, (2, 2), 1); npx.multibox_prior(x, (0.5,), (1, 2))
    npx.multibox_detection(u.reshape(1, 4, 3), m.reshape(1, 12), np.sort(u).reshape(1, 3, 4), nms_threshold=1)
    npx.multibox_target(np.sort(u).reshape(1, 3, 4), np.arange(5).reshape(1, 1, 5) / 4, m.reshape(1, 4, 3))
    npx.image.adjust_lighting(picture.astype('float32'), (0.1, 0.2, 0.3)); npx.image.to_tensor(picture)
    npx.image.normalize(x, 0.5, 2); npx.image.crop(picture, 1, 1, 3, 2)
    npx.image.flip_left_right(picture); npx.image.flip_top_bottom(picture)
    npx.image.resize(picture, 10, interp=0)
""".replace("\n", ";").split(";")

#: The mean and the spread of many draws must be NumPy's. `p` is an array of positive parameters.
RANDOM_CALLS = """
    np.random.beta(2, p, size); np.random.chisquare(3, size)
    np.random.chisquare(p, size); np.random.choice(5, size)
    np.random.choice(p, size, True, p / p.sum()); np.random.choice(9000, size, False)
    np.random.exponential(p, size)
    np.random.gamma(p, 2, size); np.random.gamma(0.5, p, size); np.random.gumbel(p, 2, size)
    np.random.logistic(1, p, size); np.random.lognormal(p, 0.25, size)
    np.random.multinomial(9, [0.2, 0.8], size[0])
    np.random.multivariate_normal(p, np.array([[1, 2], [2, 9.0]]), size[0]); np.random.normal(p, p, size)
    np.random.pareto(p + 9, size); np.random.power(p, size)
    np.random.rand(*size); np.random.randint(-3, 9, size)
    np.random.randn(*size); np.random.rayleigh(p, size)
    np.random.uniform(-1, p, size); np.random.weibull(p + 1, size)
    shuffled(np.random.shuffle, np.arange(2 * size[0]).reshape(size))[: size[0] // 2]
""".replace("\n", ";").split(";")

CALLS, EAGER_CALLS, EXTENSION_CALLS, RANDOM_CALLS = (
    [call.strip() for call in calls if call.strip()]
    for calls in (CALLS, EAGER_CALLS, EXTENSION_CALLS, RANDOM_CALLS)
)
