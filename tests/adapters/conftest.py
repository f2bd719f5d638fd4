import pytest


@pytest.fixture
def one_torch_thread():
    """Small networks train fastest on one thread, and give the same result on any machine."""
    torch = pytest.importorskip("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
