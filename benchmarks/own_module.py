"""Time `gs.analyze` of our own MLP on C599 against one that has to be checked on every input.

python benchmarks/own_module.py
"""

import time

import torch

import grokscope as gs


def seconds(model):
    began = time.process_time()
    gs.analyze(model, group="C599", as_is=True)
    return time.process_time() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    plain, hooked = gs.MLP(599), gs.MLP(599)
    hooked.register_forward_hook(lambda *_: None)  # a hook could change any answer
    seconds(plain)  # compiles the kernels
    own, checked = seconds(plain), seconds(hooked)
    print(f"gs.MLP(599): {own:.1f} s. With a hook: {checked:.1f} s. Ratio: {own / checked:.2f}")
