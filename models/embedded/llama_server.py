"""The embedded model's process: llama.cpp on loopback, alive for as long as its standard input is open."""

import json
import os
import sys

from planfirst.util.machine import cores

CONTEXT_TOKENS = 8192
PREFIX_CACHE_MIB = 3072


def serve() -> None:
    import xllamacpp

    options = json.loads(sys.stdin.readline())  # not an argument: other users could read the key there
    params = xllamacpp.CommonParams()
    params.model.path = options["file"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [options["key"]]
    params.ui = False
    params.n_ctx = CONTEXT_TOKENS
    params.n_parallel = 1  # more slots would each read the prefix, take their own memory, and time no call alone
    params.cache_ram_mib = PREFIX_CACHE_MIB
    # Past eight threads, memory is the limit and more only contend.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(cores(), 8)
    # On a processor, flash attention writes at two thirds of the speed, and small batches read faster.
    params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    params.n_ubatch = 128
    params.verbosity = 1
    server = xllamacpp.Server(params)
    print(f"\nlistening {server.listening_address}", flush=True)
    sys.stdin.read()  # ends when the parent does, however it dies
    os._exit(0)


if __name__ == "__main__":
    serve()
