import numpy as np
import pytest
from scipy import sparse

from uamp._kernels.boolean_product import boolean_product


@pytest.mark.parametrize("density", [0, 0.01, 0.1, 1])
@pytest.mark.parametrize("columns", [1, 64, 150])
def test_the_product_is_numpys(density, columns):
    rng = np.random.default_rng(0)
    left, right = rng.random((40, 70)) < density, rng.random((70, columns)) < density
    product = boolean_product(sparse.csr_array(left), sparse.csr_array(right))
    assert np.array_equal(product.toarray(), left @ right)
    assert product.nnz == np.count_nonzero(left @ right)
