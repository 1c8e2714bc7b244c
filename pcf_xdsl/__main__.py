"""Where `pcf-opt` starts. Its driver can be imported only with an xDSL that we support."""

import sys

from pcf_xdsl.support.xdsl_versions import why_unsupported


def main() -> int:
    if problem := why_unsupported():
        print(f"error: {problem}", file=sys.stderr)
        return 1
    from pcf_xdsl import cli

    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
