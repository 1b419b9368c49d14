import pytest

from stereo.evaluation.tables import Best, Table, ranked, to_latex, to_markdown

TABLE = Table([["name", "D1 (%)"], ["a", Best("1.00")], ["b", "12.00"]])


def test_markdown():
    assert to_markdown(TABLE).splitlines() == [
        "| name |   D1 (%) |",
        "| ---- | -------: |",
        "| a    | **1.00** |",
        "| b    |    12.00 |",
    ]


def test_latex():
    assert " ".join(to_latex(TABLE).split()) == (
        r"\begin{tabular}{lr} \toprule name & D1 (\%) \\ \midrule a & \textbf{1.00} \\ "
        r"b & 12.00 \\ \bottomrule \end{tabular}"
    )


@pytest.mark.parametrize(
    ("name", "markdown", "latex"),
    [
        ("a_b|c", r"a\_b\|c", r"a\_b\textbar{}c"),
        ("[x]*$1 & #2%", r"\[x\]\*\$1 \& #2%", r"{[}x]{*}\$1 \& \#2\%"),
        (r"\input{x}", r"\\input{x}", r"\textbackslash{}input\{x\}"),
        (
            "<b>~^--é",
            r"\<b\>\~^--é",
            r"\textless{}b\textgreater{}\textasciitilde{}\textasciicircum{}-{}-é",
        ),
        ("a\nb", r"a\\nb", r"a\textbackslash{}nb"),
    ],
)
def test_names_stay_text(name, markdown, latex):
    assert to_markdown(Table([[name]])).splitlines()[0] == f"| {markdown} |"
    assert to_latex(Table([[name]])).splitlines()[2] == rf"{latex} \\"


@pytest.mark.parametrize(
    ("values", "higher", "best"),
    [
        ([2, 1.001, 1.002, float("nan")], False, [1, 2]),
        ([99, 100], True, [1]),
        ([1, 1, float("nan")], False, []),
    ],
)
def test_which_figures_are_marked(values, higher, best):
    assert [i for i, cell in enumerate(ranked(values, higher)) if isinstance(cell, Best)] == best
