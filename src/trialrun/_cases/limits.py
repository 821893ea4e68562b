"""How large a case file may be."""

MEGABYTE = 1_000_000

MAX_FILE_BYTES = 200 * MEGABYTE
MAX_CASES = 1_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000
MAX_DEPTH = 100

MAX_ALIASED_VALUES = 5_000_000
MAX_ALIASED_CHARACTERS = 200 * MEGABYTE

MAX_UNPACKED_BYTES = 500 * MEGABYTE
# Real workbooks unpack to about ten times their size, but a small repetitive one may go far beyond that.
MAX_PACKING_RATIO = 100
RATIO_FREE_BYTES = 20 * MEGABYTE
