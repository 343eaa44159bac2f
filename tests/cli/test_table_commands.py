import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated_tables import dirty

import fastbp as fb
from fastbp.cli import main


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"{k:03}" for k in range(80)], "size": random.uniform(0, 9, 80)})
    table["zone"] = random.choice(["01", "02", "10"], 80)
    table["price"] = table["size"] ** 2 + 20 * (table.zone == "02") + random.normal(size=80)
    table["band"] = np.where(table.price > 30, "=dear", "cheap")
    table.to_csv("t.csv", index=False)
    return table


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


FIT = "--target price --ignore id band --categorical zone"


def test_regression_from_table_to_predictions(table, run):
    printed = run(f"fit t.csv {FIT} --starts 3 -o m.npz")
    assert "Task: regression of 'price'" in printed
    r2, rmse = map(float, re.search(r"5-fold.*R² (\S+), RMSE (\S+)", printed).groups())
    assert 0.8 < rmse < 1.6  # the noise is 1: a lower figure would be a leak
    assert r2 == pytest.approx(1 - rmse**2 / table.price.var(ddof=0), abs=1e-4)

    table[["zone", "id", "size"]].to_csv("new.csv", index=False)
    run("predict m.npz new.csv --keep id --spread -o out.csv")
    found = pd.read_csv("out.csv", dtype={"id": str})
    assert list(found) == ["id", "price", "sd(price)"]
    assert list(found.id) == list(table.id)
    np.testing.assert_allclose(found.price, fb.load("m.npz").predict(table))


def test_classification_from_table_to_predictions(table, run):
    printed = run("fit t.csv --target BAND --ignore id price --categorical zone -o m.npz")
    assert "Task: classification of 'band' into '=dear', 'cheap'" in printed
    assert float(re.search(r"accuracy (\S+)", printed)[1]) > 0.9
    found = pd.read_csv(io.StringIO(run("predict m.npz t.csv --probabilities")))
    assert list(found) == ["band", "p(=dear)", "p(cheap)"]
    assert np.mean(found.band == table.band.replace("=dear", "'=dear")) > 0.95
    assert np.array_equal(found["p(cheap)"] > 0.5, found.band == "cheap")


def test_an_untidy_file_gives_the_same_model(table, run):
    untidy = table.rename(columns=lambda name: f" {name.upper()} ")
    text = untidy.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n\r\n")
    with open("u.csv", "wb") as file:
        file.write(f"Prices, 2024\r\n{text}".encode("utf-8-sig"))
    run(f"fit t.csv {FIT} --folds 0 -o clean.npz")
    run(f"fit u.csv {FIT} --folds 0 -o untidy.npz")
    assert np.array_equal(fb.load("clean.npz").predict(table), fb.load("untidy.npz").predict(table))


def test_a_model_from_arrays_reads_columns_by_position(table, run):
    model = fb.fit(table["size"].to_numpy(), table.price.to_numpy())
    model.save("m.npz")
    table[["id", "size"]].to_csv("new.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict m.npz new.csv --keep id")))
    np.testing.assert_allclose(found.prediction, model.predict(table["size"]))


def test_errors_name_the_cause_and_lose_nothing(table, run):
    assert "no column 'cost'" in run("fit t.csv --target cost -o m.npz", 1)
    assert "is an input" in run(f"fit t.csv {FIT} -o t.csv", 1)
    assert "not a fastbp model" in run("predict t.csv t.csv", 1)
    run(f"fit t.csv {FIT} --folds 0 -o m.npz")
    assert "is an input" in run("predict m.npz t.csv -o m.npz", 1)
    assert "workbook" in run("predict m.npz t.csv -o out.xlsx", 1)
    table.loc[3, "size"] = np.inf
    table.to_csv("gap.csv", index=False)
    assert "row 5, column 'size'" in run("predict m.npz gap.csv", 1)
    assert "row 5, column 'size'" in run(f"fit gap.csv {FIT} -o m.npz", 1)
    assert len(run("predict m.npz t.csv").splitlines()) == 81


def test_a_model_for_each_group(table, run):
    table.loc[table.index[table.zone == "10"][0], "price"] = np.inf
    table.to_csv("t.csv", index=False, sep=";", decimal=",")
    printed = run("fit t.csv --target price --ignore id band --by zone -o m.npz")
    assert "2 models of 1-32-1 by 'zone'" in printed
    assert re.search("No model for '10': row .*'price'.*not a finite number", printed)

    good = table[table.zone != "10"]
    good[["zone", "id", "size"]].to_csv("new.csv", index=False)
    written = pd.read_csv(
        io.StringIO(run("predict m.npz new.csv --keep zone")), dtype={"zone": str}
    )
    assert written.zone.tolist() == good.zone.tolist()
    np.testing.assert_allclose(written.price, good.price, atol=4)
    good.assign(zone="2").to_csv("new.csv", index=False)
    assert "'2' is not one of the fitted groups" in run("predict m.npz new.csv", status=1)


def test_groups_fitted_on_arrays_need_their_column_named(table, run):
    fb.fit_many(table["size"].to_numpy(), table.price, by=table.zone.astype(int).to_numpy()).save(
        "m.npz"
    )
    table[["zone", "size"]].to_csv("new.csv", index=False)
    assert "--by" in run("predict m.npz new.csv", status=1)
    written = pd.read_csv(io.StringIO(run("predict m.npz new.csv --by zone")))
    np.testing.assert_allclose(written.price, table.price, atol=4)


