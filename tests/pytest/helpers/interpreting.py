"""Short ways to write and run a program in the interpreter's tests."""

import pcf_xdsl

_CONSTANTS = "\n".join(
    f"%c{n} = arith.constant {n} : index  %k{n} = arith.constant {n} : i64" for n in range(9)
)


def program(body, arguments="", results="", before=""):
    """`@main` with this body, which can use `%c0`... (index) and `%k0`... (i64), up to 8."""
    ending = "" if results else "return"
    return pcf_xdsl.parse(
        f"{before}\nfunc.func @main({arguments}) -> ({results}) {{\n"
        f"{_CONSTANTS}\n{body}\n{ending} }}"
    )


def run(body, arguments="", results="", *values, before="", **options):
    return pcf_xdsl.run(program(body, arguments, results, before), "main", *values, **options)


def generic(scope, body, sync=False, ids="%id: index, %n: index"):
    prefix = "sync true" if sync else ""
    return f"pcf.generic {prefix} scope(#{scope}) execute[{ids}] {{\n{body}\npcf.return }}\n"


def at_each_level(module):
    return [
        module,
        *(pcf_xdsl.lower(module, p) for p in ("lower-pcf", "lower-pcf,lower-scf-to-cf")),
    ]
