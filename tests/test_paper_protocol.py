from stand_ins import ags_stand_in
from support import ranked, records

import bench


def test_the_ags_papers_grid(shared, tmp_path):
    ags_stand_in(shared, tmp_path / "data", seconds=0.05)
    common = {"data_dir": tmp_path / "data", "protocol": "paper", "workspace": tmp_path}
    grid = bench.run(dataset="ags", dry_run=True, **common)
    assert len(grid) == 6 * 4 * 3
    assert {run["budget"] for run in grid} == {"20,000 steps", "100 epochs", "6 epochs"}

    short = {"channels": 2, "steps": 5, "validate_steps": 2, "pad_seconds": 0.2}
    rows = bench.run(
        dataset="ags-clear",
        models="dainet",
        splits="5:5,8:2",
        lr="1e-2,1e-5",
        set={"dainet": short},
        **common,
    )
    assert {(row["protocol"], row["split"]) for row in ranked(rows)} == {("paper", "5:5"), ("paper", "8:2")}
    assert sum(row["published"] for row in rows) == 48
    for record in records(tmp_path).values():
        assert [point["step"] for point in record["curves"]] == [2, 4, 5]
        assert record["outcome"]["metrics"]["accuracy"] == max(
            point["val_accuracy"] for point in record["curves"]
        )
        assert record["spec"]["split"]["name"] != "5:5" or record["data"]["sizes"]["test"] == 394
