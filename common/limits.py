"""How much a user's file may hold. Each is far above real use, and is checked before the work."""

MOST_COLUMNS = 20_000
LONGEST_LINE = 16 << 20  # characters of a table's row
MOST_CLASSES = 1000
LARGEST_YAML = 1 << 20  # bytes
DEEPEST_YAML = 40
MOST_YAML_VALUES = 200_000  # with every alias written out
LARGEST_JSON = 256 << 20  # bytes of a manifest or result
_ANY_RATIO_UP_TO, _LARGEST_RATIO = 256 << 20, 100


def most_unpacked(packed: int) -> int:
    """The bytes that so many compressed ones may become."""
    return max(_ANY_RATIO_UP_TO, _LARGEST_RATIO * packed)
