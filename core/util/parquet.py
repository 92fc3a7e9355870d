"""Read a Parquet file, whose few bytes may stand for gigabytes."""

from pathlib import Path
from typing import Any

from planfirst.errors import InputError
from planfirst.util.extras import require_extra
from planfirst.util.files import check_size

# What Python spends on each, in bytes.
_ROW, _VALUE = 200, 16
_BATCH_ROWS = 1024


def parquet_rows(data: bytes, path: Path) -> list[Any]:
    require_extra("parquet", f"Reading {path}")
    import pyarrow.parquet

    try:
        _check_unpacked_size(data, path)
        return list(pyarrow.parquet.read_table(pyarrow.BufferReader(data)).to_pylist())
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file ({error}). Write it again.") from error


def _check_unpacked_size(data: bytes, path: Path) -> None:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(pyarrow.BufferReader(data))
    groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    size = _ROW * metadata.num_rows + _VALUE * sum(chunk.num_values for chunk in chunks)
    check_size(size + sum(chunk.total_uncompressed_size for chunk in chunks), path)

    # The metadata counts a repeated text once. Read as a dictionary, it can be counted without being repeated.
    repeating = {c.path_in_schema for c in chunks if c.has_dictionary_page and c.physical_type == "BYTE_ARRAY"}
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data), read_dictionary=list(repeating))
    for number in range(len(groups)):
        for batch in file.iter_batches(_BATCH_ROWS, row_groups=[number]):
            size += sum(map(_bytes_in, batch.columns))
            check_size(size, path)


def _bytes_in(array: Any) -> int:
    import pyarrow
    import pyarrow.compute

    if isinstance(array, pyarrow.DictionaryArray):
        if not len(array.dictionary) or pyarrow.types.is_primitive(array.dictionary.type):
            return int(array.indices.nbytes)
        lengths = pyarrow.compute.binary_length(array.dictionary).cast(pyarrow.int64())
        return int(lengths.take(array.indices).sum().as_py() or 0)
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_bytes_in, array.flatten()))
    if isinstance(array, pyarrow.ListArray | pyarrow.LargeListArray | pyarrow.FixedSizeListArray):
        return _bytes_in(array.values)
    return int(array.nbytes)
