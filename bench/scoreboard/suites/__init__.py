"""Programs written from the manual, operators from public lists, and library calls at real models' shapes."""

from . import four_bit, library_calls, matmul_programs, operators, vector_programs

SUITES = {
    "programs": matmul_programs.ROWS | vector_programs.ROWS,
    "operators": operators.ROWS,
    "library": library_calls.ROWS,
    "four_bit": four_bit.ROWS,
}
