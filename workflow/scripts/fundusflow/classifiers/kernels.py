"""The SVM's kernel matrices, computed by matrix products."""

from typing import NamedTuple

import numpy as np

from fundusflow.common.arrays import Array

KERNEL_NAMES = ("rbf", "linear", "poly", "sigmoid")
"""A stored SVM refers to its kernel by the index in this tuple."""
_ROWS_PER_BLOCK = 4096


class Kernel(NamedTuple):
    """A kernel function, with the parameters of scikit-learn's SVC."""

    name: str
    gamma: float
    degree: float
    coef0: float

    @classmethod
    def from_array(cls, values: Array) -> "Kernel":
        """Return the kernel that `to_array` stored."""
        name_index, gamma, degree, coef0 = values.tolist()
        return cls(KERNEL_NAMES[int(name_index)], gamma, degree, coef0)

    def to_array(self) -> Array:
        """Return the kernel as four numbers, which a state can hold."""
        return np.array([KERNEL_NAMES.index(self.name), self.gamma, self.degree, self.coef0], float)

    def compute_matrix(self, rows: Array, columns: Array) -> Array:
        """Return the float64 kernel value of each vector in `rows` with each in `columns`."""
        rows, columns = np.asarray(rows, np.float64), np.asarray(columns, np.float64)
        # Every operation is in place, because the matrix can take most of the memory.
        matrix = np.empty((len(rows), len(columns)))
        for start in range(0, len(rows), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            np.matmul(rows[block], columns.T, out=matrix[block])
        if self.name == "linear":
            return matrix
        if self.name == "rbf":
            matrix -= np.einsum("ij,ij->i", rows, rows)[:, None] / 2
            matrix -= np.einsum("ij,ij->i", columns, columns) / 2
            matrix *= 2 * self.gamma
            return np.asarray(np.exp(matrix, out=matrix))
        matrix *= self.gamma
        matrix += self.coef0
        if self.name == "poly":
            matrix **= self.degree
            return matrix
        return np.asarray(np.tanh(matrix, out=matrix))
