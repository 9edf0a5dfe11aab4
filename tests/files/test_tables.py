import pytest

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.groups import assign_groups
from nnunetv2_swinmamba.files.tables import decimal_number, read_by_image

CLEAN = "image,pixel_size\nMüller,0.0065\n007.png,0.01\n"


def sizes(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_by_image(tmp_path / "t.csv", ["pixel_size"], decimal_number)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN + CLEAN,
        "sep=;\r\nImage;Pixel Size;\r\nMüller;0,0065;\r\n;;\r\n007;1,0E-02;\r\n",
        'Cameras, 2026\n\neye, PIXEL_SIZE , image\nleft, "0,0065", Müller.JPG\u00a0\n,.01,\'007\n,NA,other',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    table = sizes(tmp_path, content)
    assert [table.get(name) for name in ("Müller.jpg", "007", "7", "other")] == [0.0065, 0.01, None, None]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "a,0,01", "line 4: has more cells than the header"),
        (CLEAN + "a,6.5 µm", "line 4: '6.5 µm' is not a plain number"),
        (CLEAN + "Müller,0.2", "line 4: Müller is listed twice"),
        (CLEAN + '"a,0.1\nb,0.2\n', "quotation mark"),
        ("image,pixel_size,Pixel size\na,1,2", "two columns"),
        ("image,pixel_size (µm)\na,6.5", "columns image and pixel_size"),
        ("a,0.01\nb,0.02", "columns image and pixel_size"),
        (b"PK\x03\x04\x81\x8d\0\0", "is no CSV file"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        sizes(tmp_path, content)


def test_an_extension_counts_only_where_values_differ_by_it(tmp_path):
    table = sizes(tmp_path, "image,pixel_size\na.jpg,1\na.png,2\np1\\b.jpg,3")
    assert [table.get(name) for name in ("a.jpg", "a.png", "a", "p1/b.png")] == [1, 2, None, 3]


def test_groups_come_from_a_table(tmp_path):
    table = tmp_path / "groups.csv"
    names = {name: [name] for name in ("left", "right", "other")}
    table.write_text("case,patient\nleft,A\nright,A\nother,B\n")
    assert assign_groups(str(table), names) == {"left": "A", "right": "A", "other": "B"}
    table.write_text("case,patient\nleft,1.23457E+11\n")
    with pytest.raises(InputError, match="rounded"):
        assign_groups(str(table), names)