def test_a_raw_table_with_no_option_but_the_target(run):
    X, y = dirty(300)
    X.assign(sales=y).to_csv(
        "raw.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"
    )
    printed = run("fit raw.csv --target sales -o m.npz --plot fit.png")
    assert "left out, as identifiers: 'Order ID'" in printed
    assert float(re.search(r"5-fold cross-validated R² (\S+),", printed)[1]) > 0.9
    predicted = pd.read_csv(io.StringIO(run("predict m.npz raw.csv")))
    assert np.corrcoef(predicted.sales, y)[0, 1] > 0.98
    assert Path("fit.png").stat().st_size


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", r"groups of nearly equal ones\); the whole fit"),
        ("--groups who", "unseen groups, of 40 in all; the whole fit"),
        ("--time", "on later rows, by models of the earlier ones; the whole fit"),
        ("--quantile 0.8", r"cross-validated D² \(quantile\).* of rows at or below"),
        ("--loss absolute --folds 0", "mean absolute error"),
        ("--batch-size 50 --rule adam --folds 0", "adam for .* batches of 50"),
    ],
)
def test_scores_say_what_they_mean(run, options, expected):
    random = np.random.default_rng(0)
    rows = random.normal(size=(40, 4)).repeat(5, axis=0) + random.normal(0, 0.01, (200, 4))
    table = pd.DataFrame(rows, columns=list("abcy")).assign(who=np.arange(200) // 5)
    table.drop(columns=[] if "who" in options else "who").to_csv("t.csv", index=False)
    assert re.search(expected, run(f"fit t.csv --target y -o m.npz {options}"))


def test_intervals_and_rows_outside(table, run, capsys):
    run(f"fit t.csv {FIT} --folds 0 -o m.npz")
    Path("new.csv").write_text("size,zone\n3,01\n30,01\n")
    assert main(["predict", "m.npz", "new.csv"]) == 0
    assert "1 of 2 rows lie outside the training data" in capsys.readouterr().err
    found = pd.read_csv(io.StringIO(run("predict m.npz new.csv --interval 0.8 --outside")))
    assert list(found) == ["price", "low(price)", "high(price)", "outside"]
    expected = fb.load("m.npz").predict_interval({"size": [3, 30], "zone": ["01"] * 2}, 0.8)
    np.testing.assert_allclose(found.iloc[:, 1:3].T, expected)
    assert list(found.outside) == [False, True]
    assert "level must be below 1" in run("predict m.npz new.csv --interval 90 -o out.csv", 1)
    fb.Model(fb.Network([1, 1]), [1, 0]).save("bare.npz")
    assert "no calibration" in run("predict bare.npz new.csv --keep zone --interval 0.9", 1)
    assert not Path("out.csv").exists()


def test_export(table, run):
    run("fit t.csv --target price --ignore id band --by zone -o many.npz")
    assert "low(price)" in run("predict many.npz t.csv --interval 0.8")
    assert "choose one with --group" in run("export many.npz -o m.c", 1)
    assert "'2' is not one" in run("export many.npz --group 2 -o m.c", 1)
    fb.load("many.npz")["02"].save("m.npz")
    assert "does not apply" in run("export m.npz --group 02 -o m.c", 1)
    assert "must end in" in run("export m.npz -o m.txt", 1)
    for name in ("m.c", "m.onnx"):
        run(f"export many.npz --group 02 -o {name}")
        written = Path(name).read_bytes()
        assert run(f"export m.npz -o {name}") == f"Saved {name}\n"
        assert Path(name).read_bytes() == written


@pytest.mark.parametrize("time", ["day", "Day"])
def test_an_ignored_column_may_still_give_the_times(tmp_path, capsys, time):
    x = np.random.default_rng(0).uniform(size=60)
    days = pd.date_range("2020-01-01", periods=60)[::-1]
    pd.DataFrame({"day": days, "x": x, "y": np.sin(3 * x)}).to_csv(tmp_path / "t.csv", index=False)
    options = ["--target", "y", "--time", time, "--ignore", "day", "--folds", "0"]
    assert not main(["fit", str(tmp_path / "t.csv"), *options, "-o", str(tmp_path / "m.npz")])
    assert "later rows" in capsys.readouterr().out
    assert list(fb.load(tmp_path / "m.npz").input_names) == ["x"]


@pytest.mark.parametrize("spelling", ["{}", "{:02}", "{},5", "2020-01-{:02}"])
def test_a_column_of_labels_may_also_give_the_times(table, run, spelling):
    table["step"] = np.arange(80) // 5 + 1
    table["label"] = table.step.map(spelling.format)
    table[["size", "price", "step", "label"]].to_csv("t.csv", sep=";", decimal=",", index=False)
    fit = "fit t.csv --target price --ignore step --hidden --folds 0 -o m.npz"
    for option in ("--groups", "--subjects", "--categorical"):
        assert run(f"{fit} {option} label --time label") == run(f"{fit} {option} label --time step")
    assert "'label' cannot be both by and time" in run(f"{fit} --by label --time label", 1)


def test_a_dash_for_a_target_fails_its_group_alone(table, run):
    table.assign(price=table.price.astype(object).mask(table.index == 0, "-")).to_csv(
        "t.csv", index=False
    )
    printed = run("fit t.csv --target price --ignore id band --by zone --hidden -o m.npz")
    assert f"No model for {table.zone[0]!r}: row 2, column 'price'" in printed
    assert len(fb.load("m.npz")) == 2
