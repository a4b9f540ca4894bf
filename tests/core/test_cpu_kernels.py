"""Each CPU kernel beside the same in plain torch, in fp64."""

import itertools
import os
import subprocess
import sys

import pytest
import torch
from torch.nn import functional

from clinmlm.core.encoders.cpu import launching, products, rowwise
from clinmlm.core.encoders.cpu.attention import Attention
from clinmlm.core.encoders.dropout import draw_mask, dropout
from clinmlm.core.encoders.rows import Rows
from clinmlm.core.simd.features import has_bf16, has_feature

pytestmark = pytest.mark.slow  # whichever runs first compiles
FP32, BF16 = torch.float32, torch.bfloat16


@pytest.fixture(params=[(FP32, 1), (FP32, 3), (BF16, 1), (BF16, 4)], ids=str)
def dtype(request, monkeypatch):
    """Each precision, in one part and in several."""
    dtype, threads = request.param
    if dtype == BF16 and not has_bf16():
        pytest.skip("this CPU has no bf16 instructions")
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(launching, "LEAST_SHARED_WORK", 0)
    monkeypatch.setattr(products, "has_own_products", lambda: True)
    torch.manual_seed(0)
    return dtype


def assert_close(found, expected, dtype):
    assert found.shape == expected.shape
    assert (found - expected).abs().max() <= (4e-6 if dtype == FP32 else 0.02) * expected.abs().max()


def assert_twins(fast, plain, *inputs):
    """In their results and their gradients."""
    outcomes, gradient = [], None
    for function, given in [(fast, inputs), (plain, [each.double() for each in inputs])]:
        given = [each.detach().requires_grad_() for each in given]
        result = function(*given)
        gradient = torch.randn_like(result) if gradient is None else gradient.double()
        outcomes.append([result, *torch.autograd.grad(result, given, gradient)])
    for found, expected in zip(*outcomes, strict=True):
        assert_close(found, expected, inputs[0].dtype)


def among_nans(rows, columns, dtype):
    """So that a value that is read from outside spoils the result."""
    inner = torch.full((rows + 2, columns + 3), torch.nan, dtype=dtype)[1:-1, 1:-2]
    return inner.copy_(torch.randn(rows, columns))


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 32, 70), (7, 1, 3), (53, 51, 131), (12, 768, 400), (50, 3075, 65)])
def test_a_product_of_any_shape_and_layout(dtype, shape):
    rows, depth, columns = shape
    lefts = among_nans(rows, depth, dtype), among_nans(depth, rows, dtype).T
    rights = among_nans(depth, columns, dtype), among_nans(depth, columns, FP32), among_nans(columns, depth, FP32).T
    for left, right, bias in itertools.product(lefts, rights, [None, torch.randn(columns)]):
        expected = left.double() @ right.to(dtype).double() + (0 if bias is None else bias)
        assert_close(products.product(left, right, bias, FP32), expected, FP32)
        assert_close(products.product(left, right, bias), expected, dtype)


def test_a_rows_product_depends_on_neither_its_batch_nor_the_threads(dtype, monkeypatch):
    rows, weight = torch.randn(40, 100).to(dtype), torch.randn(100, 200)
    together = products.product(rows, weight)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    assert torch.equal(together[9:20], products.product(rows[9:20], weight))


def every_kernel(dtype):
    """The results and gradients of a pass through all of them."""
    torch.manual_seed(0)
    shapes = (300, 40), (72, 40), (72,), (72,), (72,)
    rows, weight, bias, *norm = inputs = [torch.randn(each, dtype=FP32).requires_grad_() for each in shapes]
    hidden = rowwise.Gelu.apply(products.Linear.apply(rows.to(dtype), weight, bias)).unflatten(1, (3, -1))
    blocks = Rows(torch.tensor([0, 90, 300]), 300, 210)
    attended = Attention.apply(hidden, hidden, hidden, blocks, blocks, None).flatten(1)
    logits = rowwise.Norm.apply(attended, *norm, 1e-5, dtype)
    losses = rowwise.cross_entropy_in_place(gradient := logits.detach().clone(), torch.arange(300) % 72)
    return losses, *torch.autograd.grad(logits, inputs, gradient)


def test_no_result_or_gradient_depends_on_the_threads(dtype, monkeypatch):
    found = every_kernel(dtype)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    assert all(map(torch.equal, found, every_kernel(dtype)))


