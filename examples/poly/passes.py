"""A rewrite of the `poly` dialect, and its lowering to linalg. Load this file with `--load`."""

from poly import SIZE, P, Q, R, X, evaluate, map_, mul, pack, unpack

from pyir_opt import Miss, build_text, define_pass, find_op, rule


@rule(evaluate)
def evaluate_factors(op, rw):
    """(p * q)(x) -> p(x) * q(x)"""
    if not (product := op[P].made_by(mul)):
        return None
    if len(op[P].users) > 1:
        return Miss("the product has other uses")
    values = [rw.build(evaluate, product[factor], op[X]).result for factor in (P, Q)]
    return rw.build(find_op("arith.muli"), *values)


@define_pass(on="func.func")
def poly_simplify(func, rw):
    """Evaluate the factors of a product instead of the product."""
    rw.apply(func, [evaluate_factors])


# Each rule below unpacks its polynomials into tensors and packs its result again.
# `--canonicalize` then folds away each `unpack` of a `pack`.


@rule(evaluate)
def lower_eval(op, rw):
    """p(x) -> the sum of p[i] * x ** i"""
    text = """
      %zero = arith.constant dense<0> : tensor<i32>
      %sum = linalg.generic {
          indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
          iterator_types = ["reduction"]} ins(%p : !p) outs(%zero : tensor<i32>) {
        ^bb0(%coefficient: i32, %so_far: i32):
          %i = linalg.index 0 : index
          %exponent = arith.index_cast %i : index to i32
          %power = math.ipowi %x, %exponent : i32
          %term = arith.muli %coefficient, %power : i32
          %next = arith.addi %so_far, %term : i32
          linalg.yield %next : i32
      } -> tensor<i32>
      %y = tensor.extract %sum[] : tensor<i32>"""
    return build_text(rw, text, p=rw.build(unpack, op[P]).result, x=op[X])


@rule(mul)
def lower_mul(op, rw):
    """p * q -> r, where r[i + j] sums p[i] * q[j]"""
    tensor = f"tensor<{op[R].type[SIZE]}xi32>"
    text = f"""
      %zeros = arith.constant dense<0> : {tensor}
      %r = linalg.generic {{
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
                           affine_map<(i, j) -> (i + j)>],
          iterator_types = ["reduction", "reduction"]}}
          ins(%p, %q : !p, !q) outs(%zeros : {tensor}) {{
        ^bb0(%a: i32, %b: i32, %so_far: i32):
          %term = arith.muli %a, %b : i32
          %next = arith.addi %so_far, %term : i32
          linalg.yield %next : i32
      }} -> {tensor}"""
    p, q = (rw.build(unpack, factor).result for factor in op.operands)
    return rw.build(pack, build_text(rw, text, p=p, q=q).result, types=op.result_types)


@rule(map_)
def lower_map(op, rw):
    """poly.map -> a linalg.map with the same body"""
    text = """
      %empty = tensor.empty() : !p
      %r = linalg.map ins(%p : !p) outs(%empty : !p) (%coefficient: i32, %old: i32) {
        linalg.yield %coefficient : i32
      }"""
    mapped = build_text(rw, text, p=rw.build(unpack, op[P]).result)
    end = mapped.body.terminator
    (new,) = rw.before(end).inline_body(op.body, mapped.body.args[:1])
    rw.set_operand(end, 0, new)
    rw.replace(op, rw.before(op).build(pack, mapped.result, types=op.result_types))
    return op


@define_pass(on="func.func")
def poly_to_linalg(func, rw):
    """Lower polynomials to linalg on tensors of their coefficients."""
    rw.apply(func, [lower_eval, lower_mul, lower_map])
