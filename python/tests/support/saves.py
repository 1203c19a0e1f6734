"""Every kind of save, as a program: `saves.py FATE [KIND...]`, where FATE is done, full or killed.

Each kind works in a folder of its name and in a process of its own, whose exit status is printed. The
files are small if FATE is done, and otherwise larger than the disk allows.
"""

import os
import resource
import signal
import sys
from pathlib import Path

import mx
import mx.cli.im2rec
import mx.profiler

ROOM = 10_000


def trained(size):
    module = mx.mod.Module(
        mx.sym.MakeLoss(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1)), label_names=None
    )
    module.bind([("data", (1, size))])
    module.init_params()
    module.init_optimizer(optimizer="adam")
    module.forward_backward(mx.io.DataBatch([mx.nd.ones((1, size))]))
    module.update()
    return module


def profile(size):
    mx.profiler.set_config(filename="profile.json")
    mx.profiler.set_state("run")
    mx.profiler.Marker(mx.profiler.Domain("d"), "m" * size).mark()
    mx.profiler.dump()


def records(size):
    writer = mx.recordio.MXRecordIO("a.rec", "w")
    for _ in range(20):
        writer.write(bytes(size // 10))
    writer.close()


def indexed(record_size, key_size):
    writer = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w", str)
    for key in range(20):
        writer.write_idx(str(key) * key_size, bytes(record_size))
    writer.close()


def im2rec(count, size, *options):
    images = Path(f"../images for {Path.cwd().name}")
    images.mkdir(exist_ok=True)
    for index in range(count):
        (images / f"{index:0200}.jpg").write_bytes(bytes(size))
    if mx.cli.main(["im2rec", "a", str(images), "--pass-through", *options]):
        raise OSError("im2rec has failed")


SAVES = {
    "params": lambda size: mx.nd.save("a.params", mx.nd.ones(size)),
    "safetensors": lambda size: mx.nd.save("a.safetensors", mx.nd.ones(size)),
    "npz": lambda size: mx.nd.save("a.npz", mx.nd.ones(size)),
    "symbol": lambda size: mx.sym.var("x" * size).save("a.json"),
    "states": lambda size: trained(size).save_optimizer_states("a.states"),
    "profile": profile,
    "checkpoint": lambda size: mx.model.save_checkpoint(
        "a", 1, mx.sym.var(f"x{size}"), {"w": mx.nd.ones(size)}, {}
    ),
    "module": lambda size: trained(size).save_checkpoint("a", 1, save_optimizer_states=True),
    "records": records,
    "indexed records": lambda size: indexed(size // 10, 1),
    "index": lambda size: indexed(1, size // 10),
    "list": lambda size: im2rec(1 + size // 100, 1, "--list"),
    "im2rec": lambda size: im2rec(20, size // 10),
}


def attempt(kind, fate):
    Path(kind).mkdir(exist_ok=True)
    os.chdir(kind)
    if fate != "done":
        resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, ROOM))
    if (
        fate == "killed"
    ):  # in the very call that writes, and with no more chance to tidy up than SIGKILL leaves
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    SAVES[kind](10 if fate == "done" else 2 * ROOM)


if __name__ == "__main__":
    trained(1)  # so that the children need not each load what they use
    for kind in sys.argv[2:] or SAVES:
        if (child := os.fork()) == 0:
            sys.stdout = sys.stderr
            attempt(kind, sys.argv[1])
            sys.exit()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
