"""Runs a loop nest on whole arrays, where its trips are independent.

As in a linalg body, each scalar becomes an array with one *lane* for each trip. Unlike there,
nothing in the program says which loops allow that, and views, symbols and indices loaded from
memory would defeat a static analysis. So the nest runs on lanes *speculatively*:

1. A journal records which lane touches which element, and what each write overwrote.
2. If an element that one trip wrote was touched by another trip of the same loop, that loop's
   writes are undone. From then on it runs in order, while those around and inside it keep their
   lanes. This is how a reduction is found.
3. If any op fails, all the writes are undone, and the outermost loop runs trip by trip. The error
   that is reported is therefore always the first one in the program's own order.

Trips that share no written element can run in any order, so the results are the same bit for bit.

`outermost` starts a nest and has the third step. `frames` runs ops, loops and branches on lanes,
and has the second. `values` says what a value is on lanes, and `journal` has the first step.
"""
