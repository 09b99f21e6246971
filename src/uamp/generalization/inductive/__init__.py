"""The paper's Theorem 6: a bound on the generalization gap of an SGC."""
