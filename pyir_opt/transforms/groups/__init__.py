"""Fusion groups: `nn` or linalg ops that can run as one loop nest go into an `nn.group`.

A *node* is a group, or an op that could be a member of one. Read the files in order:

    graph     which ops are nodes, who consumes whom, and which nodes make one loop nest
    assemble  making one group of several nodes
    schedule  which nodes are tried together, and in what order
"""
