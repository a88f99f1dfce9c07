"""Each test runs on a GPU if there is one, and always with the GPU's code on CPU tensors."""

import pytest
import torch

NO_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_GPU)], autouse=True)
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr("p2prec.gpu.memory.DEVICE", "cpu")
        monkeypatch.setattr("p2prec.runtime.machine.gpus", lambda: (8e9,))
    return request.param
