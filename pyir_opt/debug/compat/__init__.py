"""The dumps, reports and checks that mlir-opt has, spelt so that its tests match."""
