"""Kinds of file that are not read, known by how they start, so that a message can say what one is."""

import re

from radiofix.errors import InputError

_AS_CSV, _UNPACK = "save its table as CSV", "unpack it first"
_KINDS = {
    rb"SQLite format 3": "a SQLite database; export it as CSV or JSON Lines",
    rb"\xd0\xcf\x11\xe0": "an old or password-protected workbook; save it as xlsx or CSV",
    rb"[\xef\xbb\xbf\xff\xfe\0\s]*<": "XML or a web page, not a table or JSON Lines",
    rb"MATLAB 7\.3": "a MATLAB 7.3 file, which is HDF5; save it again with save(..., '-v7')",
    rb"# Created by Octave|Octave-1-[LB]": "a file of Octave's own; save it again with save -v7",
    rb"\x89HDF": f"an HDF5 file; {_AS_CSV}",
    rb"\x93NUMPY": f"a NumPy array; {_AS_CSV}, or use radiofix.scans_from_matrix",
    rb"\x80[\x02-\x05]": f"a Python pickle; {_AS_CSV}",
    rb"RD[XA][23]\n|X\n\0\0\0": f"an R data file; {_AS_CSV}",
    rb"ARROW1|FEA1": "an Arrow or Feather file; save it as Parquet or CSV",
    rb"(?i)(%[^\n]*\n|\s)*@relation\s": f"a Weka ARFF file; {_AS_CSV}",
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch that with `git lfs pull`",
    rb"%PDF-": "a PDF document, not a table",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": "a picture, not a table",
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n.{4}(\x4d\x3c|\x1a\x2b)": "a packet capture; export its levels as CSV",
    rb"Rar!\x1a": f"a RAR archive; {_UNPACK}",
    rb"7z\xbc\xaf": f"a 7-Zip archive; {_UNPACK}",
    rb"\xfd7zXZ": f"compressed with xz; {_UNPACK}",
    rb"BZh\d1AY": f"compressed with bzip2; {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"compressed with Zstandard; {_UNPACK}",
    rb"\0{4,}[^\0]": "a binary file",  # zeros alone are a log that was never written
    rb".{257}ustar[\0 ]": f"a tar archive; {_UNPACK}",
}
_HEAD_BYTES = 4096
# Text has next to none of these, and a tenth of random bytes are. In UTF-16 they are half of a letter.
_CONTROL, _CONTROL_SHARE = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]"), 0.02
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def refuse_unreadable(data: bytes, expected: str, *, encoded: bool = False) -> None:
    """`data` is the start of what should be text. It is `encoded` if the user has named its encoding."""
    head = data[:_HEAD_BYTES]
    for pattern, what in _KINDS.items():
        if re.match(pattern, head, re.DOTALL):
            raise InputError(f"this is {what}")
    if not (encoded or head.startswith(_UTF_16_MARKS)) and len(_CONTROL.findall(head)) > 1 + _CONTROL_SHARE * len(head):
        raise InputError(f"this is a binary file, not {expected}")
