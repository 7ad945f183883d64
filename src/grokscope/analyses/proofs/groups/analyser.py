"""A lower bound on the accuracy of a network on a whole group, proven from its weights."""

from grokscope.analyses.base import Claims, Curves, Known, Measured
from grokscope.analyses.irreps.analysers.whole import NeedsWholeGroup
from grokscope.analyses.irreps.disguised import DisguisedCircuit, group_circuit
from grokscope.analyses.irreps.results.whole import Analysis
from grokscope.analyses.proofs.groups.certify import certify
from grokscope.analyses.proofs.groups.disguised import extend
from grokscope.analyses.subject import TableSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.results import at_least


class GroupProof(NeedsWholeGroup):
    title, runs_aside = "Certificate", True
    columns = SweepColumns({"lower_bound": Column("Proven", ".1%")})

    def measure(self, subject: TableSubject, known: Known) -> Measured:
        circuit = group_circuit(subject)
        proof = certify(circuit.means, deep=known.deep, no_proof=subject.no_proof)
        if not isinstance(circuit, DisguisedCircuit):
            return Measured({"certificate": proof})
        proof = extend(proof, circuit)
        has_aside = bool(proof.proven) and circuit.table.structure.absorbing is not None
        note = "The proof checks the inputs that are set aside one by one."
        return Measured({"certificate": proof}, [note] * has_aside)

    def claims(self, result: Analysis, subject: TableSubject, curves: Curves | None) -> Claims:
        proof = result.certificate
        if proof.lower_bound is None:
            return Claims()
        claims = Claims([proof.sentence(result.accuracy.all)])
        if not proof.lower_bound:
            return claims
        share = (
            "all" if proof.lower_bound == 1 else f"at least {at_least(proof.lower_bound)} of all"
        )
        return claims._replace(
            proven=f"A bound from its weights guarantees the right answer on {share} "
            f"{proof.total:,} pairs of {result.task}."
        )

    def sweep_row(self, result: Analysis, curves: Curves) -> SweepRow:
        return SweepRow({"lower_bound": result.certificate.lower_bound})
