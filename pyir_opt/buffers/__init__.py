"""Where values live. It knows no dialect: it asks ops only for their effects, flow and traits.

A tensor is a value, but it ends up in a buffer, and ops overwrite buffers in two ways. An *in-place
variant* such as `nn.relu_` always overwrites its operand. An op with a *destination*, such as the
`outs` of a linalg op, overwrites it unless the bufferizer finds a later read and makes a copy.

    accesses    what one op reads and writes
    aliases     the graph of the values that may share a buffer
    places      which memory a memref may refer to, and whether two may overlap
    legality    whether an edit keeps every write, and every read on the same side of it
    ownership   the verifier of in-place variants
    liveness    where each buffer is read for the last time, and who may overwrite it then
    lifetimes   from when until when the memory of each memref is needed
"""
