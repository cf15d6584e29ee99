from types import SimpleNamespace

import numpy as np
import pytest
import torch

from recon.data.tables import Mapped, on_device, read_table


def test_a_table_holds_every_view_in_order_with_bad_pixels_blanked():
    random = np.random.default_rng(0)
    values = [random.uniform(0, 1, (count, 3)).astype(np.float32) for count in (20_000, 5, 9_000)]
    values[0][10_000, 1], values[2][-1, 2] = np.nan, 1e6  # The second is past half precision.
    views = [SimpleNamespace(mask=np.ones(len(each), bool), cues={"image": each.copy}) for each in values]
    expected = np.concatenate([np.full((1, 3), np.nan), *values])
    expected[[10_001, -1]] = np.nan
    np.testing.assert_allclose(read_table(views, "image", 7.0)[0].numpy(), expected, atol=5e-4)


def test_the_array_offered_to_cuda_is_the_table_itself():
    table = torch.randn(5, 4, 3).half()
    # NumPy reads the same protocol under another name.
    seen = np.asarray(SimpleNamespace(__array_interface__=Mapped(table).__cuda_array_interface__))
    table[2] = 7
    assert torch.equal(torch.from_numpy(seen).view(table.dtype).view(table.shape), table)


@pytest.mark.gpu
def test_tables_past_the_budget_take_no_gpu_memory():
    tables = {"large": torch.randn(1 << 22, 3).half(), "small": torch.rand(1000) > 0.5}
    before = torch.cuda.memory_allocated()
    placed = on_device(tables, torch.device("cuda", 0), 0.001)
    assert torch.cuda.memory_allocated() - before < 1e6
    rows = torch.randperm(1000)
    for name, table in tables.items():
        assert torch.equal(placed[name][rows.cuda()].cpu(), table[rows])
