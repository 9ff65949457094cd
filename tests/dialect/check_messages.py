"""Fails if the dialect can give an error that no lit test expects."""

import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DIALECT = HERE.parents[1] / "dialect"

# A statement that builds a message, or a call of a shared check with the words that it puts in one.
MESSAGE = re.compile(r'emit(?:Op)?Error\((?:"(?:\\.|[^"\\])*"|[^;"])*;|verify(?:Element|Count)\([^,;]*, "[^"]*"')
LITERAL = re.compile(r'"((?:\\.|[^"\\])*)"')


def main() -> int:
    tests = "".join(path.read_text() for path in HERE.rglob("*.mlir"))
    expected = re.findall(r"expected-error[^{\n]*\{\{(.*)\}\}", tests)
    found = untested = 0
    for path in sorted([*DIALECT.glob("*.cpp"), *DIALECT.glob("*.h")]):
        source = path.read_text()
        for message in MESSAGE.finditer(source):
            parts = LITERAL.findall(message[0])
            found += bool(parts)
            pattern = re.compile(".*".join(re.escape(part) for part in parts))
            if not any(pattern.search(text) for text in expected):
                line = source.count("\n", 0, message.start()) + 1
                print(f"{path}:{line}: no expected-error in {HERE} has: {' ... '.join(parts)}")
                untested += 1
    print(f"{found} messages, of which {untested} lack a test")
    return 1 if untested or not found else 0


if __name__ == "__main__":
    sys.exit(main())