def test_nor_on_torchs_default_type(dtype, request):
    expected = every_kernel(dtype)
    request.addfinalizer(lambda: torch.set_default_dtype(FP32))
    torch.set_default_dtype(BF16)
    assert all(map(torch.equal, every_kernel(dtype), expected))


def test_linear(dtype):
    inputs = torch.randn(33, 40).to(dtype), torch.randn(70, 40), torch.randn(70)
    assert_twins(products.Linear.apply, functional.linear, *inputs)


def test_gelu(dtype):
    assert_twins(rowwise.Gelu.apply, functional.gelu, torch.linspace(-7, 7, 37 * 50).view(-1, 37).to(dtype))
    far = torch.tensor([[-1e30, -1e4, 1e4, 1e30, torch.nan]], dtype=dtype)
    torch.testing.assert_close(rowwise.Gelu.apply(far), far.clamp(min=0), equal_nan=True)


def test_norm(dtype):
    assert_twins(
        lambda *given: rowwise.Norm.apply(*given, 1e-5, dtype),
        lambda rows, *weights: functional.layer_norm(rows, [37], *weights, 1e-5),
        *((torch.randn(20, 37) + 3).to(dtype), torch.randn(37), torch.randn(37)),
    )


def test_dropout(dtype):
    mask = draw_mask(rows := torch.randn(20, 37).to(dtype), 0.3)
    assert_twins(lambda rows: rowwise.Dropout.apply(rows, mask), lambda rows: dropout(rows, mask), rows)


def test_cross_entropy(dtype):
    logits, labels = (torch.randn(9, 311) * torch.logspace(-1, 2, 9)[:, None]).to(dtype), torch.arange(310, 0, -35)
    expected = functional.cross_entropy(plain := logits.double().requires_grad_(), labels, reduction="none")
    torch.testing.assert_close(rowwise.cross_entropy_in_place(logits, labels), expected.float())
    assert_close(logits, torch.autograd.grad(expected.sum(), plain)[0], dtype)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_logit_that_is_not_finite_shows_in_the_loss_and_the_gradient(dtype, bad):
    logits = torch.zeros(1, 40, dtype=dtype)
    logits[0, 20] = bad
    assert rowwise.cross_entropy_in_place(logits, torch.tensor([3])).isnan() and logits.isnan().all()


@pytest.mark.parametrize("rate", [0, 0.3])
@pytest.mark.parametrize("queries", [[1, 70, 33, 2], [0, 9, 1, 0]])
def test_attention(dtype, queries, rate):
    keys, heads = [1, 70, 33, 2], 3
    query_rows, key_rows = (Rows(torch.tensor([0, *each]).cumsum(0), sum(each), max(each)) for each in (queries, keys))
    inputs = [torch.randn(sum(each), heads, 24).to(dtype) for each in (queries, keys, keys)]
    height = len(keys) * heads * max(queries)
    mask = draw_mask(inputs[0], rate, max(keys), height) if rate else None

    def plain(query, key, value):
        factors = dropout(torch.ones(height, max(keys), dtype=torch.float64), mask).unflatten(0, (len(keys), heads, -1))
        blocks = query.split(queries), key.split(keys), value.split(keys), factors
        results = []
        for own_query, own_key, own_value, own_factors in zip(*blocks, strict=True):
            shares = (torch.einsum("qhs,khs->hqk", own_query, own_key) / 24**0.5).softmax(2)
            kept = shares * own_factors[:, : len(own_query), : len(own_key)]
            results.append(torch.einsum("hqk,khs->qhs", kept, own_value))
        return torch.cat(results)

    assert_twins(lambda *given: Attention.apply(*given, query_rows, key_rows, mask), plain, *inputs)


def test_all_parts_are_done_where_there_is_no_openmp(dtype, monkeypatch):
    monkeypatch.setattr(launching, "_openmp", lambda: None)
    rows = torch.randn(20, 37).to(dtype)
    assert_close(rowwise.column_sums(rows), rows.double().sum(0), FP32)


@pytest.mark.skipif(not has_feature("avx512f"), reason="the other tests ran on narrow vectors")
def test_a_product_on_avx2_alone():
    code = (
        "import torch; from clinmlm.core.encoders.cpu import products; assert products.LANES == 8;"
        "products.has_own_products = lambda: True; a, b = torch.randn(51, 53), torch.randn(70, 51);"
        "torch.testing.assert_close(products.product(a.T, b.T), a.T @ b.T)"
    )
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    subprocess.run([sys.executable, "-c", code], env=os.environ | avx2, check=True, timeout=300)
