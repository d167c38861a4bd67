import openpyxl
import pyarrow.parquet
import pytest

from gputex.io.labels.reading import read_labels

CLASSES = {"a.png": "01", "b.png": "1.0", "sub/é.png": "NA"}
CLEAN = "file,kind,Ra\na.png,01,1.5\nb.png,1.0,-2\nsub/é.png,NA,1234.25\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in CLASSES:
        (tmp_path / name).touch()

    def read(content, name="labels.csv", **columns):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        labels = read_labels(tmp_path / name, tmp_path, **columns)
        return {file: entry.value for (file, _), entry in labels.entries.items()}

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("file,kind,Ra", " File ,KIND,ra ,"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("é", "e\u0301").replace("\na", "\n./a"),
        CLEAN + "a.png,01,1.50\n",
        "Batch 7, file list\n\n" + CLEAN,
        "sep=;\nfile;kind;Ra\na.png;01;1,5\nb.png;1.0;-2\nsub/é.png;NA;1.234,25\n",
        'file,kind,Ra\n"a.png","01","1,5"\nb.png,1.0,−2\nsub/é.png,NA,"1 234,25"\n',
    ],
    ids=range(14),
)
def test_tables_as_people_save_them(read, content):
    assert read(content, label="kind") == CLASSES
    assert read(content, targets=["Ra"]) == {"a.png": (1.5,), "b.png": (-2,), "sub/é.png": (1234.25,)}


def test_a_workbook(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [
        ["Run 3"],
        [],
        [None, "File", "Kind", "Ra"],
        [None, "a.png", "01", 1.5],
        [],
        [None, "b.png", 7, -2],
    ]:
        sheet.append(row)
    book.save(tmp_path / "labels.XLSX")
    assert read(None, "labels.XLSX", label="kind") == {"a.png": "01", "b.png": "7"}
    assert read(None, "labels.XLSX", targets=["Ra"]) == {"a.png": (1.5,), "b.png": (-2,)}


def test_the_label_column_is_found_only_where_it_is_plain(read):
    assert read("file,kind\na.png,x\n") == read("file,day,Label\na.png,1,x\n") == {"a.png": "x"}
    with pytest.raises(ValueError, match="which column to use: kind, ra"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "\nc.png,x,1\n", "row 6: there is no file c.png"),
        (CLEAN + "a.png,x,1\n", r"row 5: a.png is listed with \(1.0,\), but in row 2"),
        (CLEAN.replace("-2", " "), "row 3: Ra is empty"),
        (CLEAN.replace("b.png", ""), "row 3: file is empty"),
        (CLEAN.replace("-2", "n/a"), "row 3: 'n/a' is not a number"),
        (CLEAN.replace("-2", "nan"), r"row 3: Ra is empty \(it holds nan\)"),
        (CLEAN.replace("1.5", "1,5"), "row 2 has more cells than the header"),
        (CLEAN.replace("-2", '"2,5"'), "row 3: the comma in '2,5'"),
        ('file,Ra\na.png,"1,234"\nb.png,12\n', "row 2: the comma in '1,234'"),
        (CLEAN.replace("Ra", "Rz"), "no column 'Ra'; its columns are file, kind, Rz"),
        (CLEAN.replace("kind", "ra"), "two columns named"),
        (CLEAN.encode("cp1252"), "row 4: .* UTF-8"),
        ("a.png,1\n", "no header row"),
        ("file,Ra\n", "no file is listed"),
    ],
    ids=range(14),
)
def test_faults_are_named_with_their_row(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, targets=["Ra"])


def test_an_open_quotation_mark_does_not_swallow_rows(read):
    with pytest.raises(ValueError, match="quotation mark"):
        read('file,kind\na.png,"x\nb.png,y\n', label="kind")


def test_measurements_are_not_taken_for_classes(read, tmp_path):
    for k in range(12):
        (tmp_path / f"{k}.png").touch()
    table = "file,Ra\n" + "\n".join(f"{k}.png,{k / 4}" for k in range(12))
    with pytest.raises(ValueError, match=r"give targets=\['ra'\]"):
        read(table)
    assert read(table, label="Ra")["1.png"] == "0.25"


def test_a_name_that_is_no_utf8_is_found_as_our_tables_spell_it(read, tmp_path):
    (tmp_path / "lat\udce9.png").touch()
    assert read("file,kind\nlat\\udce9.png,x") == {"lat\udce9.png": "x"}


@pytest.mark.parametrize("nothing", ["#N/A", "NaN", "#DIV/0!", " "])
def test_a_cell_without_a_value_is_no_class(read, nothing):
    content = CLEAN.replace("1.0", nothing)
    with pytest.raises(ValueError, match=r"row 3: kind is empty.*skip_missing=True"):
        read(content, label="kind")
    assert read(content + "gone.png,x,1\n,y,2\n", label="kind", skip_missing=True) == {
        "a.png": "01",
        "sub/é.png": "NA",
    }


def test_nan_in_parquet_and_the_count_of_skipped_rows(read, tmp_path):
    pyarrow.parquet.write_table(
        pyarrow.table({"file": [*CLASSES, "gone.png"], "kind": [1.0, float("nan"), None, 2.0]}),
        tmp_path / "l.parquet",
    )
    labels = read_labels(tmp_path / "l.parquet", tmp_path, skip_missing=True)
    assert (labels.files, labels.skipped) == (["a.png"], {"name no file that is there": 1, "lack a value": 2})


@pytest.mark.parametrize("header", ["files", "Image Name", "img_path", "FileNames", "Datei"])
@pytest.mark.parametrize("title", ["", "Batch 7, second try\n\n"])
def test_the_file_column_may_have_another_name(read, header, title):
    assert read(title + CLEAN.replace("file", header), label="kind") == CLASSES


def test_a_column_that_names_images_beats_one_that_is_only_called_so(read):
    assert read("image,source,kind\n17,a.png,x\n", label="kind") == {"a.png": "x"}
    with pytest.raises(ValueError, match="columns before and after could each name its images"):
        read("before,after,kind\na.png,b.png,x\n")


@pytest.mark.parametrize("header", ["file,kind,model.fit", ",kind,Ra"])
def test_odd_headers(read, header):
    assert read(CLEAN.replace("file,kind,Ra", header), label="kind") == CLASSES


def test_a_group_is_one_however_its_number_is_written(tmp_path):
    groups = {"a.png": "3", "b.png": "3.0", "c.png": "3.10", "d.png": "3.1", "e.png": "30"}
    for name in groups:
        (tmp_path / name).touch()
    lines = "".join(f"{name},x,{group}\n" for name, group in groups.items())
    (tmp_path / "labels.csv").write_text(f"file,class,patient\n{lines}")
    entries = read_labels(tmp_path / "labels.csv", tmp_path, group="patient").entries
    assert [entry.group for entry in entries.values()] == ["3", "3", "3.10", "3.1", "30"]
