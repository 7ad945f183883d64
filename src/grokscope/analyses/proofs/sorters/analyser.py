"""A lower bound on the share of all lists that a sorter sorts, proven from its weights."""

from grokscope.analyses.base import Claims, Curves, Known, Measured
from grokscope.analyses.proofs.sorters.certify import certify
from grokscope.analyses.sorting.analyser import NeedsSorter, sorting_circuit
from grokscope.analyses.sorting.result import SortingAnalysis
from grokscope.analyses.sorting.verdict import scope
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import at_least


class SorterProof(NeedsSorter):
    title = "Certificate"
    columns = SweepColumns({"lower_bound": Column("Proven", ".1%")})

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        circuit = sorting_circuit(subject)
        proof = certify(circuit.sorter, circuit.sampler, deep=known.deep)
        return Measured({"certificate": proof}, [proof.reason] if proof.reason else [])

    def claims(
        self, result: SortingAnalysis, subject: SequenceSubject, curves: Curves | None
    ) -> Claims:
        if (bound := result.certificate.lower_bound) is None:
            return Claims()
        found = result.certificate.counterexamples
        example = f" It fails on {found[0].given}, and writes {found[0].written}." if found else ""
        it = "With the assumed forward pass, it" if result.forward_pass == "assumed" else "It"
        if not bound:
            return Claims([f"{it} could not be proven to sort any share of all lists.{example}"])
        share = "all" if bound == 1 else f"at least {at_least(bound)} of all"
        proven = f"{it} provably sorts {share} {scope(result)}."
        return Claims([proven + example], proven=proven)

    def sweep_row(self, result: SortingAnalysis, curves: Curves) -> SweepRow:
        return SweepRow({"lower_bound": result.certificate.lower_bound})
