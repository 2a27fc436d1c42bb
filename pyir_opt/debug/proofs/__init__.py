"""`--verify-semantics=prove`: translation validation with Z3, in the style of Alive2.

The function before a pass is the *source*, and the one after it is the *target*. Both are run on
the same symbolic arguments, and the solver looks for an input on which the target does something
that the source may not. If there is none, the target *refines* the source.

Read `terms`, `scalars`, `execution` and `refinement` in that order: they are the whole method for
scalar code. `tensors` and `summaries` extend it to tensors of any size. `solver` and
`counterexamples` talk to Z3, and `prover` applies it all to a pipeline.
"""
