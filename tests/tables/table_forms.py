"""The forms in which people save tables. NUMBERED takes an array, and HEADED rows of text."""

import csv
import io
import json
import re
import textwrap

import numpy as np
import openpyxl
import pandas as pd


def delimited(rows, delimiter=",", newline="\n"):
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator=newline).writerows(rows)
    return text.getvalue()


def spaced(rows):
    return "".join(" ".join(f"{cell:>8}" for cell in row) + "\n" for row in rows)


def barred(rows, between):
    lines = [f"| {' | '.join(row)} |\n" for row in rows]
    return "".join([lines[0], between * len(rows[0]) + "|\n", *lines[1:]])


def sage(rows):
    header, *lines = (f"{row[0]}| {' '.join(row[1:])}\n" for row in rows)
    return "".join([header.replace("|", " "), " +------\n", *lines])


def workbook(rows):
    book = openpyxl.Workbook()
    for row in [["My group"], [], *rows]:
        book.active.append([None, *(int(cell) if cell.isdecimal() else cell for cell in row)])
    book.save(content := io.BytesIO())
    return content.getvalue()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def latex(rows):
    header, *lines = (" & ".join(f"${cell}$" for cell in row).replace("$$", "") for row in rows)
    header = re.sub(r"\$([^$]+)\$", r"$\\mathbf{\1}$", header)
    body = " \\\\ % a comment & more\n".join(lines)
    begin = r"\caption{A table} \begin{tabular}[t]{c|*{9}{c}}"
    return f"{begin}\n{header} \\\\[2pt] \\hline\n{body}\n\\end{{tabular}}\n"


def explorer(table):
    rows = "".join(f"<row> {' '.join(map(str, row))} </row>\n" for row in table)
    return f'<?xml version="1.0"?>\n<group><name>&Zopf;</name><multtable>{rows}</multtable></group>'


NUMBERED = {
    "braces": lambda t: str(t.tolist()).replace("[", "{").replace("]", "}"),
    "latex": lambda t: "".join(" & ".join(map(str, row)) + " \\\\\n" for row in t),
    "group explorer": explorer,
    "group explorer json": lambda t: json.dumps({"names": ["G", "H"], "multtable": t.tolist()}),
    "csv": lambda t: delimited(t.tolist()),
    "whitespace": lambda t: spaced(t.tolist()),
    "savetxt": lambda t: spaced([[f"{x:.18e}" for x in row] for row in t]),
    "json": lambda t: json.dumps({"table": t.tolist()}),
    "numpy str": lambda t: np.array2string(t, max_line_width=30),
    "numpy repr": repr,
    "gap": lambda t: f"gap> MultiplicationTable(G);\n{t.tolist()}".replace("], ", " ], \n  "),
    "gap, wrapped": lambda t: textwrap.fill(str(t.tolist()), 20, subsequent_indent="  "),
    "npy": npy,
    "float npy": lambda t: npy(t.astype(float)),
    "xlsx": lambda t: workbook(t.astype(str).tolist()),
    "pandas": lambda t: pd.DataFrame(t).to_csv(),
}

HEADED = {
    "csv": delimited,
    "blank corner": lambda rows: delimited([["", *rows[0][1:]], *rows[1:]]),
    "spreadsheet": lambda rows: delimited([["A table"], [], *rows, [""] * 3], ";", "\r\n").encode(
        "utf-8-sig"
    ),
    "utf-16 tsv": lambda rows: delimited(rows, "\t", "\r\n").encode("utf-16"),
    "whitespace": spaced,
    "markdown": lambda rows: "# A table\n\n" + barred(rows, "|:-:"),
    "sage": sage,
    "latex": latex,
    "json": json.dumps,
    "xlsx": workbook,
}


def saved(content, folder):
    path = folder / "table"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
