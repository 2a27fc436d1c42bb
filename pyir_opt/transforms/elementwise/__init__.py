"""Elementwise fusion: linalg ops that can share their loops become one `linalg.generic`.

Each fusion moves the body of one op, the *guest*, into the loops of a later op, the *host*. The
guest is a producer of the host, or a sibling that reads the same data. Read the files in order:

    nest        an op as loops, operands and a body, which can be changed without editing the IR
    plan        the index maps of the fused op, and whether it computes the same values
    loops       splitting and merging loops, to remove a reshape between two ops
    profit      whether a fusion pays
    store       writing a nest back into its op
    fuser       checking a plan against the ops around it, and carrying it out
    tensor_ops  slices, extracts, concatenations and reshapes that stand between two linalg ops
    mapping     `arith` and `math` ops on tensors, which become linalg ops first
    simplify    what one op can do without: splats, copies, unused operands and results
    schedule    which fusions are tried, and in what order
"""
