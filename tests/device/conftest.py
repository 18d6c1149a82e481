import os

import pytest

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
    torch.set_num_threads(1)  # its threads would spin against those of the other workers


@pytest.fixture(params=["cuda"] if torch.cuda.is_available() else ["cpu:0"])
def device(request, monkeypatch):
    """A GPU if there is one. It takes even the smallest tables, in several blocks."""
    from dualflat.device import backend, hardware
    from dualflat.engine.sources import full_data

    monkeypatch.setattr(backend, "_FEWEST", 0)
    for name in "_FEWEST", "_ROWS":  # or a tensor would be its own sample, and come to the host
        monkeypatch.setattr(full_data, name, 200)
    monkeypatch.setattr(hardware.Hardware, "entries", 20_000)
    monkeypatch.setattr(hardware.Hardware, "copied_entries", 1500)
    monkeypatch.setenv("DUALFLAT_KERNELS", "torch")
    # Even a tensor in the host's memory is to warn, as one on a GPU would.
    quiet = property(lambda _: False, lambda *_: None)
    monkeypatch.setattr(hardware.Hardware, "is_quiet", quiet)
    return request.param


@pytest.fixture
def tensor(device):
    return lambda x: None if x is None else torch.as_tensor(x, device=device)


@pytest.fixture
def downloaded(monkeypatch):
    """The size in bytes of each tensor that becomes an array, a list or a number."""
    sizes = []

    def counted(method):
        return lambda self, *a, **k: sizes.append(self.nbytes) or method(self, *a, **k)

    for name in ["cpu", "numpy", "tolist", "item", "__bool__", "__float__", "__int__", "__index__"]:
        monkeypatch.setattr(torch.Tensor, name, counted(getattr(torch.Tensor, name)))
    return sizes
