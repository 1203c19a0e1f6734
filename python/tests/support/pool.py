"""What the library's memory pool has handed out."""

import mx


def used_bytes():
    mx.nd.waitall()
    return mx.runtime.memory_statistics().used_bytes
