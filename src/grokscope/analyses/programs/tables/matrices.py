"""The program for any other group, whose irreps are matrices that are built from generators."""

import itertools
import math
import re

import numpy as np

from grokscope.analyses.irreps.wording import listing
from grokscope.analyses.programs.tables.maps import Term
from grokscope.analyses.programs.tables.words import are_powers, digits_of, words_of
from grokscope.analyses.programs.tables.writer import Writer


class MatrixWriter(Writer):
    def write(self) -> str:
        group, weights = self.product.group, self.mechanism.weights
        self._all_matrices()
        self.constant(
            "SIZES", [group.irrep(name).dim for name in weights], "of each irrep's matrices"
        )
        self.weights(weights.values())
        factors = [self._matrix(axis) for axis in range(len(self.names))]
        product = " @ ".join(factors[axis] for axis in self.product.order)
        self.step("product", product, "", len(self.names))
        scores = "characters(product, matrices, SIZES) @ WEIGHTS"
        self.step("scores", scores, "highest where the matrices match")
        self.answer(self.product.outputs, [Term("best", np.arange(group.order))], None)
        count = "one such set" if len(weights) == 1 else f"{len(weights)} such sets"
        return (
            f"The network turns {listing([*self.names])} into matrices that multiply as the "
            f"elements of {group.name} do (it uses {count}, called irreps), multiplies those, and "
            "picks the answer whose own matrices match best."
        ) + " It stores only part of each matrix." * self._is_partial

    @property
    def _is_partial(self) -> bool:
        """Whether an input takes up fewer directions than its matrices have entries that vary."""
        whole = sum(self.product.group.irrep(name).rank for name in self.mechanism.weights)
        return any(x and x.site.rank - x.others < whole for x in self.mechanism.variables[:-1])

    def _all_matrices(self) -> None:
        """Add the steps from the generators' matrices to every element's."""
        group = self.product.group
        factors, first_fastest, numbers = digits_of(group)
        is_powers = all(are_powers(group, one) for one in factors)
        generators = [int(one[1]) for one in factors] if is_powers else [*group.generators]
        self._generators(generators)
        if is_powers:
            lists = [f"matrix_powers(generators[{i}], {len(x)})" for i, x in enumerate(factors)]
        else:
            words = words_of(group, generators, np.concatenate(factors))
            self.constant("WORDS", words, "a few elements, as exponents of the generators in turn")
            self.step("few", "spell(WORDS, generators)", "the matrices of those elements")
            ends = np.cumsum([0, *map(len, factors)])
            lists = [f"few[{start}:{end}]" for start, end in itertools.pairwise(ends)]
        every = f"all_products([{', '.join(lists)}]{', first_fastest=True' * first_fastest})"
        if numbers is not None:
            every += (
                f"[{self.constant('ORDER', numbers, 'where each element is among the products')}]"
            )
        self.step("matrices", every, "")

    def _generators(self, generators: list[int]) -> None:
        group = self.product.group
        names: list[str] = []
        digits = 2 + math.ceil(math.log10(group.element_orders.max()))  # powers magnify rounding
        labels = listing([group.labels[one] for one in generators])
        for irrep in map(group.irrep, self.mechanism.weights):
            name = "IRREP_" + re.sub("[^A-Z0-9]+", "_", irrep.name.upper()).strip("_")
            name += f"_{len(names)}" * (name in names)
            matrices = irrep.matrices[generators].round(digits) + 0.0  # which turns -0.0 into 0.0
            names.append(
                self.constant(
                    name, matrices, "likewise" if names else f"for the generators {labels}"
                )
            )
        self.step("generators", f"block_diagonal([{', '.join(names)}])", "")

    def _matrix(self, axis: int) -> str:
        """Add the steps to one input's matrix. Return it as it stands in the product."""
        name, elements, inverses = (
            self.names[axis],
            self.product.inputs[axis],
            self.product.group.inverses,
        )
        index, inverted = np.arange(len(elements)), np.where(elements < 0, -1, inverses[elements])
        is_inverted = bool(np.mean(inverted == index) > max(np.mean(elements == index), 0.5))
        element = self.element(
            name, inverted if is_inverted else elements, [Term(name, index)], None
        )
        comment = "its transpose is its inverse" * is_inverted
        return (
            self.step(f"matrix_{name}", f"matrices[{element}]", comment, axis) + ".T" * is_inverted
        )
