"""The dialects that this package defines or extends."""

from pcf_xdsl.support.xdsl_versions import require_supported_xdsl

# Every pass, runner and reader imports a dialect, so this speaks for them all.
require_supported_xdsl()
